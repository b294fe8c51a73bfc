//! A cluster of several brokers: who leads, who coordinates, and who takes over.

use std::collections::BTreeSet;

use ktrial::Cluster;
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::Commit;
use ktrial_wire::messages::OffsetForLeaderEpochRequest;
use ktrial_wire::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use crate::support::Protocol::V2;
use crate::support::*;

fn three_brokers() -> Cluster {
    Cluster::builder().brokers(3).topic("orders", 3).start().unwrap()
}

/// The leader and epoch of each partition of `orders`.
fn leaders(cluster: &Cluster) -> Vec<(Option<i32>, i32)> {
    cluster.state().topics[0].partitions.iter().map(|log| (log.leader, log.leader_epoch)).collect()
}

#[test]
fn leaders_and_coordinators_are_spread() {
    let cluster = three_brokers();
    let mut connection = Connection::open(&cluster);

    let coordinators: BTreeSet<_> =
        (0..10).map(|id| connection.transaction_coordinator(&format!("t{id}")).unwrap()).collect();

    assert_eq!(leaders(&cluster), [(Some(1), 0), (Some(2), 0), (Some(3), 0)]);
    assert_eq!(coordinators, BTreeSet::from([1, 2, 3]));
}

#[test]
fn the_wrong_broker_says_so() {
    let cluster = three_brokers();
    cluster.move_transaction_coordinator("t", 2).unwrap();
    cluster.move_group_coordinator(GROUP, 2).unwrap();
    let mut first = Connection::open(&cluster);

    assert_eq!(first.produce("orders", 1, &batch(&["a"])), Err(ErrorCode::NotLeaderOrFollower));
    // From version 11 on, a follower serves fetches.
    let fetch = first.call(&fetch_request("orders", 1, 0), 10);
    assert_eq!(fetched(fetch).err(), Some(ErrorCode::NotLeaderOrFollower));
    assert_eq!(first.transaction_state("t"), Err(ErrorCode::NotCoordinator));
    assert_eq!(Member::outsider(&cluster).commit(0), Err(ErrorCode::NotCoordinator));
}

#[test]
fn each_leader_epoch_ends_where_the_next_began() {
    let cluster = three_brokers();
    for (leader, records) in [(2, 2), (3, 1)] {
        cluster.write("orders", vec![ktrial::NewRecord::new().partition(0); records]).unwrap();
        cluster.move_leader("orders", 0, leader).unwrap();
    }
    let end_of = |epoch, current| {
        let partition = OffsetForLeaderPartition::default()
            .with_leader_epoch(epoch)
            .with_current_leader_epoch(current);
        let topic = OffsetForLeaderTopic::default()
            .with_topic(text("orders"))
            .with_partitions(vec![partition]);
        let request = OffsetForLeaderEpochRequest::default().with_topics(vec![topic]);
        let response = Connection::to_broker(&cluster, 3).call(&request, 4);
        let found = &response.topics[0].partitions[0];
        checked(found.error_code).map(|()| found.end_offset)
    };

    assert_eq!([end_of(0, 2), end_of(1, 2), end_of(2, 2)], [Ok(2), Ok(3), Ok(3)]);
    assert_eq!(end_of(0, 1), Err(ErrorCode::FencedLeaderEpoch));
    assert_eq!(end_of(0, 3), Err(ErrorCode::UnknownLeaderEpoch));
}

#[test]
fn a_transaction_outlives_the_broker_that_led_and_coordinated_it() {
    let cluster = three_brokers();
    cluster.move_transaction_coordinator("t", 1).unwrap();
    let mut writer = Writer::start(&cluster, "t", V2);
    writer.append(ORDERS, &["a"]).unwrap();

    cluster.stop_broker(1).unwrap();
    // The new coordinator takes a moment to load.
    cluster.advance_clock(std::time::Duration::from_secs(1));

    let successor = Connection::to_broker(&cluster, 2).transaction_coordinator("t").unwrap();
    assert_eq!(writer.twin(&cluster, successor).end(Commit), Ok(()));
    writer.connection.expect_close();
    assert_eq!(leaders(&cluster), [(Some(2), 1), (Some(2), 0), (Some(3), 0)]);
    assert_eq!(committed(&cluster, "orders"), ["a"]);
}

#[test]
fn a_partition_with_no_other_replica_is_offline_until_its_broker_returns() {
    let cluster = cluster();
    cluster.write("orders", [("a", "a")]).unwrap();

    cluster.stop_broker(1).unwrap();
    assert_eq!(leaders(&cluster)[0].0, None);
    cluster.start_broker(1).unwrap();

    assert_eq!(leaders(&cluster)[0].0, Some(1));
    assert_eq!(committed(&cluster, "orders"), ["a"]);
}

#[test]
fn a_crashed_group_coordinator_replays_members_and_pending_offsets() {
    let cluster = cluster();
    let (mut member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    member.commit(1).unwrap();
    writer.send_offset(&member, 2).unwrap();

    cluster.crash_group_coordinator(GROUP).unwrap();

    assert_eq!(member.heartbeat(), Ok(()));
    assert_eq!(member.stable_offset(), Err(ErrorCode::UnstableOffsetCommit));
    writer.end(Commit).unwrap();
    assert_eq!(member.stable_offset(), Ok(2));
}

#[test]
fn a_crashed_transaction_coordinator_forgets_what_it_had_not_logged() {
    let retry_a_bump = |crash: bool| {
        let cluster = cluster();
        let mut writer = Writer::start(&cluster, "t", V2);
        writer.twin(&cluster, 1).initialise().unwrap();
        if crash {
            cluster.crash_transaction_coordinator("t").unwrap();
        }
        writer.initialise()
    };

    // The epoch before the last bump is kept in memory alone.
    assert_eq!(retry_a_bump(false), Ok(()));
    assert_eq!(retry_a_bump(true), Err(ErrorCode::ProducerFenced));
}

#[test]
fn one_clock_ends_sessions_and_expires_offsets() {
    const DAY: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
    let cluster = cluster();
    let mut member = Member::join(&cluster);
    member.commit(1).unwrap();

    cluster.advance_clock(6 * DAY);
    assert_eq!(member.heartbeat(), Err(ErrorCode::UnknownMemberId));
    assert_eq!(member.stable_offset(), Ok(1));
    cluster.advance_clock(2 * DAY);
    assert_eq!(member.stable_offset(), Ok(-1));
}
