//! `ktrial run` on commands that use the control API: what counts towards the exit status.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::server::{Server, ktrial};

const PROMISE: &str = "--exactly-once=orders:invoices";

/// Runs a command that waits while `act` plays its part. Gives the exit status and the output.
fn run(flags: &[&str], act: impl FnOnce(&Server)) -> (i32, String) {
    let mut process = ktrial()
        .args(["run", "--topic=orders", "--topic=invoices"])
        .args(flags)
        .args(["--", "sh", "-c", "echo $KTRIAL_CONTROL_URL; read line || true"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(process.stdout.take().unwrap());
    let control_url = output.by_ref().lines().next().unwrap().unwrap();
    let mut run = Server { process, bootstrap: String::new(), control_url };
    act(&run);
    let status = run.process.wait().unwrap().code().unwrap();
    let mut printed = String::new();
    output.read_to_string(&mut printed).unwrap();
    (status, printed)
}

fn write(run: &Server, topic: &str, keys: &[&str]) {
    let records: Vec<_> = keys.iter().map(|key| json!({"key": key, "value": key})).collect();
    run.post(&format!("/topics/{topic}/records"), json!({ "records": records }));
}

fn bill(run: &Server, orders: &[&str], invoices: &[&str]) {
    write(run, "orders", orders);
    write(run, "invoices", invoices);
}

fn promise(run: &Server) {
    run.post("/promises", json!({"exactly_once": "orders:invoices"}));
}

fn reset(run: &Server) {
    run.post("/reset", json!({}));
}

/// Ends the cluster so far with a reset, and passes cleanly in the next.
fn reset_and_pass(run: &Server) {
    reset(run);
    promise(run);
    bill(run, &["z"], &["z"]);
}

#[track_caller]
fn assert_ends((status, printed): (i32, String), expected: i32, message: &str) {
    assert!(status == expected && printed.contains(message), "{status}: {printed}");
}

#[test]
fn a_promise_made_over_http_after_the_history_overflowed_is_not_passed() {
    let small = ["--set=ktrial.max.history.bytes=1"];

    let promised = run(&small, |run| {
        bill(run, &["a"], &["a", "a"]);
        promise(run);
    });
    let unpromised = run(&small, |run| bill(run, &["a"], &["a", "a"]));

    assert_ends(promised, 3, "raise ktrial.max.history.bytes");
    assert_ends(unpromised, 0, "no promise was made");
}

#[test]
fn a_promise_on_the_command_line_outlasts_a_reset_and_an_overflow() {
    let flags = ["--set=ktrial.max.history.bytes=1", "--exactly-once=orders:invoices"];

    let ending = run(&flags, |run| {
        reset(run);
        bill(run, &["a"], &["a", "a"]);
    });

    assert_ends(ending, 1, "invoices has 1 record too many");
}

#[test]
fn a_duplicate_before_a_reset_counts() {
    let ending = run(&[], |run| {
        promise(run);
        bill(run, &["a"], &["a", "a"]);
        reset_and_pass(run);
    });

    assert_ends(ending, 1, "before reset 1, invoices has 1 record too many");
}

#[test]
fn an_unfired_rule_or_a_doubt_before_a_reset_counts() {
    assert_ends(run(&["--fault=api=EndTxn,action=hold"], reset_and_pass), 3, "never fired");
    assert_ends(run(&["--fault=api=EndTxn,action=hold"], reset), 3, "never fired");

    let ending = run(&[], |run| {
        promise(run);
        bill(run, &["a", "b"], &["a"]);
        reset_and_pass(run);
    });
    assert_ends(ending, 3, "before reset 1, invoices still lacks 1");
}

#[test]
fn the_promise_of_the_command_line_is_judged_before_each_reset() {
    let folder = tempfile::tempdir().unwrap();
    let (report, page) = (folder.path().join("r.json"), folder.path().join("r.html"));
    let flags = [PROMISE, "--json", report.to_str().unwrap(), "--html", page.to_str().unwrap()];

    let ending = run(&flags, |run| {
        reset(run);
        bill(run, &["twice"], &["twice", "twice"]);
        reset(run);
        bill(run, &["b"], &["b"]);
    });

    assert_ends(ending, 1, "before reset 2, invoices has 1 record too many");
    let report: Value = serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap();
    assert_eq!(report["outcome"], "broken");
    assert_eq!(report["verdict"]["promises"][0]["outputs"], 3);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("this is part 2") && page.contains("twice"));
}

#[test]
fn clusters_in_which_nothing_was_tried_do_not_spoil_a_pass() {
    let between_resets = |run: &Server| {
        reset_and_pass(run);
        reset(run);
    };

    assert_ends(run(&[PROMISE], between_resets), 0, "verdict: held");
    assert_ends(run(&[], between_resets), 0, "verdict: held");
    assert_ends(run(&[], reset), 0, "no promise was made");
    assert_ends(run(&[PROMISE], reset), 3, "orders has no committed record");
}

#[test]
fn a_finding_can_be_allowed_or_denied() {
    let twice = |run: &Server| bill(run, &["a"], &["a", "a"]);
    let extra = |run: &Server| bill(run, &["a"], &["a", "a-retry"]);

    assert_ends(run(&[PROMISE, "--allow=duplicated"], twice), 0, "warning[duplicated]");
    assert_ends(run(&[PROMISE], extra), 0, "warning[unexpected]");
    assert_ends(run(&[PROMISE, "--deny=unexpected"], extra), 1, "error[unexpected]");
    for (flag, problem) in [
        ("--allow=broker_fault", "no verdict can be believed"),
        ("--deny=duplicate", r#"the nearest is "duplicated""#),
    ] {
        let output = ktrial().args(["run", flag, "--", "true"]).output().unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert_ends((output.status.code().unwrap(), printed), 2, problem);
    }
}

#[test]
fn an_interrupt_still_gives_what_has_been_found() {
    use nix::sys::signal::{Signal, kill};
    use nix::unistd::Pid;

    let folder = tempfile::tempdir().unwrap();
    let report = folder.path().join("r.json");

    let ending = run(&[PROMISE, "--json", report.to_str().unwrap()], |run| {
        bill(run, &["a"], &["a", "a"]);
        kill(Pid::from_raw(run.process.id().cast_signed()), Signal::SIGINT).unwrap();
    });

    assert_ends(ending, 130, "error[duplicated]");
    let report: Value = serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap();
    assert_eq!(report["failure"], "was interrupted");
}
