//! Requests about a scenario's topic, and steps that many scripts take. Unless a script says
//! otherwise, they are for the topic's first partition.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::stage::{Request, Stage, items, number};
use crate::transcript::error_codes;

pub(super) const TOPIC: &str = "$t";
/// The symbol of the first topic id that a scenario sees.
pub(super) const TOPIC_ID: &str = "t1";
pub(super) const EARLIEST: i64 = -2;
pub(super) const LATEST: i64 = -1;
/// Where a Fetch or ListOffsets has its partition, and a Produce its batch.
pub(super) const PARTITION: &str = "/topics/0/partitions/0";
pub(super) const BATCH: &str = "/topic_data/0/partition_data/0/records/0";
const TOPIC_RESOURCE: i8 = 2;
/// Long enough for Kafka to have done something in the background, if it is going to.
const A_WHILE: Duration = Duration::from_secs(5);

type Settings<'a> = &'a [(&'a str, &'a str)];

pub(super) async fn wait_a_while() {
    sleep(A_WHILE).await;
}

pub(super) fn succeeds(answer: &Value) -> bool {
    error_codes(answer).is_empty()
}

pub(super) fn create_topic(placement: &[&[usize]], settings: Settings<'_>) -> Request {
    let assignments = (0..).zip(placement);
    let assignments =
        assignments.map(|(index, ids)| json!({"partition_index": index, "broker_ids": ids}));
    let topic = json!({
        "name": TOPIC, "num_partitions": -1, "replication_factor": -1,
        "assignments": Vec::from_iter(assignments), "configs": configs(settings),
    });
    Request::new(1, "CreateTopics", 4, json!({"topics": [topic]}))
}

fn configs(settings: Settings<'_>) -> Value {
    settings.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

pub(super) fn describe_configs(broker: usize) -> Request {
    let topic = json!({"resource_type": TOPIC_RESOURCE, "resource_name": TOPIC, "configuration_keys": null});
    Request::new(broker, "DescribeConfigs", 4, json!({"resources": [topic]}))
}

pub(super) fn metadata(broker: usize) -> Request {
    Request::new(broker, "Metadata", 12, json!({"topics": [{"name": TOPIC}]}))
}

/// The first partition in the answer to a Metadata, a ListOffsets or an OffsetForLeaderEpoch.
pub(super) fn first_partition(answer: &Value) -> &Value {
    &answer["topics"][0]["partitions"][0]
}

/// A Produce with `acks=all`.
pub(super) fn produce(broker: usize, values: &[&str]) -> Request {
    let topics = json!([{"name": TOPIC, "partition_data": [{"records": [{"values": values}]}]}]);
    Request::new(
        broker,
        "Produce",
        11,
        json!({"acks": -1, "timeout_ms": 60_000, "topic_data": topics}),
    )
}

pub(super) fn fetch(broker: usize, offset: i64) -> Request {
    let partitions = json!([{"fetch_offset": offset, "partition_max_bytes": 1 << 22}]);
    Request::new(
        broker,
        "Fetch",
        12,
        json!({"topics": [{"topic": TOPIC, "partitions": partitions}]}),
    )
}

/// The first partition in the answer to a Fetch.
pub(super) fn fetched(answer: &Value) -> &Value {
    &answer["responses"][0]["partitions"][0]
}

pub(super) fn list_offsets(broker: usize, timestamp: i64) -> Request {
    let topics = json!([{"name": TOPIC, "partitions": [{"timestamp": timestamp}]}]);
    Request::new(broker, "ListOffsets", 7, json!({"replica_id": -1, "topics": topics}))
}

pub(super) fn end_of_epoch(broker: usize, epoch: i32) -> Request {
    let topics = json!([{"topic": TOPIC, "partitions": [{"leader_epoch": epoch}]}]);
    Request::new(broker, "OffsetForLeaderEpoch", 4, json!({"replica_id": -1, "topics": topics}))
}

pub(super) fn delete_records(broker: usize, offset: i64) -> Request {
    let topics = json!([{"name": TOPIC, "partitions": [{"offset": offset}]}]);
    Request::new(broker, "DeleteRecords", 2, json!({"topics": topics, "timeout_ms": 60_000}))
}

pub(super) fn describe_producers(broker: usize) -> Request {
    let topics = json!([{"name": TOPIC, "partition_indexes": [0]}]);
    Request::new(broker, "DescribeProducers", 0, json!({"topics": topics}))
}

/// An OffsetCommit from outside the group.
pub(super) fn commit_offset(broker: usize, group: &str, offset: i64) -> Request {
    let topics = json!([{"name": TOPIC, "partitions": [{"committed_offset": offset}]}]);
    Request::new(broker, "OffsetCommit", 9, json!({"group_id": group, "topics": topics}))
}

pub(super) fn fetch_offset(broker: usize, group: &str) -> Request {
    let topics = json!([{"name": TOPIC, "partition_indexes": [0]}]);
    let fields = json!({"group_id": group, "topics": topics, "require_stable": true});
    Request::new(broker, "OffsetFetch", 7, fields)
}

pub(super) fn find_coordinator(broker: usize, id: &str) -> Request {
    Request::new(broker, "FindCoordinator", 3, json!({"key": id}))
}

impl Stage<'_> {
    /// Creates the topic with these replicas for its partitions, and waits until it can be used.
    pub(super) async fn create(
        &mut self,
        placement: &[&[usize]],
        settings: Settings<'_>,
    ) -> Result<()> {
        self.ask(create_topic(placement, settings)).await?;
        for &broker in self.running() {
            self.wait_until(metadata(broker), succeeds).await?;
        }
        for (index, replicas) in placement.iter().enumerate() {
            if let Some(&leader) = replicas.iter().find(|id| self.running().contains(id)) {
                let end = list_offsets(leader, LATEST)
                    .with("/topics/0/partitions/0/partition_index", index);
                self.wait_until(end, succeeds).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn configure(&mut self, settings: Settings<'_>) -> Result<()> {
        let topic = json!({"resource_type": TOPIC_RESOURCE, "resource_name": TOPIC, "configs": configs(settings)});
        self.ask(Request::new(1, "IncrementalAlterConfigs", 1, json!({"resources": [topic]})))
            .await?;
        let is_shown = |answer: &Value| {
            let shown = items(&answer["results"][0]["configs"]);
            settings.iter().all(|&(name, value)| {
                shown.iter().any(|it| it["name"] == name && it["value"] == value)
            })
        };
        for &broker in self.running() {
            self.wait_until(describe_configs(broker), is_shown).await?;
        }
        // A broker shows a change before it has acted on it.
        wait_a_while().await;
        Ok(())
    }

    /// Records the metadata once every running broker has `leader` lead, with so many in sync.
    pub(super) async fn await_leader(&mut self, leader: usize, in_sync: usize) -> Result<()> {
        let leads = |answer: &Value| {
            let partition = first_partition(answer);
            partition["leader_id"] == leader && items(&partition["isr_nodes"]).len() == in_sync
        };
        for &broker in self.running() {
            self.wait_until(metadata(broker), leads).await?;
        }
        self.wait_until(list_offsets(leader, LATEST), succeeds).await?;
        self.ask(metadata(1)).await.map(drop)
    }

    /// Records the whole log once its high watermark is at `end`.
    pub(super) async fn read_up_to(&mut self, broker: usize, end: i64) -> Result<()> {
        let has_reached = |answer: &Value| number(&fetched(answer)["high_watermark"]) == end;
        self.ask_until(fetch(broker, 0), has_reached).await.map(drop)
    }
}
