//! Transactions whose coordinators and partitions are on different brokers, and outlive them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::acts::Act::*;
use super::elections::UNCLEAN;
use super::scenarios;
use super::stage::{Request, Stage, number};
use super::steps::*;

const LONG_TIMEOUT_MS: i32 = 900_000;
const SHORT_TIMEOUT_MS: i32 = 15_000;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    V1,
    V2,
}
use Version::*;

#[derive(Clone)]
pub(super) struct Producer {
    transactional_id: Option<String>,
    coordinator: usize,
    version: Version,
    id: Value,
    epoch: i64,
    sequences: BTreeMap<usize, usize>,
}

impl Producer {
    pub(super) async fn idempotent(stage: &mut Stage<'_>) -> Result<Self> {
        let mut producer = Self::new(None, 1, V1);
        producer.initialise(stage, LONG_TIMEOUT_MS).await.map(|()| producer)
    }

    pub(super) async fn transactional(stage: &mut Stage<'_>, coordinator: usize) -> Result<Self> {
        Self::start(stage, coordinator, V2, LONG_TIMEOUT_MS).await
    }

    async fn start(
        stage: &mut Stage<'_>,
        coordinator: usize,
        version: Version,
        timeout_ms: i32,
    ) -> Result<Self> {
        let mut producer = Self::new(Some(stage.id_on(coordinator, "x")), coordinator, version);
        producer.initialise(stage, timeout_ms).await.map(|()| producer)
    }

    fn new(transactional_id: Option<String>, coordinator: usize, version: Version) -> Self {
        Self {
            transactional_id,
            coordinator,
            version,
            id: Value::Null,
            epoch: 0,
            sequences: BTreeMap::new(),
        }
    }

    async fn initialise(&mut self, stage: &mut Stage<'_>, timeout_ms: i32) -> Result<()> {
        let answer = stage.ask(self.init_producer_id(timeout_ms)).await?;
        self.adopt(&answer);
        Ok(())
    }

    fn adopt(&mut self, answer: &Value) {
        if let Some(id) = answer.get("producer_id") {
            (self.id, self.epoch) = (id.clone(), number(&answer["producer_epoch"]));
            self.sequences.clear();
        }
    }

    fn init_producer_id(&self, timeout_ms: i32) -> Request {
        let fields = json!({"transactional_id": self.transactional_id, "transaction_timeout_ms": timeout_ms});
        Request::new(self.coordinator, "InitProducerId", 4, fields)
    }

    /// A request to the coordinator that says who the producer is.
    fn request(&self, api: &'static str, version: i16) -> Request {
        let fields = json!({"transactional_id": self.transactional_id, "producer_id": self.id, "producer_epoch": self.epoch});
        Request::new(self.coordinator, api, version, fields)
    }

    fn add_partitions(&self, partitions: &[usize]) -> Request {
        let fields = json!({
            "v3_and_below_transactional_id": self.transactional_id,
            "v3_and_below_producer_id": self.id,
            "v3_and_below_producer_epoch": self.epoch,
            "v3_and_below_topics": [{"name": TOPIC, "partitions": partitions}],
        });
        Request::new(self.coordinator, "AddPartitionsToTxn", 3, fields)
    }

    /// A Produce with the partition's next sequence numbers.
    pub(super) fn produce(&mut self, leader: usize, partition: usize, values: &[&str]) -> Request {
        let sequence = self.sequences.entry(partition).or_default();
        let batch = json!({
            "values": values, "producer_id": self.id, "epoch": self.epoch, "sequence": *sequence,
            "transactional": self.transactional_id.is_some(),
        });
        *sequence += values.len();
        produce(leader, &[])
            .in_version(if self.version == V2 { 12 } else { 11 })
            .with("/transactional_id", self.transactional_id.clone())
            .with("/topic_data/0/partition_data/0/index", partition)
            .with(BATCH, batch)
    }

    /// A TxnOffsetCommit under version 2, from outside the group.
    fn commit_offset(&self, coordinator: usize, group: &str, offset: i64) -> Request {
        let topics = json!([{"name": TOPIC, "partitions": [{"committed_offset": offset}]}]);
        let request = self.request("TxnOffsetCommit", 5).sent_to(coordinator);
        request.with("/group_id", group).with("/topics", topics)
    }

