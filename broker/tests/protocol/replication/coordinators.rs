//! The coordinators' own logs are replicated too.

use ktrial_raw_client::{GroupMember, Partition};
use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::messages::{
    DeleteGroupsRequest, EndTxnRequest, ListGroupsRequest, OffsetCommitRequest,
    WriteTxnMarkersRequest,
};

use super::*;
use crate::support::Protocol::{V1, V2};

fn commit_outcome(member: &mut Member) -> Result<(), ErrorCode> {
    checked(member.connection.receive::<OffsetCommitRequest>(8).topics[0].partitions[0].error_code)
}

fn committed_offset(cluster: &Cluster) -> Option<i64> {
    cluster.group_offsets(GROUP).unwrap().get(&("orders".to_owned(), 0)).copied()
}

fn hold_both_followers(cluster: &Cluster, topic: &str) {
    (2..=3).for_each(|broker| cluster.hold_follower(broker, topic).unwrap());
}

#[test]
fn with_too_few_replicas_in_sync_a_commit_fails_and_takes_effect_later() {
    let builder = three_brokers().set("min.insync.replicas", 2);
    let cluster = start(builder.set("offsets.commit.timeout.ms", 1));
    let (mut member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    member.commit(1).unwrap();
    cluster.stop_broker(2).unwrap();
    cluster.stop_broker(3).unwrap();
    assert_eq!((member.heartbeat(), member.stable_offset()), (Ok(()), Ok(1)));

    assert_eq!(member.commit(2), Err(ErrorCode::CoordinatorNotAvailable));
    assert_eq!(writer.initialise(), Err(ErrorCode::CoordinatorNotAvailable));
    assert_eq!(member.stable_offset(), Err(ErrorCode::NotCoordinator));

    cluster.start_broker(2).unwrap();
    assert_eq!((member.stable_offset(), writer.initialise()), (Ok(2), Ok(())));
}

#[test]
fn with_too_few_replicas_in_sync_a_marker_waits() {
    let builder = three_brokers().set("min.insync.replicas", 2);
    let cluster = start(builder.set("transaction.state.log.min.isr", 1));
    let mut writer = Writer::start(&cluster, "t", V2);
    writer.append(ORDERS, &["a"]).unwrap();
    cluster.stop_broker(2).unwrap();
    cluster.stop_broker(3).unwrap();

    writer.end(Commit).unwrap();

    assert_eq!(writer.connection.transaction_state("t").unwrap(), "PrepareCommit");
    assert_eq!(orders(&cluster).end_offset, 1);
    cluster.start_broker(2).unwrap();
    assert_eq!(committed(&cluster, "orders"), ["a"]);
}

#[test]
fn a_transaction_that_cannot_be_timed_out_is_aborted_when_replicas_return() {
    let cluster = start(three_brokers().set("transaction.state.log.min.isr", 3));
    let mut writer = Writer::start(&cluster, "t", V2);
    writer.append(ORDERS, &["a"]).unwrap();
    cluster.stop_broker(3).unwrap();

    cluster.advance_clock(HOUR);
    assert_eq!(writer.connection.transaction_state("t").unwrap(), "Ongoing");
    cluster.start_broker(3).unwrap();

    assert_eq!(writer.connection.transaction_state("t").unwrap(), "CompleteAbort");
}

#[test]
fn an_offset_commit_is_answered_once_it_is_replicated_or_has_timed_out() {
    let cluster = start(three_brokers());
    let mut member = Member::outsider(&cluster);
    let mut commit_while_held = |offset, then: &dyn Fn()| {
        cluster.hold_follower(3, OFFSETS).unwrap();
        let request = member.commit_request(offset);
        send_waiting(&cluster, &mut member.connection, &request, 8);
        then();
        commit_outcome(&mut member)
    };

    let replicated = commit_while_held(1, &|| cluster.release_follower(3, OFFSETS).unwrap());
    let timed_out = commit_while_held(2, &|| cluster.advance_clock(HOUR / 2));

    assert_eq!([replicated, timed_out], [Ok(()), Err(ErrorCode::CoordinatorNotAvailable)]);
    cluster.release_follower(3, OFFSETS).unwrap();
    assert_eq!(member.stable_offset(), Ok(2));
}

#[test]
fn an_offset_that_was_not_replicated_is_lost_with_its_coordinator() {
    let cluster = start(three_brokers());
    let mut member = Member::outsider(&cluster);
    member.commit(1).unwrap();
    hold_both_followers(&cluster, OFFSETS);
    let request = member.commit_request(2);
    send_waiting(&cluster, &mut member.connection, &request, 8);

    cluster.stop_broker(1).unwrap();

    assert_eq!(committed_offset(&cluster), Some(1));
}

#[test]
fn a_commit_has_no_markers_until_it_is_replicated() {
    let cluster = start(three_brokers());
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a"]).unwrap();
    cluster.hold_follower(3, TRANSACTIONS).unwrap();
    let request = writer.end_request(Commit);

    send_waiting(&cluster, &mut writer.connection, &request, 3);
    assert_eq!(orders(&cluster).end_offset, 1);
    cluster.release_follower(3, TRANSACTIONS).unwrap();

    assert_eq!(checked(writer.connection.receive::<EndTxnRequest>(3).error_code), Ok(()));
    assert_eq!(committed(&cluster, "orders"), ["a"]);
}

#[test]
fn a_commit_that_was_not_replicated_is_lost_and_the_transaction_may_yet_abort() {
    let cluster = start(three_brokers());
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a"]).unwrap();
    hold_both_followers(&cluster, TRANSACTIONS);
    let request = writer.end_request(Commit);
    send_waiting(&cluster, &mut writer.connection, &request, 3);

    cluster.stop_broker(1).unwrap();

    assert_eq!(cluster.state().transactions[0].state, "Ongoing");
    cluster.advance_clock(2 * HOUR);
    assert_eq!(cluster.state().transactions[0].state, "CompleteAbort");
    assert!(committed(&cluster, "orders").is_empty());
    findings(&cluster, []);
}

#[test]
fn a_write_is_not_stored_until_its_place_in_the_transaction_is_replicated() {
    let cluster = start(three_brokers());
    let mut writer = Writer::start(&cluster, "t", V2);
    cluster.hold_follower(3, TRANSACTIONS).unwrap();

    assert_eq!(writer.append(ORDERS, &["a"]), Err(ErrorCode::ConcurrentTransactions));
    cluster.release_follower(3, TRANSACTIONS).unwrap();

    assert_eq!(writer.append(ORDERS, &["a"]), Ok(0));
}

#[test]
fn a_coordinator_that_has_moved_loads_for_a_while() {
    let cluster = start(three_brokers().set("ktrial.coordinator.load.ms", HOUR.as_millis()));
    let (mut member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    member.commit(1).unwrap();
    cluster.move_group_coordinator(GROUP, 2).unwrap();
    cluster.move_transaction_coordinator("t", 2).unwrap();
    member.connection = Connection::to_broker(&cluster, 2);
    let mut twin = writer.twin(&cluster, 2);
    let loading = ErrorCode::CoordinatorLoadInProgress;

    assert_eq!((member.stable_offset(), twin.initialise()), (Err(loading), Err(loading)));
    let listed = member.connection.call(&ListGroupsRequest::default(), 4);
    assert_eq!(checked(listed.error_code), Err(loading));
    assert_eq!(member.heartbeat(), Ok(()));
    assert_eq!(writer.append(ORDERS, &["a"]), Err(ErrorCode::NotEnoughReplicas));

    cluster.advance_clock(HOUR);
    assert_eq!((member.stable_offset(), twin.initialise()), (Ok(1), Ok(())));
}

#[test]
fn a_takeover_waits_for_the_abort_that_it_has_logged() {
    let cluster = start(three_brokers());
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a"]).unwrap();
    cluster.hold_follower(3, TRANSACTIONS).unwrap();

    send_waiting(&cluster, &mut Connection::open(&cluster), &writer.init_request(), 5);

    assert_eq!(writer.end(Commit), Err(ErrorCode::ProducerFenced), "a refusal does not wait");
}

#[test]
fn a_request_that_fails_only_in_part_waits_for_the_rest() {
    let cluster = start(three_brokers());
    let mut member = Member::outsider(&cluster);
    cluster.hold_follower(3, OFFSETS).unwrap();

    let mut commit = member.commit_request(1);
    let missing = GroupMember::new(GROUP).commit_request(&Partition::new("missing", 0), 1);
    commit.topics.extend(missing.topics);
    send_waiting(&cluster, &mut member.connection, &commit, 8);

    let delete = DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP), text("none")]);
    send_waiting(&cluster, &mut Connection::open(&cluster), &delete, 2);
    assert_eq!(committed_offset(&cluster), None);
}

