//! Outputs outside Kafka.

use ktrial::verdict::{Blame, Kind};
use ktrial::{Cluster, Identity, Promise};

use super::steps::*;
use crate::support::*;

/// A worker has fetched orders `a` and `b`, and its table `db` is empty.
fn table(identity: Identity) -> Cluster {
    let cluster = shop().start().unwrap();
    cluster.write("orders", [("a", r#"{"id":1,"n":7}"#), ("b", r#"{"id":2,"n":7}"#)]).unwrap();
    cluster.promise(Promise::exactly_once("orders", "db").by(identity)).unwrap();
    cluster.set_sink("db", [""; 0]);
    fetch(&cluster, 0);
    cluster
}

#[test]
fn a_row_is_an_identity_or_a_record() {
    let by_id = table(Identity::json("/id"));
    by_id.set_sink("db", ["2", "1"]);
    assert_held_without_findings(&by_id);

    let by_value = table(Identity::value());
    by_value.set_sink("db", [("x", r#"{"n": 7.0, "id": 1}"#), ("y", r#"{"n": 7, "id": 2}"#)]);
    assert_held_without_findings(&by_value);
}

#[test]
fn an_upsert_is_advised_only_if_the_input_was_read_again() {
    let cluster = table(Identity::key());
    cluster.set_sink("db", ["a", "b", "b"]);
    assert_no_advice(&finding(&cluster, Kind::Duplicated));

    fetch(&cluster, 1);
    let twice = finding(&cluster, Kind::Duplicated);
    assert_advises(&twice, Blame::Application, "upsert");
    assert!(twice.to_string().contains("orders-0@1, db row 2, db row 3"), "{twice}");
    assert_eq!(twice.records.iter().map(|at| at.partition).collect::<Vec<_>>(), [0, -1, -1]);
}

#[test]
fn an_early_commit_is_blamed_only_if_a_restart_cut_the_write_off() {
    let cluster = table(Identity::key());
    cluster.set_sink("db", ["a"]);
    assert_doubts(&cluster, "db still lacks 1 of 2 records");

    commit_as(&cluster, GROUP, "orders", 2);
    assert_no_advice(&finding(&cluster, Kind::Lost));
    cluster.note_restart("the worker was killed");
    assert_advises(&finding(&cluster, Kind::Lost), Blame::Application, "The offset was committed");
}

#[test]
fn offsets_in_the_sink_are_blamed_only_if_the_record_was_not_read_again() {
    let cluster = table(Identity::key());
    cluster.set_sink("db", ["b"]);
    cluster.note_restart("the worker was killed");
    fetch(&cluster, 1);
    assert_advises(&cluster.final_verdict().findings[0], Blame::Application, "its own offsets");

    fetch(&cluster, 0);
    assert_no_advice(&cluster.final_verdict().findings[0]);
}

#[test]
fn a_row_that_no_input_accounts_for_is_never_a_pass() {
    let cluster = table(Identity::key());

    cluster.set_sink("db", ["a", "b", "(2 rows)"]);
    assert_doubts(&cluster, r#"such as "(2 rows)""#);
    cluster.set_sink("db", ["permission denied"]);
    assert_doubts(&cluster, "no record of db has the key of an input");
}
