//! `--sink`, `--check`, `--input` and `--expect`, with shell commands in the place of a worker.

use std::fs;

use tempfile::TempDir;

use crate::trials::{assert_ends, trial};

const TO_DB: [&str; 2] = ["--records=orders:2", "--exactly-once=orders:db"];
const SINK: &str = "--sink=db=cat $KTRIAL_RUN_DIR/db";

fn run_with_sink(sink: &str, rows: &str) -> (i32, String) {
    trial(&[&["run", sink], &TO_DB[..]].concat(), &format!("printf '{rows}' > $KTRIAL_RUN_DIR/db"))
}

/// A flag's value that names a file with this text, and the folder that keeps it.
fn file(flag: &str, text: &str) -> (String, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("records.jsonl");
    fs::write(&path, text).unwrap();
    (format!("{flag}:{}", path.display()), folder)
}

#[test]
fn a_sink_stands_for_a_topic() {
    assert_ends(run_with_sink(SINK, r"orders-1\norders-2\n"), 0, "2 inputs, 2 outputs");
    assert_ends(run_with_sink(SINK, r"orders-1\norders-2\norders-2"), 1, "db row 2, db row 3");
}

#[test]
fn a_broken_sink_command_is_neither_a_pass_nor_the_programs_fault() {
    let twice = r"orders-1\norders-2\norders-2\n";
    for (sink, reason) in [
        ("no-such-program", "could not be run: it exited with status 127"),
        ("cat $KTRIAL_RUN_DIR/db; echo no database >&2; exit 2", "no database"),
        (r"cat $KTRIAL_RUN_DIR/db && printf '\377'", "line 4: it is not UTF-8"),
        (r#"cat $KTRIAL_RUN_DIR/db && echo '{"key":'"#, "line 4: the JSON is cut short"),
        (
            "echo order_id; cat $KTRIAL_RUN_DIR/db; true",
            r#"before the program has started: it has "order_id""#,
        ),
    ] {
        assert_ends(run_with_sink(&format!("--sink=db={sink}"), twice), 3, reason);
    }
    for command in ["run", "explore"] {
        let flags = [&[command, "--timeout=1", "--sink=db=sleep 600"], &TO_DB[..]].concat();
        assert_ends(trial(&flags, "true"), 3, "the --sink command for db had not finished");
    }
}

#[test]
fn a_check_is_a_promise_by_itself_and_shows_its_output() {
    let check = "--check=grep 100 $KTRIAL_RUN_DIR/total || { echo the books are off; false; }";
    let leaving = |total| format!("echo {total} > $KTRIAL_RUN_DIR/total");

    assert_ends(trial(&["run", check], &leaving(100)), 0, "verdict: held");
    assert_ends(trial(&["run", check], &leaving(99)), 1, "printed | the books are off");
    assert_ends(trial(&["explore", check], &leaving(99)), 1, "printed | the books are off");
    for command in ["run", "explore"] {
        assert_ends(trial(&[command, "--check=./no-such-check"], "true"), 3, "could not be run");
    }
}

#[test]
fn the_users_records_are_written_as_text_and_never_run() {
    let (input, _folder) = file("--input=orders", r#"{"key": "$(exit 9); 'a'", "partition": 2}"#);
    let flags = ["run", &input, "--exactly-once=orders:db", SINK];

    let ended = trial(&flags, r#"echo "\$(exit 9); 'a'" > $KTRIAL_RUN_DIR/db"#);

    assert_ends(ended, 0, "1 input, 1 output");
}

#[test]
fn expected_values_are_compared_where_they_are_given() {
    let (expect, _folder) =
        file("--expect=db", "{\"key\": \"a\", \"value\": {\"n\": 1}}\n{\"key\": \"b\"}");
    let writing = |n| {
        let rows = format!(r#"{{"key":"a","value":{{"n":{n}}}}}\n{{"key":"b","value":"any"}}"#);
        format!("printf '{rows}' > $KTRIAL_RUN_DIR/db")
    };

    assert_ends(trial(&["run", &expect, SINK], &writing(1)), 0, "as expected");
    assert_ends(trial(&["run", "--final=db", &expect, SINK], &writing(1)), 0, "final values of db");
    for command in ["run", "explore"] {
        assert_ends(
            trial(&[command, &expect, SINK], &writing(2)),
            1,
            r#"is {"n":2}, and not {"n":1}"#,
        );
    }
}

#[test]
fn a_producer_that_misses_an_expected_record_without_any_fault_has_lost_it() {
    let (expect, _folder) = file("--expect=db", "{\"key\": \"a\"}\n{\"key\": \"b\"}");

    let ended = trial(&["explore", &expect, SINK], "echo a > $KTRIAL_RUN_DIR/db");

    assert_ends(ended, 1, "db is missing 1 record");
}

#[test]
fn wrong_usage_is_explained() {
    let (bad, _folder) = file("--input=orders", "{\"key\": 1}\n{\"id\": 2}");
    for (flags, explanation) in [
        (&["run", &bad][..], "records.jsonl: line 2: unknown field `id`"),
        (&["run", "--input=orders:no-such-file"], "cannot read no-such-file"),
        (&["run", "--sink=db=true"], "no promise has the sink db"),
        (&["run", "--sink=psql -v a=b"], "give a name and a command"),
        (&["run", "--final=counts"], "give --expect counts:FILE"),
        (&["explore", "--exactly-once=db:out", "--sink=db=true"], "cannot be an input"),
        (&["explore", "--exactly-once=a:b,"], "a name is missing"),
        (&["explore", "--final=counts", "--ordered"], "neither --by nor --ordered"),
    ] {
        assert_ends(trial(flags, "true"), 2, explanation);
    }
}
