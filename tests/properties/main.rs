//! Delivery guarantees under generated faults. docs/simulation.md says how to run more of them.
#![cfg(test)]

mod actors;
mod checks;
mod journal;
mod mishap;
mod schedule;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::process::Command;
use std::time::Instant;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::schedule::{Schedule, schedules};

const REPLAY: &str = "KTRIAL_SCHEDULE";

/// Honours `PROPTEST_CASES` and `PROPTEST_RNG_SEED`. Without the latter, every run is the same.
fn runner() -> TestRunner {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    TestRunner::new(config)
}

#[test]
fn the_guarantees_hold_under_any_schedule() {
    if let Ok(given) = env::var(REPLAY) {
        let run = world::run(&serde_json::from_str(&given).unwrap());
        println!("{}", run.history);
        return run.result.unwrap();
    }
    let (mut runner, started) = (runner(), Instant::now());
    let fired = RefCell::new(BTreeMap::<_, u64>::new());

    let outcome = runner.run(&schedules(), |schedule| {
        let run = world::run(&schedule);
        run.fired.into_iter().for_each(|name| *fired.borrow_mut().entry(name).or_default() += 1);
        run.result.map_err(TestCaseError::fail)
    });

    if let Err(TestError::Fail(reason, schedule)) = &outcome {
        let json = serde_json::to_string(schedule).unwrap();
        panic!("{reason}\n\n{schedule}\nSet {REPLAY}='{json}' to replay it with its history.");
    }
    outcome.unwrap();
    let cases = runner.config().cases;
    println!(
        "{cases} schedules, {:.0} a second",
        f64::from(cases) / started.elapsed().as_secs_f64()
    );
    fired.borrow().iter().for_each(|(name, count)| println!("{count:>8}  {name}"));
}

#[test]
fn schedules_that_once_failed_pass() {
    for line in include_str!("regressions.jsonl").lines() {
        let schedule: Schedule = serde_json::from_str(line).unwrap();
        assert_eq!(world::run(&schedule).result, Ok(()), "\n{schedule}");
    }
}

#[test]
fn a_seed_gives_the_same_history_in_another_process() {
    const CHILD: &str = "KTRIAL_PRINT_HISTORIES";
    let mut runner = runner();
    let mut schedules: Vec<_> =
        (0..20).map(|_| schedules().new_tree(&mut runner).unwrap().current()).collect();
    let histories = |schedules: &[Schedule]| -> String {
        schedules.iter().map(|schedule| world::run(schedule).transcript()).collect()
    };
    let ours = histories(&schedules);
    if env::var_os(CHILD).is_some() {
        return eprint!("{ours}");
    }

    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--nocapture", "--exact", "a_seed_gives_the_same_history_in_another_process"]);
    let theirs = child.env(CHILD, "1").output().unwrap().stderr;

    assert!(ours.as_bytes() == theirs, "the histories differ");
    schedules.iter_mut().for_each(|schedule| schedule.seed += 1);
    assert!(ours != histories(&schedules), "the seed changes nothing");
}
