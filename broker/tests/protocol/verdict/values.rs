//! The values of outputs: expected ones, usual ones, and those that keys end on.

use ktrial::harness::List;
use ktrial::verdict::{Blame, Kind, Severity};
use ktrial::{Cluster, Identity, NewRecord, Promise, Row};

use super::steps::*;
use crate::support::*;

type Pairs<'a> = &'a [(&'a str, &'a str)];

const COUNTS: Pairs<'_> = &[("alice", "1"), ("bob", "1"), ("alice", "3")];

fn list(pairs: Pairs<'_>) -> Vec<List> {
    vec![List { output: "invoices".into(), rows: pairs.iter().copied().map(Row::from).collect() }]
}

fn wrote(promise: Promise, invoices: Pairs<'_>) -> Cluster {
    let cluster = shop().start().unwrap();
    cluster.promise(promise).unwrap();
    cluster.write("invoices", invoices.iter().copied()).unwrap();
    cluster
}

fn counted(invoices: Pairs<'_>) -> Cluster {
    wrote(Promise::final_values(COUNTS.iter().copied(), "invoices"), invoices)
}

#[test]
fn only_the_last_value_of_a_key_counts() {
    assert_held_without_findings(&counted(&[("alice", "2"), ("alice", "3"), ("bob", "1")]));

    let overshot = counted(&[("bob", "1"), ("alice", "3"), ("alice", "4")]);
    let [wrong] = findings(&overshot, [Kind::WrongValue]);
    assert!(wrong.summary.ends_with(r#"1 key: "alice" is 4, and not 3"#), "{wrong}");
    let [absent] = findings(&counted(&[("alice", "3")]), [Kind::WrongValue]);
    assert!(absent.summary.ends_with(r#""bob" is absent, and not 1"#), "{absent}");
}

#[test]
fn a_tombstone_ends_a_key() {
    let cluster = counted(&[("alice", "3"), ("bob", "1"), ("carol", "1")]);
    findings(&cluster, [Kind::WrongValue]);

    cluster.write("invoices", [NewRecord::new().key("carol")]).unwrap();
    assert_held_without_findings(&cluster);
    cluster.write("invoices", [NewRecord::new().key("bob")]).unwrap();
    findings(&cluster, [Kind::WrongValue]);
}

#[test]
fn a_value_is_not_final_while_there_is_input_left() {
    let cluster = counted(&[("alice", "1")]);
    cluster.write("orders", [("alice", ""), ("bob", "")]).unwrap();
    commit_as(&cluster, GROUP, "orders", 1);
    assert_doubts(&cluster, "has yet to reach its final values");

    commit_as(&cluster, GROUP, "orders", 2);
    findings(&cluster, [Kind::WrongValue]);
}

#[test]
fn transactions_are_advised_only_where_input_was_read_again_without_them() {
    let after_fetches = |fetches, is_in_transaction| {
        let cluster = counted(&[("bob", "1")]);
        cluster.write("orders", [("alice", "")]).unwrap();
        (0..fetches).for_each(|_| fetch(&cluster, 0));
        match is_in_transaction {
            true => cluster.write_committed("invoices", [("alice", "4")]).unwrap(),
            false => cluster.write("invoices", [("alice", "4")]).unwrap(),
        }
        commit_as(&cluster, GROUP, "orders", 1);
        finding(&cluster, Kind::WrongValue)
    };

    assert_advises(&after_fetches(2, false), Blame::Application, "applied twice");
    assert_no_advice(&after_fetches(1, false));
    assert_no_advice(&after_fetches(2, true));
}

#[test]
fn an_expected_value_is_promised_however_its_json_is_spaced() {
    let expecting =
        |pairs, invoices| wrote(Promise::listing(list(pairs)).with_listed_values(), invoices);

    assert_held_without_findings(&expecting(
        &[("a", r#"{"x":1,"y":2}"#)],
        &[("a", r#"{"y": 2, "x": 1.0}"#)],
    ));
    assert!(!expecting(&[("a", "7")], &[("a", "8")]).verdict().held());
    let repeated = expecting(&[("a", "1"), ("a", "2")], &[("a", "1"), ("a", "1")]);
    let wrong = finding(&repeated, Kind::WrongValue);
    assert_eq!(
        (wrong.severity, places(&wrong)),
        (Severity::Violation, vec!["a invoices@1".into()])
    );
    assert!(wrong.summary.ends_with(r#""a" is 1, and not 2"#), "{wrong}");
}

#[test]
fn numbers_are_the_same_only_if_no_rounding_makes_them_so() {
    for (expected, written, are_the_same) in [
        ("[1,[2]]", "[1.0, [2.0]]", true),
        ("[9007199254740993]", "[ 9007199254740993 ]", true),
        ("[1]", "[1.5]", false),
        ("[9007199254740992.0]", "[9007199254740992.5]", false),
    ] {
        let promise = Promise::listing(list(&[("a", expected)])).with_listed_values();

        assert_eq!(wrote(promise, &[("a", written)]).verdict().held(), are_the_same, "{written}");
    }
}

#[test]
fn a_total_that_starts_again_is_a_warning_that_names_the_restart() {
    let totals = |is_restarted| {
        let promise = Promise::exactly_once("orders", "invoices");
        let cluster =
            wrote(promise.with_usual_values(list(&[("a", "1"), ("b", "3")])), &[("a", "1")]);
        cluster.write("orders", [("a", "1"), ("b", "2")]).unwrap();
        if is_restarted {
            cluster.note_restart("the worker was killed");
        }
        cluster.write("invoices", [("b", "2")]).unwrap();
        assert!(cluster.verdict().held());
        finding(&cluster, Kind::WrongValue)
    };

    assert_advises(&totals(true), Blame::Application, "state was not restored");
    assert_no_advice(&totals(false));
}

#[test]
fn updates_that_were_merged_differently_are_not_blamed() {
    let as_without_faults = |invoices| wrote(Promise::listing(list(COUNTS)).learned(), invoices);

    assert_held_without_findings(&as_without_faults(COUNTS));
    assert_doubts(&as_without_faults(&[("bob", "1"), ("alice", "3")]), "give --final");
    let split = as_without_faults(&[("alice", "1"), ("bob", "1"), ("alice", "2"), ("alice", "3")]);
    assert_doubts(&split, "give --final");
    let repeated =
        as_without_faults(&[("alice", "1"), ("bob", "1"), ("alice", "1"), ("alice", "3")]);
    findings(&repeated, [Kind::Duplicated]);
    findings(&as_without_faults(&[("alice", "1"), ("bob", "1")]), [Kind::Lost]);
}

#[test]
fn aborted_input_is_found_even_if_the_run_without_faults_copied_it() {
    let copied = &[("a", "1"), ("never", "2")];
    let cluster = wrote(Promise::listing(list(copied)).learned(), &[]);
    cluster.write("orders", [copied[0]]).unwrap();
    cluster.write_aborted("orders", [copied[1]]).unwrap();
    fetch_uncommitted(&cluster);
    cluster.write("invoices", *copied).unwrap();

    let [dirty] = findings(&cluster, [Kind::AbortedInput]);
    assert_eq!(places(&dirty), ["never orders@1", "never invoices@1"]);
}

#[test]
fn a_listed_record_is_not_taken_for_aborted_input_that_nobody_read() {
    let cluster = wrote(Promise::listing(list(&[("a", "1")])).learned(), &[("a", "1")]);

    cluster.write_aborted("orders", [("a", "1")]).unwrap();

    assert_held_without_findings(&cluster);
}

#[test]
fn only_updates_with_keys_can_be_merged_and_a_value_may_come_back() {
    let learned = |pairs| Promise::listing(list(pairs)).learned();
    findings(&wrote(learned(&[("a", "1"), ("a", "1")]), &[("a", "1")]), [Kind::Lost]);

    let updates = &[("a", "1"), ("a", "3")];
    let keyless = wrote(learned(updates).by(Identity::value()), updates);
    keyless.write("invoices", [NewRecord::new().value("9")]).unwrap();
    findings(&keyless, [Kind::Unexpected]);

    let up_and_down = learned(&[("a", "1"), ("a", "2"), ("a", "1")]);
    assert_doubts(&wrote(up_and_down, &[("a", "1"), ("a", "1")]), "give --final");
}

#[test]
fn an_expected_value_may_be_repeated_under_at_least_once() {
    let promise = Promise::listing(list(&[("a", "1")])).with_listed_values().allowing_repeats();

    assert_held_without_findings(&wrote(promise, &[("a", "1"), ("a", "1")]));
}

#[test]
fn final_values_are_counted_by_key() {
    let verdict = counted(&[("alice", "3"), ("bob", "2"), ("carol", "1")]).verdict();

    let tally = &verdict.promises[0];
    assert_eq!((tally.inputs, tally.outputs, tally.missing), (2, 3, 2));
}

#[test]
fn final_values_are_in_doubt_if_the_keys_are_absent_or_all_of_another_kind() {
    let keyless = counted(&[("alice", "3"), ("bob", "1")]);
    keyless.write("invoices", [NewRecord::new().value("1")]).unwrap();
    assert_doubts(&keyless, "1 record of invoices had no key");

    let others = &[("user-1", "3"), ("user-2", "1")];
    assert_doubts(&counted(others), "no record of invoices has a key that is expected");
    findings(&counted(&[]), [Kind::WrongValue]);
    // The application itself wrote the listed keys, so they are of the right kind.
    let learned = Promise::listing(list(COUNTS)).by_final_values().learned();
    findings(&wrote(learned, others), [Kind::WrongValue]);
}

#[test]
fn a_key_that_is_listed_without_a_value_only_has_to_be_present() {
    let cluster = wrote(Promise::final_values(["alice", "bob"], "invoices"), &[("alice", "3")]);

    let [absent] = findings(&cluster, [Kind::WrongValue]);

    assert!(absent.summary.ends_with(r#"1 key: "bob" is absent, and not present"#), "{absent}");
}
