//! Puts these workers on trial from a Rust test, with no `ktrial` command.

#![cfg(unix)]

use ktrial_explore::{Exploration, Guarantee, Result, Schedule};

fn billing(worker: &str) -> Exploration {
    Exploration::new([worker])
        .records("orders", 6)
        .guarantee(Guarantee::exactly_once("invoices").input("orders"))
}

#[test]
fn the_correct_worker_survives_every_crash() -> Result<()> {
    let report = billing(env!("CARGO_BIN_EXE_exactly_once")).only("crashes".parse()?).run()?;

    assert!(report.held(), "{report}");
    Ok(())
}

#[test]
fn a_failure_is_saved_and_replayed_as_a_regression_test() -> Result<()> {
    let flawed = billing(env!("CARGO_BIN_EXE_flawed_seen_set"));
    let report = flawed.run()?;
    let saved: Vec<_> = report.failures().map(|(schedule, _)| schedule.to_json()).collect();
    assert_eq!(saved.len(), 1, "{report}");
    let schedule: Schedule = saved[0].parse()?;

    assert_eq!(flawed.replay(&schedule)?.failures().count(), 1);
    assert!(billing(env!("CARGO_BIN_EXE_exactly_once")).replay(&schedule)?.held());
    Ok(())
}