    fn end_txn(&self, commit: bool) -> Request {
        self.request("EndTxn", if self.version == V2 { 5 } else { 4 }).with("/committed", commit)
    }

    fn describe(&self) -> Request {
        let fields = json!({"transactional_ids": [self.transactional_id]});
        Request::new(self.coordinator, "DescribeTransactions", 0, fields)
    }

    /// Ends the transaction, and waits for its markers.
    pub(super) async fn end(&mut self, stage: &mut Stage<'_>, commit: bool) -> Result<()> {
        let answer = stage.ask(self.end_txn(commit)).await?;
        self.adopt(&answer);
        self.await_completion(stage).await
    }

    async fn await_completion(&self, stage: &mut Stage<'_>) -> Result<()> {
        let is_complete = |answer: &Value| {
            let state = answer["transaction_states"][0]["transaction_state"].as_str();
            state.is_some_and(|state| state.starts_with("Complete"))
        };
        stage.ask_until(self.describe(), is_complete).await.map(drop)
    }
}

fn read_committed(broker: usize, partition: usize) -> Request {
    fetch(broker, 0).with("/isolation_level", 1).with(&format!("{PARTITION}/partition"), partition)
}

async fn write_to_three_leaders(
    stage: &mut Stage<'_>,
    version: Version,
    commit: bool,
) -> Result<()> {
    stage.create(&[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]], &[]).await?;
    let mut producer = Producer::start(stage, 2, version, LONG_TIMEOUT_MS).await?;
    if version == V1 {
        stage
            .ask(producer.produce(1, 0, &[]).with(&format!("{BATCH}/values"), json!(["early"])))
            .await?;
        stage.ask(producer.add_partitions(&[0, 1, 2])).await?;
    }
    for partition in 0..3 {
        stage.ask(producer.produce(partition + 1, partition, &["a"])).await?;
    }
    stage.ask(read_committed(3, 2)).await?;
    producer.end(stage, commit).await?;
    for partition in 0..3 {
        stage.ask(read_committed(partition + 1, partition)).await?;
    }
    Ok(())
}

async fn let_a_transaction_time_out(stage: &mut Stage<'_>, version: Version) -> Result<()> {
    stage.create(&[&[2, 3]], &[]).await?;
    let mut producer = Producer::start(stage, 3, version, SHORT_TIMEOUT_MS).await?;
    if version == V1 {
        stage.ask(producer.add_partitions(&[0])).await?;
    }
    stage.ask(producer.produce(2, 0, &["a"])).await?;
    producer.await_completion(stage).await?;
    stage.ask(read_committed(2, 0)).await?;
    stage.ask(producer.produce(2, 0, &["b"])).await?;
    stage.ask(producer.end_txn(true)).await?;
    let recover =
        producer.request("InitProducerId", 4).with("/transaction_timeout_ms", SHORT_TIMEOUT_MS);
    stage.ask(recover).await.map(drop)
}