#[test]
fn an_operators_marker_is_answered_once_it_is_replicated() {
    let cluster = start(three_brokers());
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a"]).unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    let mut operator = Connection::open(&cluster);

    send_waiting(&cluster, &mut operator, &writer.marker_request(ORDERS, Abort), 1);
    cluster.release_follower(3, "orders").unwrap();

    let response = operator.receive::<WriteTxnMarkersRequest>(1);
    assert_eq!(checked(response.markers[0].topics[0].partitions[0].error_code), Ok(()));
}

#[test]
fn a_transaction_completes_once_its_own_marker_is_replicated_whatever_else_lags() {
    let cluster = start(three_brokers());
    let mut writer = Writer::start(&cluster, "t", V2);
    writer.append(ORDERS, &["a"]).unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    writer.end(Commit).unwrap();
    cluster.hold_follower(2, "orders").unwrap();
    write_to_leader(&cluster, "b").unwrap();

    cluster.release_follower(3, "orders").unwrap();

    assert_eq!(writer.connection.transaction_state("t").unwrap(), "CompleteCommit");
}

#[test]
fn a_transaction_completes_when_its_coordinators_log_has_enough_replicas_again() {
    let cluster = start(three_brokers().set("transaction.state.log.min.isr", 3));
    let mut writer = Writer::start(&cluster, "t", V2);
    writer.append(ORDERS, &["a"]).unwrap();
    let markers = cluster.add_fault(Rule::hold_markers()).unwrap();
    writer.end(Commit).unwrap();

    cluster.stop_broker(3).unwrap();
    markers.release().unwrap();
    assert_eq!(writer.connection.transaction_state("t").unwrap(), "PrepareCommit");
    cluster.start_broker(3).unwrap();

    assert_eq!(writer.connection.transaction_state("t").unwrap(), "CompleteCommit");
}

