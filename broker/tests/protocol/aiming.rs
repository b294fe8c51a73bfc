//! A rule finds each kind of request by what it is about, and its error reaches the client.

use ktrial::{Cluster, Rule};
use ktrial_raw_client::{GroupMember, Partition, added};
use ktrial_wire::ErrorCode::{self, ProducerFenced, UnknownServerError, UnknownTopicOrPartition};
use ktrial_wire::Outcome::Abort;
use ktrial_wire::error_name;
use ktrial_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use ktrial_wire::messages::elect_leaders_request::TopicPartitions;
use ktrial_wire::messages::offset_for_leader_epoch_request::OffsetForLeaderTopic;
use ktrial_wire::messages::{
    AddPartitionsToTxnRequest, ElectLeadersRequest, OffsetForLeaderEpochRequest,
};

use crate::support::Protocol::V1;
use crate::support::*;

/// `send` gives the error of a request that the broker refuses with `usual`, and `aim` describes it.
#[track_caller]
fn assert_aimed(
    aim: fn(Rule) -> Rule,
    usual: ErrorCode,
    send: impl Fn(&mut Writer) -> Result<(), ErrorCode>,
) {
    let cluster = cluster();
    let mut zombie = Writer::start(&cluster, "t", V1);
    (0..2).for_each(|_| _ = Writer::start(&cluster, "t", V1));

    assert_eq!(send(&mut zombie), Err(usual));
    assert_last_step_names(&cluster, usual);

    let at_everything = Rule::error("UNKNOWN_SERVER_ERROR");
    for rule in [aim(at_everything.clone()), at_everything] {
        cluster.add_fault(rule).unwrap();
        assert_eq!(send(&mut zombie), Err(UnknownServerError));
    }
}

#[track_caller]
fn assert_last_step_names(cluster: &Cluster, error: ErrorCode) {
    let step = cluster.history().steps().next_back().unwrap();
    assert!(step.text.contains(&error_name(error)), "{step}");
}

fn at_the_id(rule: Rule) -> Rule {
    rule.transactional_id("t")
}

fn at_the_topic(rule: Rule) -> Rule {
    rule.topic("missing")
}

#[test]
fn init_producer_id() {
    assert_aimed(at_the_id, ProducerFenced, Writer::initialise);
}

#[test]
fn add_partitions_to_txn() {
    assert_aimed(at_the_id, ProducerFenced, |writer| {
        added(&writer.connection.call(&writer.add_partitions_request(text("orders"), &[0]), 3))
    });
}

#[test]
fn add_partitions_to_txn_as_brokers_send_it() {
    assert_aimed(at_the_id, ProducerFenced, |writer| {
        // Unlike a client, a broker may add an internal topic.
        let single = writer.add_partitions_request(text("__consumer_offsets"), &[0]);
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(single.v3_and_below_transactional_id)
            .with_producer_id(single.v3_and_below_producer_id)
            .with_producer_epoch(single.v3_and_below_producer_epoch)
            .with_topics(single.v3_and_below_topics);
        let request = AddPartitionsToTxnRequest::default().with_transactions(vec![transaction]);
        let response = writer.connection.call(&request, 4);
        checked(response.error_code)?;
        let topic = &response.results_by_transaction[0].topic_results[0];
        checked(topic.results_by_partition[0].partition_error_code)
    });
}

#[test]
fn add_offsets_to_txn() {
    assert_aimed(at_the_id, ProducerFenced, |writer| {
        checked(writer.connection.call(&writer.add_offsets_request(), 3).error_code)
    });
}

#[test]
fn txn_offset_commit() {
    assert_aimed(at_the_id, UnknownTopicOrPartition, |writer| {
        let (member, partition) = (GroupMember::new(GROUP), Partition::new("missing", 0));
        let request = writer.offset_commit_request(&member, &partition, 1);
        checked(writer.connection.call(&request, 3).topics[0].partitions[0].error_code)
    });
}

#[test]
fn write_txn_markers() {
    assert_aimed(at_the_topic, UnknownTopicOrPartition, |writer| {
        let response = writer.connection.call(&writer.marker_request(("missing", 0), Abort), 1);
        checked(response.markers[0].topics[0].partitions[0].error_code)
    });
}

#[test]
fn offset_for_leader_epoch() {
    assert_aimed(at_the_topic, UnknownTopicOrPartition, |writer| {
        let topic = OffsetForLeaderTopic::default()
            .with_topic(text("missing"))
            .with_partitions(vec![Default::default()]);
        let request = OffsetForLeaderEpochRequest::default().with_topics(vec![topic]);
        checked(writer.connection.call(&request, 4).topics[0].partitions[0].error_code)
    });
}

fn election() -> ElectLeadersRequest {
    let topic = TopicPartitions::default().with_topic(text("missing")).with_partitions(vec![0]);
    ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic]))
}

#[test]
fn elect_leaders() {
    assert_aimed(at_the_topic, UnknownTopicOrPartition, |writer| {
        let response = writer.connection.call(&election(), 2);
        checked(response.replica_election_results[0].partition_result[0].error_code)
    });
}

#[test]
fn an_election_that_is_refused_as_a_whole_says_so_from_version_1() {
    let cluster = cluster();
    cluster.add_fault(Rule::error("UNKNOWN_SERVER_ERROR").times(2)).unwrap();

    let errors =
        [0, 1].map(|version| Connection::open(&cluster).call(&election(), version).error_code);

    assert_eq!(errors.map(checked), [Ok(()), Err(UnknownServerError)]);
}
