//! Who may lead, and what becomes of the log when the new leader has less.

use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use ktrial_wire::messages::{OffsetForLeaderEpochRequest, ProduceRequest};
use tempfile::TempDir;

use super::*;
use crate::support::Protocol::V2;

/// Broker 3 has only `a`, and is the only one running. The others also had `b`.
pub(super) fn only_a_stale_replica_runs(builder: Builder) -> Cluster {
    let cluster = start(builder);
    let mut producer = Connection::open(&cluster);
    producer.produce("orders", 0, &batch(&["a"])).unwrap();
    cluster.stop_broker(3).unwrap();
    producer.produce("orders", 0, &batch(&["b"])).unwrap();
    cluster.stop_broker(2).unwrap();
    cluster.stop_broker(1).unwrap();
    cluster.start_broker(3).unwrap();
    cluster
}

fn latest_offset(cluster: &Cluster, version: i16) -> Result<i64, ErrorCode> {
    let mut leader = Connection::to_broker(cluster, orders(cluster).leader.unwrap());
    let response = leader.call(&end_offset_request(), version);
    let found = &response.topics[0].partitions[0];
    checked(found.error_code).map(|()| found.offset)
}

/// The offset at which the leader of `orders` says that an epoch ended.
fn end_of_epoch(cluster: &Cluster, epoch: i32) -> i64 {
    let wanted = OffsetForLeaderPartition::default().with_leader_epoch(epoch);
    let topic = OffsetForLeaderTopic::default().with_topic(text("orders"));
    let topics = vec![topic.with_partitions(vec![wanted])];
    let request = OffsetForLeaderEpochRequest::default().with_topics(topics);
    let mut leader = Connection::to_broker(cluster, orders(cluster).leader.unwrap());
    leader.call(&request, 4).topics[0].partitions[0].end_offset
}

#[test]
fn a_replica_that_missed_writes_does_not_lead() {
    let cluster = only_a_stale_replica_runs(three_brokers());
    assert_eq!(orders(&cluster).leader, None);

    cluster.start_broker(1).unwrap();

    assert_eq!((orders(&cluster).leader, in_sync(&cluster)), (Some(1), vec![1, 3]));
    assert_eq!(committed(&cluster, "orders"), ["a", "b"]);
}

#[test]
fn in_an_unclean_election_it_leads_without_them_and_consumers_can_tell() {
    let cluster =
        only_a_stale_replica_runs(three_brokers().set("unclean.leader.election.enable", true));
    cluster.start_broker(1).unwrap();
    assert_eq!(write_to_leader(&cluster, "c"), Ok(1));
    let mut consumer = Connection::to_broker(&cluster, 3);

    let mut fetch = fetch_request("orders", 0, 2);
    fetch.topics[0].partitions[0].last_fetched_epoch = 0;
    let diverging = fetched(consumer.call(&fetch, FETCH_VERSION)).unwrap().diverging_epoch;

    assert_eq!(committed(&cluster, "orders"), ["a", "c"]);
    assert_eq!(end_of_epoch(&cluster, 0), 1);
    assert_eq!((diverging.epoch, diverging.end_offset), (0, 1));
}

#[test]
fn a_replica_that_left_when_nothing_more_could_be_committed_may_lead() {
    let cluster = start(three_brokers().set("min.insync.replicas", 2));
    write_to_leader(&cluster, "committed").unwrap();
    cluster.stop_broker(3).unwrap();
    cluster.stop_broker(2).unwrap();
    write_to_leader(&cluster, "not committed").unwrap();
    cluster.stop_broker(1).unwrap();

    cluster.start_broker(3).unwrap();
    assert_eq!(orders(&cluster).leader, None);
    cluster.start_broker(2).unwrap();

    assert_eq!(orders(&cluster).leader, Some(2));
    assert_eq!(committed(&cluster, "orders"), ["committed"]);
}