#[test]
fn a_new_coordinator_writes_no_marker_until_what_it_has_loaded_is_replicated() {
    let cluster = start(three_brokers());
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a"]).unwrap();
    cluster.hold_follower(3, TRANSACTIONS).unwrap();
    let request = writer.end_request(Commit);
    send_waiting(&cluster, &mut writer.connection, &request, 3);

    cluster.move_transaction_coordinator("t", 2).unwrap();
    assert_eq!(orders(&cluster).end_offset, 1);
    cluster.release_follower(3, TRANSACTIONS).unwrap();

    assert_eq!(committed(&cluster, "orders"), ["a"]);
}

#[test]
fn the_transaction_log_has_no_unclean_election_even_where_topics_do() {
    let builder = three_brokers().set("unclean.leader.election.enable", true);
    let cluster = start(builder.set("transaction.state.log.min.isr", 1));
    cluster.stop_broker(3).unwrap();
    Writer::start(&cluster, "t", V1);
    cluster.stop_broker(2).unwrap();
    cluster.stop_broker(1).unwrap();

    cluster.start_broker(3).unwrap();

    assert_eq!(orders(&cluster).leader, Some(3));
    let coordinator = Connection::to_broker(&cluster, 3).transaction_coordinator("t");
    assert_eq!(coordinator, Err(ErrorCode::CoordinatorNotAvailable));
}