scenarios! {
    async fn a_commit_reaches_three_leaders(stage) {
        write_to_three_leaders(stage, V2, true).await?;
    }

    async fn an_abort_reaches_three_leaders_under_version_1(stage) {
        write_to_three_leaders(stage, V1, false).await?;
    }

    async fn only_its_coordinator_serves_a_transaction(stage) {
        stage.create(&[&[1]], &[]).await?;
        let producer = Producer::transactional(stage, 2).await?;
        for request in [
            producer.init_producer_id(LONG_TIMEOUT_MS),
            producer.add_partitions(&[0]),
            producer.request("AddOffsetsToTxn", 3).with("/group_id", "$g"),
            producer.end_txn(false),
            producer.describe(),
            producer.commit_offset(3, &stage.id_on(1, "g"), 1),
        ] {
            stage.ask(request.sent_to(3)).await?;
        }
        for broker in [2, 3] {
            stage.ask(Request::new(broker, "ListTransactions", 1, json!({}))).await?;
        }
    }

    async fn a_follower_knows_the_stable_offset(stage) {
        stage.create(&[&[1, 2]], &[]).await?;
        let mut producer = Producer::transactional(stage, 3).await?;
        stage.ask(producer.produce(1, 0, &["a"])).await?;
        stage.read_up_to(2, 1).await?;
        stage.ask(read_committed(2, 0)).await?;
        producer.end(stage, false).await?;
        stage.read_up_to(2, 2).await?;
        stage.ask(read_committed(2, 0)).await?;
    }

    async fn a_transaction_outlives_its_coordinator(stage) {
        stage.create(&[&[1, 2]], &[]).await?;
        let mut producer = Producer::transactional(stage, 3).await?;
        stage.ask(producer.produce(1, 0, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        producer.coordinator = 1;
        stage.ask(producer.describe()).await?;
        stage.ask(producer.produce(1, 0, &["b"])).await?;
        producer.end(stage, true).await?;
        stage.ask(read_committed(1, 0)).await?;
        stage.ask(describe_producers(1)).await?;
    }

    async fn a_transaction_outlives_its_partitions_leader(stage) {
        stage.create(&[&[3, 2]], &[]).await?;
        let mut producer = Producer::start(stage, 1, V1, LONG_TIMEOUT_MS).await?;
        stage.ask(producer.add_partitions(&[0])).await?;
        stage.ask(producer.produce(3, 0, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(read_committed(2, 0)).await?;
        stage.ask(producer.produce(2, 0, &["b"])).await?;
        producer.end(stage, false).await?;
        stage.ask(read_committed(2, 0)).await?;
    }

    async fn a_new_coordinator_recognises_a_repeated_commit(stage) {
        stage.create(&[&[1]], &[]).await?;
        let mut producer = Producer::transactional(stage, 3).await?;
        stage.ask(producer.produce(1, 0, &["a"])).await?;
        let (commit, abort) = (producer.end_txn(true), producer.end_txn(false));
        producer.end(stage, true).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(commit.sent_to(1)).await?;
        stage.ask(abort.sent_to(1)).await?;
    }

    async fn a_successor_fences_a_producer_at_a_new_coordinator(stage) {
        stage.create(&[&[1, 2]], &[]).await?;
        let mut zombie = Producer::transactional(stage, 3).await?;
        stage.ask(zombie.produce(1, 0, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        zombie.coordinator = 1;
        stage.ask(zombie.init_producer_id(LONG_TIMEOUT_MS)).await?;
        zombie.await_completion(stage).await?;
        stage.ask(zombie.init_producer_id(LONG_TIMEOUT_MS)).await?;
        stage.ask(zombie.produce(1, 0, &["b"])).await?;
        stage.ask(zombie.end_txn(true)).await?;
        stage.ask(read_committed(1, 0)).await?;
    }

    async fn a_transaction_moves_back_with_its_coordinator(stage) {
        stage.create(&[&[1, 2]], &[]).await?;
        let mut producer = Producer::transactional(stage, 2).await?;
        stage.reach(SecondBack).await?;
        stage.ask(producer.produce(1, 0, &["a"])).await?;
        stage.reach(CoordinatorsBack).await?;
        stage.ask(producer.end_txn(true).sent_to(1)).await?;
        producer.end(stage, true).await?;
        stage.ask(read_committed(1, 0)).await?;
    }

    async fn the_transaction_log_needs_the_minimum_in_sync(stage) {
        stage.create(&[&[1], &[1]], &[]).await?;
        let mut producer = Producer::start(stage, 1, V1, LONG_TIMEOUT_MS).await?;
        stage.ask(producer.add_partitions(&[0])).await?;
        stage.reach(SecondStopped).await?;
        stage.ask(producer.produce(1, 0, &["a"])).await?;
        let newcomer = Producer::new(Some(stage.id_on(1, "y")), 1, V1);
        stage.ask(newcomer.init_producer_id(LONG_TIMEOUT_MS)).await?;
        for request in [producer.add_partitions(&[1]), producer.end_txn(true), producer.describe()] {
            stage.ask(request).await?;
        }
        stage.reach(ThirdBack).await?;
        producer.end(stage, true).await?;
        stage.ask(read_committed(1, 0)).await?;
    }

    async fn a_write_cannot_add_its_partition_below_the_minimum(stage) {
        stage.create(&[&[1]], &[]).await?;
        let mut producer = Producer::transactional(stage, 1).await?;
        let write = producer.produce(1, 0, &["a"]);
        stage.reach(SecondStopped).await?;
        stage.ask(write.clone()).await?;
        stage.ask(producer.commit_offset(1, &stage.id_on(1, "g"), 1)).await?;
        stage.reach(ThirdBack).await?;
        stage.ask(write).await?;
        producer.end(stage, true).await?;
    }

    async fn a_marker_waits_for_an_offline_partition(stage) {
        stage.create(&[&[3], &[1]], &[]).await?;
        let mut producer = Producer::transactional(stage, 1).await?;
        stage.ask(producer.produce(3, 0, &["a"])).await?;
        stage.ask(producer.produce(1, 1, &["b"])).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(producer.end_txn(true)).await?;
        wait_a_while().await;
        for request in [producer.describe(), producer.init_producer_id(LONG_TIMEOUT_MS), read_committed(1, 1)] {
            stage.ask(request).await?;
        }
        stage.reach(ThirdBack).await?;
        producer.await_completion(stage).await?;
        stage.ask(read_committed(3, 0)).await?;
    }

    async fn a_marker_waits_for_the_minimum_in_sync(stage) {
        stage.create(&[&[1, 2]], &[("min.insync.replicas", "2")]).await?;
        let mut producer = Producer::transactional(stage, 1).await?;
        stage.ask(producer.produce(1, 0, &["a"])).await?;
        stage.reach(ThirdBack).await?;
        stage.ask(producer.end_txn(true)).await?;
        wait_a_while().await;
        stage.ask(producer.describe()).await?;
        stage.ask(read_committed(1, 0)).await?;
        stage.configure(&[("min.insync.replicas", "1")]).await?;
        producer.await_completion(stage).await?;
        stage.ask(read_committed(1, 0)).await?;
    }

    async fn a_transaction_commits_though_an_unclean_election_lost_its_records(stage) {
        stage.create(&[&[2, 3]], UNCLEAN).await?;
        let mut producer = Producer::transactional(stage, 1).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(producer.produce(2, 0, &["a"])).await?;
        stage.reach(ThirdBack).await?;
        producer.end(stage, true).await?;
        stage.ask(read_committed(3, 0)).await?;
    }

    async fn an_unclean_election_that_loses_a_marker_leaves_a_transaction_hanging(stage) {
        stage.create(&[&[2, 3]], UNCLEAN).await?;
        let mut producer = Producer::transactional(stage, 1).await?;
        stage.ask(producer.produce(2, 0, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        producer.end(stage, true).await?;
        stage.reach(ThirdBack).await?;
        stage.ask(produce(3, &["b"])).await?;
        stage.ask(read_committed(3, 0)).await?;
        stage.ask(describe_producers(3)).await?;
    }

    async fn pending_offsets_outlive_the_groups_coordinator(stage) {
        stage.create(&[&[1]], &[]).await?;
        let group = stage.id_on(3, "g");
        let mut producer = Producer::transactional(stage, 2).await?;
        stage.ask(producer.commit_offset(3, &group, 7)).await?;
        stage.reach(ThirdStopped).await?;
        stage.ask(fetch_offset(1, &group)).await?;
        producer.end(stage, true).await?;
        stage.ask(fetch_offset(1, &group)).await?;
    }

    async fn a_transaction_times_out(stage) {
        let_a_transaction_time_out(stage, V2).await?;
    }

    async fn a_transaction_times_out_under_version_1(stage) {
        let_a_transaction_time_out(stage, V1).await?;
    }

    async fn a_transaction_that_times_out_drops_its_offsets(stage) {
        stage.create(&[&[1]], &[]).await?;
        let group = stage.id_on(3, "g");
        stage.ask(commit_offset(3, &group, 1)).await?;
        let producer = Producer::start(stage, 2, V2, SHORT_TIMEOUT_MS).await?;
        stage.ask(producer.commit_offset(3, &group, 7)).await?;
        producer.await_completion(stage).await?;
        stage.ask(fetch_offset(3, &group)).await?;
        stage.ask(producer.commit_offset(3, &group, 8)).await?;
    }
}
