//! The values of outputs: expected ones, usual ones, and those that keys end on.

use ktrial::harness::List;
use ktrial::verdict::{Blame, Kind, Severity};
use ktrial::{Cluster, NewRecord, Promise, Row};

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
    let after_fetches = |fetches| {
        let cluster = counted(&[("bob", "1")]);
        cluster.write("orders", [("alice", "")]).unwrap();
        (0..fetches).for_each(|_| fetch(&cluster, 0));
        cluster.write("invoices", [("alice", "4")]).unwrap();
        commit_as(&cluster, GROUP, "orders", 1);
        finding(&cluster, Kind::WrongValue)
    };

    assert_advises(&after_fetches(2), Blame::Application, "applied twice");
    assert_no_advice(&after_fetches(1));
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
    assert_eq!(finding(&repeated, Kind::WrongValue).severity, Severity::Violation);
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