#[test]
fn a_write_that_waits_is_told_of_the_new_leader_and_its_retry_is_stored() {
    let cluster = start(three_brokers());
    let mut producer = Connection::open(&cluster);
    producer.produce("orders", 0, &idempotent_batch((7, 0), 0, &["a"])).unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    let second = idempotent_batch((7, 0), 1, &["b"]);
    let request = produce_request("orders", 0, second.to_bytes()).with_timeout_ms(i32::MAX);
    send_waiting(&cluster, &mut producer, &request, 11);

    cluster.lose_tail("orders", 0).unwrap();

    let response = producer.receive::<ProduceRequest>(11);
    assert_eq!(produced(&response), Err(ErrorCode::NotLeaderOrFollower));
    assert_eq!(response.responses[0].partition_responses[0].current_leader.leader_id, 3);
    let mut producer = Connection::to_broker(&cluster, 3);
    let third = producer.produce("orders", 0, &idempotent_batch((7, 0), 2, &["c"]));
    assert_eq!(third, Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(producer.produce("orders", 0, &second), Ok(1));
    assert_eq!(committed(&cluster, "orders"), ["a", "b"]);
    findings(&cluster, []);
}

#[test]
fn a_marker_that_is_lost_is_written_again() {
    for (outcome, expected) in [(Commit, &["a"][..]), (Abort, &[])] {
        let cluster = start(three_brokers());
        let mut writer = Writer::start(&cluster, "t", V2);
        writer.append(ORDERS, &["a"]).unwrap();
        cluster.hold_follower(3, "orders").unwrap();
        writer.end(outcome).unwrap();
        let log = orders(&cluster);
        assert_eq!((log.stable_offset, log.high_watermark, log.end_offset), (0, 1, 2));
        assert!(writer.connection.transaction_state("t").unwrap().starts_with("Prepare"));

        cluster.lose_tail("orders", 0).unwrap();

        assert!(writer.connection.transaction_state("t").unwrap().starts_with("Complete"));
        assert_eq!(orders(&cluster).stable_offset, 2);
        assert_eq!(committed(&cluster, "orders"), expected);
        findings(&cluster, []);
    }
}

#[test]
fn a_leader_that_is_moved_loses_nothing_and_gives_no_end_until_it_is_committed() {
    let cluster = start(three_brokers());
    (2..=3).for_each(|broker| cluster.hold_follower(broker, "orders").unwrap());
    write_to_leader(&cluster, "a").unwrap();

    cluster.move_leader("orders", 0, 2).unwrap();

    assert_eq!(latest_offset(&cluster, 5), Err(ErrorCode::OffsetNotAvailable));
    assert_eq!(latest_offset(&cluster, 4), Err(ErrorCode::LeaderNotAvailable));
    cluster.release_follower(3, "orders").unwrap();
    assert_eq!(latest_offset(&cluster, 5), Ok(1));
}

#[test]
fn a_truncation_outlasts_a_restart() {
    let folder = TempDir::new().unwrap();
    let cluster = start(three_brokers().data_dir(folder.path()));
    write_to_leader(&cluster, "a").unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    write_to_leader(&cluster, "lost").unwrap();
    cluster.lose_tail("orders", 0).unwrap();
    write_to_leader(&cluster, "b").unwrap();
    drop(cluster);

    let cluster = start(three_brokers().data_dir(folder.path()));

    assert_eq!(committed(&cluster, "orders"), ["a", "b"]);
    assert_eq!(orders(&cluster).leader_epoch, 1);
}

/// Writes two records in each of the epochs 0, 1 and 2, of which broker 1 leads the last.
fn write_in_three_epochs(cluster: &Cluster) {
    for next_leader in [Some(2), Some(1), None] {
        cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
        next_leader.into_iter().for_each(|to| cluster.move_leader("orders", 0, to).unwrap());
    }
}

#[test]
fn the_ends_of_epochs_outlast_a_restart() {
    let folder = TempDir::new().unwrap();
    let open = || three_brokers().data_dir(folder.path()).start().unwrap();
    write_in_three_epochs(&open());

    let cluster = open();

    assert_eq!([0, 1, 2].map(|epoch| end_of_epoch(&cluster, epoch)), [2, 4, 6]);
}

#[test]
fn no_epoch_ends_before_the_start_of_the_log() {
    let cluster = three_brokers().start().unwrap();
    write_in_three_epochs(&cluster);

    for (start, ends) in [(1, [2, 4, 6]), (3, [3, 4, 6])] {
        delete_records(&cluster, "orders", start);

        assert_eq!([0, 1, 2].map(|epoch| end_of_epoch(&cluster, epoch)), ends);
    }
}

#[test]
fn a_stopped_replica_loses_what_the_new_leader_lacks() {
    let cluster =
        only_a_stale_replica_runs(three_brokers().set("unclean.leader.election.enable", true));

    let ends = orders(&cluster).replicas.into_iter().map(|replica| replica.end_offset);

    assert_eq!(Vec::from_iter(ends), [1, 1, 1]);
}

#[test]
fn a_restart_is_no_election_so_the_leader_still_gives_its_end() {
    let folder = TempDir::new().unwrap();
    let open = || three_brokers().data_dir(folder.path()).start().unwrap();
    let cluster = open();
    cluster.hold_follower(3, "orders").unwrap();
    write_to_leader(&cluster, "a").unwrap();
    cluster.hold_follower(2, "orders").unwrap();
    drop(cluster);

    assert_eq!(latest_offset(&open(), 5), Ok(0));
}
