//! Elections that may lose records, those that an administrator asks for, and reassignment.

use anyhow::Result;
use serde_json::{Value, json};

use super::acts::Act::*;
use super::scenarios;
use super::stage::{Request, Stage, items};
use super::steps::*;
use super::transactions::Producer;

pub(super) const UNCLEAN: &[(&str, &str)] = &[("unclean.leader.election.enable", "true")];
const PREFERRED_ELECTION: i8 = 0;
const UNCLEAN_ELECTION: i8 = 1;

fn elect(kind: i8) -> Request {
    let partitions = json!([{"topic": TOPIC, "partitions": [0]}]);
    Request::new(
        1,
        "ElectLeaders",
        2,
        json!({"election_type": kind, "topic_partitions": partitions}),
    )
}

/// `null` cancels a reassignment.
fn reassign(replicas: Value) -> Request {
    let topics = json!([{"name": TOPIC, "partitions": [{"replicas": replicas}]}]);
    Request::new(1, "AlterPartitionReassignments", 1, json!({"topics": topics}))
}

fn reassignments() -> Request {
    let topics = json!([{"name": TOPIC, "partition_indexes": [0]}]);
    Request::new(1, "ListPartitionReassignments", 0, json!({"topics": topics}))
}

fn describe_partitions() -> Request {
    Request::new(1, "DescribeTopicPartitions", 0, json!({"topics": [{"name": TOPIC}]}))
}

/// Of the topic's two replicas, only broker 3 runs afterwards, and it has one of three records.
async fn bring_back_a_stale_replica(
    stage: &mut Stage<'_>,
    settings: &[(&str, &str)],
) -> Result<()> {
    stage.create(&[&[2, 3]], settings).await?;
    stage.ask(produce(2, &["a"])).await?;
    stage.reach(ThirdStopped).await?;
    stage.ask(produce(2, &["b", "c"]).with("/acks", 1)).await?;
    stage.reach(SecondStopped).await?;
    stage.ask(metadata(1)).await?;
    stage.reach(ThirdBack).await?;
    stage.ask(metadata(1)).await.map(drop)
}

