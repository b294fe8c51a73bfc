//! ElectLeaders, and placing and reassigning replicas.

use ktrial::Topic;
use ktrial_wire::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use ktrial_wire::messages::elect_leaders_request::TopicPartitions;
use ktrial_wire::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, ElectLeadersRequest,
    ListPartitionReassignmentsRequest,
};

use super::elections::only_a_stale_replica_runs;
use super::*;

const PREFERRED: i8 = 0;
pub(super) const UNCLEAN: i8 = 1;

fn elect(cluster: &Cluster, election_type: i8) -> Result<(), ErrorCode> {
    let topic = TopicPartitions::default().with_topic(text("orders")).with_partitions(vec![0]);
    let request = ElectLeadersRequest::default()
        .with_election_type(election_type)
        .with_topic_partitions(Some(vec![topic]));
    let response = Connection::to_broker(cluster, 3).call(&request, 2);
    checked(response.replica_election_results[0].partition_result[0].error_code)
}

fn reassignment(replicas: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    let replicas = replicas.map(|replicas| replicas.iter().copied().map(BrokerId).collect());
    let partition = ReassignablePartition::default().with_replicas(replicas);
    let topic = ReassignableTopic::default().with_name(text("orders"));
    AlterPartitionReassignmentsRequest::default()
        .with_topics(vec![topic.with_partitions(vec![partition])])
}

fn alter(cluster: &Cluster, request: &AlterPartitionReassignmentsRequest) -> Result<(), ErrorCode> {
    checked(Connection::open(cluster).call(request, 1).responses[0].partitions[0].error_code)
}

/// The replicas, those being added and those being removed, of each reassignment under way.
fn ongoing(cluster: &Cluster) -> Vec<[Vec<i32>; 3]> {
    let request = ListPartitionReassignmentsRequest::default().with_topics(None);
    let topics = Connection::open(cluster).call(&request, 0).topics;
    let numbers = |brokers: Vec<BrokerId>| brokers.into_iter().map(|broker| broker.0).collect();
    let partitions = topics.into_iter().flat_map(|topic| topic.partitions);
    partitions
        .map(|it| [it.replicas, it.adding_replicas, it.removing_replicas].map(numbers))
        .collect()
}

fn replicas(cluster: &Cluster) -> Vec<i32> {
    orders(cluster).replicas.iter().map(|replica| replica.broker).collect()
}

#[test]
fn the_preferred_leader_is_elected_once_it_is_in_sync() {
    let cluster = start(three_brokers());
    assert_eq!(elect(&cluster, PREFERRED), Err(ErrorCode::ElectionNotNeeded));
    cluster.stop_broker(1).unwrap();
    assert_eq!(elect(&cluster, PREFERRED), Err(ErrorCode::PreferredLeaderNotAvailable));
    cluster.start_broker(1).unwrap();

    assert_eq!(elect(&cluster, PREFERRED), Ok(()));

    assert_eq!(orders(&cluster).leader, Some(1));
}

#[test]
fn an_election_of_everything_lists_only_what_needed_one() {
    let cluster = three_brokers().start().unwrap();
    cluster.move_leader("orders", 0, 2).unwrap();

    let request = ElectLeadersRequest::default().with_topic_partitions(None);
    let topics = Connection::open(&cluster).call(&request, 2).replica_election_results;

    let elected = topics.iter().filter(|topic| !topic.partition_result.is_empty());
    assert_eq!(elected.map(|topic| topic.topic.as_str()).collect::<Vec<_>>(), ["orders"]);
}

#[test]
fn an_operator_can_force_an_unclean_election() {
    let cluster = only_a_stale_replica_runs(three_brokers());

    assert_eq!(elect(&cluster, UNCLEAN), Ok(()));

    assert_eq!(committed(&cluster, "orders"), ["a"]);
    assert_eq!(elect(&cluster, UNCLEAN), Err(ErrorCode::ElectionNotNeeded));
}

#[test]
fn a_reassignment_waits_for_its_new_replicas_and_can_be_cancelled() {
    let cluster = start(three_brokers());
    write_to_leader(&cluster, "a").unwrap();
    alter(&cluster, &reassignment(Some(&[1, 2]))).unwrap();
    cluster.stop_broker(3).unwrap();

    alter(&cluster, &reassignment(Some(&[3, 2]))).unwrap();
    assert_eq!(ongoing(&cluster), [[vec![3, 2, 1], vec![3], vec![1]]]);
    alter(&cluster, &reassignment(None)).unwrap();
    assert_eq!((replicas(&cluster), ongoing(&cluster)), (vec![2, 1], vec![]));

    alter(&cluster, &reassignment(Some(&[3, 2]))).unwrap();
    cluster.start_broker(3).unwrap();
    assert_eq!((replicas(&cluster), orders(&cluster).leader), (vec![3, 2], Some(3)));
    assert_eq!(committed(&cluster, "orders"), ["a"]);
    let from_former_replica = Connection::open(&cluster).fetch("orders", 0, 0);
    assert_eq!(from_former_replica.err(), Some(ErrorCode::NotLeaderOrFollower));
}

#[test]
fn reassignments_that_make_no_sense_are_refused() {
    let cluster = start(three_brokers());
    let fewer = reassignment(Some(&[1])).with_allow_replication_factor_change(false);

    for replicas in [&[][..], &[1, 1], &[4]] {
        let refused = alter(&cluster, &reassignment(Some(replicas)));
        assert_eq!(refused, Err(ErrorCode::InvalidReplicaAssignment));
    }
    assert_eq!(alter(&cluster, &fewer), Err(ErrorCode::InvalidReplicationFactor));
    assert_eq!(alter(&cluster, &reassignment(None)), Err(ErrorCode::NoReassignmentInProgress));
    assert_eq!(replicas(&cluster), [1, 2, 3]);
}

#[test]
fn a_new_topic_has_a_replica_on_a_stopped_broker_only_if_it_needs_one() {
    let cluster = Cluster::builder().brokers(3).start().unwrap();
    cluster.stop_broker(1).unwrap();

    cluster.create_topic_with(Topic::new("orders", 1).replicas(3)).unwrap();

    assert_eq!((replicas(&cluster), in_sync(&cluster)), (vec![2, 3, 1], vec![2, 3]));
}

#[test]
fn a_reassignment_that_drops_no_replica_keeps_the_leaders_epoch() {
    let cluster = start(three_brokers());

    alter(&cluster, &reassignment(Some(&[1, 3, 2]))).unwrap();
    assert_eq!(orders(&cluster).leader_epoch, 0);
    alter(&cluster, &reassignment(Some(&[1, 3]))).unwrap();
    assert_eq!(orders(&cluster).leader_epoch, 1);
}

#[test]
fn a_leader_that_was_no_replica_takes_the_place_of_the_old_one_even_in_a_reassignment() {
    let cluster = three_brokers().brokers(5).start().unwrap();
    cluster.move_leader("orders", 0, 2).unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    cluster.stop_broker(4).unwrap();
    alter(&cluster, &reassignment(Some(&[1, 3, 4]))).unwrap();

    cluster.move_leader("orders", 0, 5).unwrap();

    assert_eq!(ongoing(&cluster), [[vec![1, 3, 4, 5], vec![4], vec![5]]]);
    assert_eq!(in_sync(&cluster), [1, 3, 5]);
}
