//! `ktrial run` and `ktrial explore` on shell commands: exit statuses, messages and clean-up.
//!
//! tests/interop/test_explore.py has the real workers.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::server::ktrial;

const PROMISE: &str = "--exactly-once=orders:invoices";

/// The exit status, and all that was printed.
pub(crate) fn trial(flags: &[&str], script: &str) -> (i32, String) {
    let output = ktrial().args(flags).args(["--", "sh", "-c", script]).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

#[track_caller]
pub(crate) fn assert_ends((status, printed): (i32, String), expected: i32, message: &str) {
    assert!(status == expected && printed.contains(message), "{status}: {printed}");
}

#[track_caller]
fn assert_gone(pid: &str) {
    assert!(kill(Pid::from_raw(pid.trim().parse().unwrap()), None).is_err(), "{pid} is alive");
}

#[test]
fn run_gives_the_command_a_cluster_with_its_records() {
    let status =
        format!("test -d $KTRIAL_RUN_DIR && '{}' status --json", env!("CARGO_BIN_EXE_ktrial"));

    let (status, printed) = trial(&["run", "--topic=orders:2", "--records=orders:5"], &status);

    assert_eq!(status, 0, "{printed}");
    assert!(printed.contains(r#""end_offset": 3"#) && printed.contains(r#""end_offset": 2"#));
}

#[test]
fn run_tells_failure_from_doubt() {
    assert_ends(trial(&["run"], "exit 7"), 4, "the command exited with status 7");
    assert_ends(trial(&["run", "--records=orders:1", PROMISE], "true"), 3, "never connected");
    assert_ends(trial(&["run", "--fault=api=EndTxn,action=hold"], "true"), 3, "never fired");
}

#[test]
fn run_writes_its_reports() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();

    trial(&["run", "--json", &path("r.json"), "--html", &path("r.html")], "false");

    let read = |name| std::fs::read_to_string(path(name)).unwrap();
    let report: serde_json::Value = serde_json::from_str(&read("r.json")).unwrap();
    assert_eq!(report["failure"], "exited with status 1");
    assert!(read("r.html").starts_with("<!doctype html>"));
    assert_ends(trial(&["run", "--json", &path("no/such/folder")], "true"), 2, "cannot write");
}

#[test]
fn wrong_usage_is_explained() {
    for (flags, explanation) in [
        (&["run", "--fault=api=EndTx,action=hold"][..], r#"the nearest is "EndTxn""#),
        (&["run", "--exactly-once=invoices"], "name the input too"),
        (&["run", "--exactly-once=a:a"], "must be different"),
        (&["run", "--records=orders"], "as in orders:6"),
        (&["explore"], "make a promise"),
        (&["explore", PROMISE, "--by=colour"], "header:NAME"),
        (&["explore", PROMISE, "--only=murder"], "kill_after"),
        (&["explore", PROMISE, "--timeout=0"], "above 0"),
    ] {
        assert_ends(trial(flags, "true"), 2, explanation);
    }
}

#[test]
fn a_program_that_cannot_start_is_named() {
    for (flags, status) in [(&["run"][..], 4), (&["explore", PROMISE], 3)] {
        let output = ktrial().args(flags).args(["--", "./no-such-worker"]).output().unwrap();

        let printed = String::from_utf8(output.stderr).unwrap();
        assert_ends((output.status.code().unwrap(), printed.clone()), status, "cannot start");
        assert!(printed.contains("./no-such-worker"));
    }
}

#[test]
fn explore_shows_the_output_of_a_worker_that_never_connects_without_its_escapes() {
    let (status, printed) = trial(&["explore", PROMISE], r"printf '\033[2Jno module'; exit 1");

    assert!(printed.contains(r"\u{1b}[2Jno module"), "{printed}");
    assert_ends((status, printed), 3, "never connected to KAFKA_BOOTSTRAP_SERVERS, and exited");
    assert_ends(trial(&["explore", PROMISE, "--setup=echo oops; false"], "true"), 3, "oops");
}

/// Ignores SIGTERM, starts a child in a session of its own if it can, and prints both their ids.
const STUBBORN: &str =
    "trap '' TERM; $(command -v setsid) sleep 600 & echo $! >&9; echo $$ >&9; wait";

#[test]
fn a_timeout_or_a_signal_leaves_no_process_behind() {
    for (flags, signal, status) in [
        ("run --timeout=1", None, 4),
        ("run", Some(Signal::SIGINT), 130),
        ("explore --exactly-once=a:b --timeout=1", None, 3),
        ("explore --exactly-once=a:b", Some(Signal::SIGTERM), 130),
    ] {
        let mut shell = std::process::Command::new("sh");
        let script = format!(r#"exec "$0" {flags} -- sh -c "$1" 9>&1 >/dev/null 2>&1"#);
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_ktrial"), STUBBORN]);
        let mut child = shell.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let pids: Vec<_> = output.by_ref().lines().take(2).map(Result::unwrap).collect();

        kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();

        assert_eq!(child.wait().unwrap().code(), Some(status), "{flags}");
        assert_eq!(pids.len(), 2);
        pids.iter().for_each(|pid| assert_gone(pid));
    }
}
