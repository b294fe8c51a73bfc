//! The promise that outputs first appear in their inputs' order.

use ktrial::verdict::{Blame, Kind};
use ktrial::{Cluster, NewRecord, Promise};

use super::steps::*;
use crate::support::*;

fn ordered(partitions: i32, orders: &[(&str, &str, i32)]) -> Cluster {
    let cluster = Cluster::builder().topic("orders", partitions).topic("invoices", partitions);
    let cluster = cluster.start().unwrap();
    write(&cluster, "orders", orders);
    cluster.promise(Promise::at_least_once("orders", "invoices").ordered()).unwrap();
    cluster
}

fn write(cluster: &Cluster, topic: &str, records: &[(&str, &str, i32)]) {
    let records =
        records.iter().map(|&(key, value, to)| NewRecord::from((key, value)).partition(to));
    cluster.write(topic, records).unwrap();
}

const ABC: &[(&str, &str, i32)] = &[("a", "a", 0), ("b", "b", 0), ("c", "c", 0)];

#[test]
fn only_a_first_appearance_counts() {
    let replayed = ordered(1, ABC);
    invoice(&replayed, &["a", "b", "a", "b", "c"]);
    assert_held_without_findings(&replayed);

    let swapped = ordered(1, ABC);
    invoice(&swapped, &["a", "c", "b", "c"]);
    let [late] = findings(&swapped, [Kind::OutOfOrder]);
    assert_eq!(places(&late), ["b orders@1", "b invoices@2", "c orders@2", "c invoices@1"]);
    assert_no_advice(&late);
}

#[test]
fn records_that_part_ways_have_no_order() {
    let from_two = ordered(2, &[("a", "", 0), ("b", "", 1)]);
    write(&from_two, "invoices", &[("b", "", 0), ("a", "", 0)]);
    assert_held_without_findings(&from_two);

    let to_two = ordered(2, &[("a", "", 0), ("b", "", 0)]);
    write(&to_two, "invoices", &[("b", "", 0), ("a", "", 1)]);
    assert_held_without_findings(&to_two);
}

#[test]
fn inputs_that_share_a_key_are_told_apart_by_their_values_or_not_at_all() {
    let updates = [("alice", "1", 0), ("alice", "2", 0)];
    let copied = ordered(1, &updates);
    write(&copied, "invoices", &[updates[1], updates[0]]);
    findings(&copied, [Kind::OutOfOrder]);

    let changed = ordered(1, &updates);
    write(&changed, "invoices", &[("alice", "two", 0), ("alice", "one", 0)]);
    assert_doubts(&changed, "the order of 2 outputs is unknown");
}

#[test]
fn an_open_transaction_may_yet_put_things_in_order() {
    let cluster = ordered(1, &ABC[..2]);
    let open = cluster.write_open("invoices", [("a", "a")]).unwrap();
    invoice(&cluster, &["b", "a"]);
    assert_doubts(&cluster, "an open transaction");

    open.abort().unwrap();
    findings(&cluster, [Kind::OutOfOrder]);
}

#[test]
fn a_sink_has_the_order_in_which_it_is_listed() {
    let cluster = ordered(1, ABC);
    cluster.set_sink("invoices", ["a", "b", "c"]);
    assert_held_without_findings(&cluster);

    cluster.set_sink("invoices", ["b", "a", "c"]);
    findings(&cluster, [Kind::OutOfOrder]);
}

#[test]
fn idempotence_is_advised_only_where_a_retry_was_overtaken() {
    let resent_after = |error| {
        let cluster = ordered(1, &ABC[..2]);
        let mut connection = Connection::open(&cluster);
        send_refused(&cluster, &mut connection, &batch(&["a"]), error);
        for key in ["b", "a"] {
            connection.produce("invoices", 0, &batch(&[key])).unwrap();
        }
        finding(&cluster, Kind::OutOfOrder)
    };

    assert_advises(&resent_after("NOT_ENOUGH_REPLICAS"), Blame::Application, "enable.idempotence");
    assert_no_advice(&resent_after("UNKNOWN_SERVER_ERROR"));
}

#[test]
fn what_is_out_of_order_ahead_of_an_open_transaction_stays_so() {
    let cluster = ordered(1, ABC);
    invoice(&cluster, &["b", "a"]);

    let _open = cluster.write_open("invoices", [("c", "c")]).unwrap();

    findings(&cluster, [Kind::OutOfOrder]);
}

#[test]
fn an_idempotent_producer_is_excused_only_if_its_first_batch_was_overtaken() {
    let resent_after = |later: &[((i64, i16), i32, &str)]| {
        let cluster = ordered(1, &ABC[..2]);
        let (mut connection, first) =
            (Connection::open(&cluster), idempotent_batch((0, 0), 0, &["a"]));
        send_refused(&cluster, &mut connection, &first, "NOT_ENOUGH_REPLICAS");
        for &(producer, sequence, key) in later {
            connection
                .produce("invoices", 0, &idempotent_batch(producer, sequence, &[key]))
                .unwrap();
        }
        finding(&cluster, Kind::OutOfOrder)
    };

    let overtaken = resent_after(&[((0, 0), 1, "b"), ((0, 1), 0, "a")]);
    assert_advises(&overtaken, Blame::Protocol, "KAFKA-14359");
    assert_no_advice(&resent_after(&[((0, 1), 0, "b"), ((0, 1), 1, "a")]));
}
