//! Consumers that fetch the same offset over and over.

use std::time::Duration;

use ktrial::Cluster;
use ktrial::verdict::{Blame, Kind};

use super::steps::*;
use crate::support::*;

/// A consumer that has fetched the first of two orders `times` times, with a pause after each.
fn refetch(times: usize, pause: Duration) -> (Cluster, Connection) {
    let cluster = shop().start().unwrap();
    cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
    let mut consumer = Connection::open(&cluster);
    for _ in 0..times {
        consumer.fetch("orders", 0, 0).unwrap();
        cluster.advance_clock(pause);
    }
    (cluster, consumer)
}

#[test]
fn a_consumer_that_never_gets_past_a_record_is_stalled() {
    for (cluster, _) in [refetch(50, Duration::ZERO), refetch(100, Duration::from_secs(1))] {
        let [stalled] = findings(&cluster, [Kind::StalledConsumer]);

        assert!(stalled.summary.contains("orders-0 at offset 0"), "{stalled}");
        assert_no_advice(&stalled);
    }
}

#[test]
fn a_consumer_that_backs_off_or_moves_on_is_not_stalled() {
    findings(&refetch(50, Duration::from_secs(1)).0, []);

    let (cluster, mut consumer) = refetch(50, Duration::ZERO);
    consumer.fetch("orders", 0, 1).unwrap();
    findings(&cluster, []);

    let (cluster, _) = refetch(50, Duration::ZERO);
    Member::outsider(&cluster).commit(1).unwrap();
    findings(&cluster, []);
}

#[test]
fn a_consumer_that_keeps_fetching_aborted_records_is_told_to_step_over_them() {
    let cluster = shop().start().unwrap();
    cluster.write_aborted("orders", [("a", "a")]).unwrap();
    let mut consumer = Connection::open(&cluster);

    (0..10).for_each(|_| _ = consumer.fetch("orders", 0, 0).unwrap());

    assert_advises(
        &finding(&cluster, Kind::StalledConsumer),
        Blame::Application,
        "take offsets too",
    );
}

#[test]
fn only_the_consumers_own_later_progress_ends_a_stall() {
    let (cluster, _) = refetch(0, Duration::ZERO);
    let mut consumer = Connection::open(&cluster);
    consumer.fetch("orders", 0, 1).unwrap();
    (0..50).for_each(|_| _ = consumer.fetch("orders", 0, 0).unwrap());

    Connection::open(&cluster).fetch("orders", 0, 0).unwrap();
    Connection::open(&cluster).named("another").fetch("orders", 0, 1).unwrap();

    findings(&cluster, [Kind::StalledConsumer]);
}

#[test]
fn a_stall_at_aborted_records_is_remembered_and_one_at_real_records_gets_no_advice() {
    let stalled = |fetches_before_the_record, fetches_after| {
        let cluster = shop().start().unwrap();
        cluster.write_aborted("orders", [("a", "a")]).unwrap();
        let mut consumer = Connection::open(&cluster);
        let mut fetch = |offset| _ = consumer.fetch("orders", 0, offset).unwrap();
        (0..fetches_before_the_record).for_each(|_| fetch(0));
        cluster.write("orders", [("b", "b")]).unwrap();
        match fetches_after {
            0 => fetch(2),
            _ => (0..fetches_after).for_each(|_| fetch(0)),
        }
        finding(&cluster, Kind::StalledConsumer)
    };

    assert_advises(&stalled(10, 0), Blame::Application, "take offsets too");
    assert_no_advice(&stalled(1, 100));
}
