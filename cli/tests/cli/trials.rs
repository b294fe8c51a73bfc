//! `ktrial run` and `ktrial explore` on shell commands: exit statuses, messages and reports.
//!
//! tests/interop/test_explore.py has the real workers.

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
fn a_report_for_a_dash_has_standard_output_to_itself() {
    for flags in [&["run", "--json=-"][..], &["explore", PROMISE, "--json=-"]] {
        let output = ktrial().args(flags).args(["--", "echo", "chatter"]).output().unwrap();

        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["outcome"], "inconclusive");
        assert!(String::from_utf8(output.stderr).unwrap().contains("chatter"));
    }
    assert_ends(trial(&["run", "--json=-", "--junit=-"], "true"), 2, "only one report");
}

#[test]
fn a_rule_from_a_file_that_windows_saved_reads_as_a_clean_one() {
    for rule in ["api=EndTxn,action=hold", r#"{"api": "EndTxn", "action": "hold"}"#] {
        let saved = format!("--fault=\u{feff}{rule}\r\n");

        assert_ends(trial(&["run", &saved], "true"), 3, "never fired");
    }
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
    let (status, printed) =
        trial(&["explore", PROMISE], r"printf '\033[2J\033[32mno module\033[0m!'; exit 1");

    assert!(printed.contains("output | no module!"), "{printed}");
    assert_ends((status, printed), 3, "never connected to KAFKA_BOOTSTRAP_SERVERS, and exited");
    assert_ends(trial(&["explore", PROMISE, "--setup=echo oops; false"], "true"), 3, "oops");
}