scenarios! {
    async fn a_replica_that_missed_writes_does_not_lead(stage) {
        bring_back_a_stale_replica(stage, &[]).await?;
        for request in [produce(3, &["d"]), list_offsets(3, LATEST), elect(PREFERRED_ELECTION)] {
            stage.ask(request).await?;
        }
        stage.reach(SecondBack).await?;
        stage.ask(metadata(1)).await?;
        stage.read_up_to(3, 3).await?;
    }

    async fn an_unclean_election_uses_offsets_again(stage) {
        bring_back_a_stale_replica(stage, UNCLEAN).await?;
        stage.ask(fetch(3, 3)).await?;
        stage.ask(produce(3, &["d"])).await?;
        stage.reach(SecondBack).await?;
        stage.ask(metadata(1)).await?;
        stage.read_up_to(2, 2).await?;
    }

    async fn a_reader_learns_where_the_log_diverged(stage) {
        bring_back_a_stale_replica(stage, UNCLEAN).await?;
        stage.ask(produce(3, &["d", "e", "f"])).await?;
        for epoch in 0..=3 {
            stage.ask(end_of_epoch(3, epoch)).await?;
            for offset in [1, 3, 5] {
                stage.ask(fetch(3, offset).with(&format!("{PARTITION}/last_fetched_epoch"), epoch)).await?;
            }
        }
    }

    async fn an_unclean_election_leaves_a_gap_in_a_producers_sequence(stage) {
        // A broker that restarts forgets a producer whose records have old timestamps.
        stage.create(&[&[2, 3]], &[UNCLEAN[0], ("message.timestamp.type", "LogAppendTime")]).await?;
        let mut producer = Producer::idempotent(stage).await?;
        stage.ask(producer.produce(2, 0, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        let lost = producer.produce(2, 0, &["b"]);
        stage.ask(lost.clone()).await?;
        stage.reach(ThirdBack).await?;
        stage.ask(describe_producers(3)).await?;
        stage.ask(producer.produce(3, 0, &["c"])).await?;
        stage.ask(lost.sent_to(3)).await?;
        stage.read_up_to(3, 2).await?;
    }

    async fn an_unclean_election_can_be_asked_for(stage) {
        bring_back_a_stale_replica(stage, &[]).await?;
        stage.ask(elect(UNCLEAN_ELECTION)).await?;
        stage.await_leader(3, 1).await?;
        stage.ask(elect(UNCLEAN_ELECTION)).await?;
        stage.read_up_to(3, 1).await?;
    }

    async fn a_replica_that_left_below_the_minimum_may_lead(stage) {
        bring_back_a_stale_replica(stage, &[("min.insync.replicas", "2")]).await?;
        stage.ask(describe_partitions()).await?;
        stage.reach(SecondBack).await?;
        stage.ask(describe_partitions()).await?;
        stage.read_up_to(2, 1).await?;
    }

    async fn a_partition_shows_its_eligible_leaders(stage) {
        stage.create(&[&[1, 2, 3], &[3, 2, 1]], &[("min.insync.replicas", "2")]).await?;
        for act in [ThirdStopped, SecondStopped, ThirdBack, SecondBack] {
            stage.reach(act).await?;
            stage.ask(describe_partitions()).await?;
        }
    }

    async fn the_preferred_leader_is_elected_once_it_is_back(stage) {
        stage.create(&[&[3, 1]], &[]).await?;
        stage.ask(elect(PREFERRED_ELECTION)).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(produce(1, &["a"])).await?;
        stage.ask(elect(PREFERRED_ELECTION)).await?;
        stage.reach(ThirdBack).await?;
        stage.ask(metadata(1)).await?;
        stage.ask(elect(PREFERRED_ELECTION)).await?;
        stage.await_leader(3, 2).await?;
        stage.ask(produce(1, &["b"])).await?;
        stage.ask(produce(3, &["b"])).await?;
        stage.read_up_to(1, 2).await?;
    }

    async fn an_election_needs_a_partition_and_a_candidate(stage) {
        stage.create(&[&[3]], &[]).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(elect(UNCLEAN_ELECTION)).await?;
        stage.ask(elect(PREFERRED_ELECTION).in_version(0)).await?;
        stage.ask(elect(PREFERRED_ELECTION).with("/topic_partitions/0/partitions/0", 1)).await?;
        stage.ask(elect(PREFERRED_ELECTION).with("/topic_partitions/0/topic", "$other")).await?;
    }

    async fn a_waiting_fetch_ends_when_the_leader_changes(stage) {
        stage.create(&[&[3, 1]], &[]).await?;
        stage.reach(ThirdBack).await?;
        let request = fetch(1, 0).with(&format!("{PARTITION}/current_leader_epoch"), 1);
        let waiting = stage.begin(request.with("/min_bytes", 1).with("/max_wait_ms", 60_000)).await?;
        wait_a_while().await;
        stage.ask(elect(PREFERRED_ELECTION)).await?;
        stage.finish(waiting).await?;
    }

    async fn a_partition_is_moved_to_other_brokers(stage) {
        stage.create(&[&[1]], &[]).await?;
        stage.ask(produce(1, &["a"])).await?;
        stage.ask(reassign(json!([2, 3]))).await?;
        stage.await_leader(2, 2).await?;
        stage.ask(reassignments()).await?;
        stage.ask(produce(2, &["b"])).await?;
        stage.read_up_to(3, 2).await?;
    }

    async fn a_reassignment_waits_for_a_stopped_broker(stage) {
        stage.create(&[&[1]], &[]).await?;
        stage.ask(produce(1, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(reassign(json!([3]))).await?;
        stage.ask(reassignments()).await?;
        stage.ask_until(metadata(1), |it| items(&first_partition(it)["replica_nodes"]).len() == 2).await?;
        stage.reach(ThirdBack).await?;
        stage.await_leader(3, 1).await?;
        stage.ask(reassignments()).await?;
        stage.read_up_to(3, 1).await?;
    }

    async fn a_reassignment_is_cancelled(stage) {
        stage.create(&[&[1]], &[]).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(reassign(json!([1, 3]))).await?;
        stage.ask(reassignments()).await?;
        stage.ask(reassign(Value::Null)).await?;
        stage.ask(reassignments()).await?;
        wait_a_while().await;
        stage.ask(metadata(1)).await?;
    }

    async fn an_impossible_reassignment_is_refused(stage) {
        stage.create(&[&[1, 2]], &[]).await?;
        for replicas in [Value::Null, json!([]), json!([1, 1]), json!([1, 4])] {
            stage.ask(reassign(replicas)).await?;
        }
        stage.ask(reassign(json!([1])).with("/allow_replication_factor_change", false)).await?;
        stage.ask(reassign(json!([1])).with("/topics/0/partitions/0/partition_index", 1)).await?;
    }
}
