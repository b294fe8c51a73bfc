//! Retention and compaction.
//!
//! A script writes first and turns cleaning on afterwards, so that Kafka's scans see one log
//! whenever they come.

use anyhow::Result;
use serde_json::{Value, json};

use super::acts::Act::*;
use super::scenarios;
use super::stage::{Request, Stage, items, number};
use super::steps::*;
use super::transactions::Producer;

const HOURLY_SEGMENTS: &[(&str, &str)] = &[("segment.ms", "3600000")];
const SMALL_SEGMENTS: &[(&str, &str)] = &[("segment.bytes", "1048576")];
const COMPACT: &[(&str, &str)] =
    &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0.01")];

/// A write whose timestamp, in the distant past, starts the nth of the hourly segments.
fn in_segment(segment: i64, leader: usize, values: &[&str]) -> Request {
    produce(leader, values).with(&format!("{BATCH}/time"), segment * 2 * 3_600_000)
}

/// A write that takes more than half of a small segment.
fn large(leader: usize) -> Request {
    produce(leader, &[&format!("large={}", "x".repeat(300))])
        .with(&format!("{BATCH}/flaw"), "large")
}

/// The batches of a log. Kafka's fetch stops at the end of a segment, so this may take several.
async fn batches(stage: &Stage<'_>, broker: usize) -> Result<Vec<Value>> {
    let (mut batches, mut offset) = (Vec::new(), 0);
    loop {
        let answer = stage.wait_until(fetch(broker, offset), succeeds).await?;
        let served = items(&fetched(&answer)["records"]);
        let last =
            served.last().and_then(|batch| batch["offsets"].as_str()?.split(['=', ' ']).nth(1));
        let Some(last) = last else { return Ok(batches) };
        offset = last.parse::<i64>()? + 1;
        batches.extend_from_slice(served);
    }
}

/// Records the log once `change` has made the cleaner go over it.
async fn compacted_by(
    stage: &mut Stage<'_>,
    broker: usize,
    change: impl AsyncFnOnce(&mut Stage<'_>) -> Result<()>,
) -> Result<()> {
    let first_batch = |answer: &Value| fetched(answer)["records"][0].clone();
    let before = first_batch(&stage.wait_until(fetch(broker, 0), succeeds).await?);
    change(stage).await?;
    stage.wait_until(fetch(broker, 0), |answer| first_batch(answer) != before).await?;
    record_log(stage, broker).await
}

async fn record_log(stage: &mut Stage<'_>, broker: usize) -> Result<()> {
    wait_a_while().await;
    let log = json!({"records": batches(stage, broker).await?});
    stage.record(format!("{broker} the whole log"), log).map(drop)
}

async fn await_start(stage: &mut Stage<'_>, leader: usize, offset: i64) -> Result<()> {
    let starts_there = |answer: &Value| number(&first_partition(answer)["offset"]) >= offset;
    stage.wait_until(list_offsets(leader, EARLIEST), starts_there).await?;
    wait_a_while().await;
    stage.ask(list_offsets(leader, EARLIEST)).await.map(drop)
}

scenarios! {
    async fn retention_empties_a_log_of_old_records(stage) {
        stage.create(&[&[3, 1]], HOURLY_SEGMENTS).await?;
        for segment in 0..2 {
            stage.ask(in_segment(segment, 3, &["a", "b"])).await?;
        }
        stage.configure(&[("retention.ms", "3600000")]).await?;
        await_start(stage, 3, 4).await?;
        stage.ask(fetch(3, 0)).await?;
        stage.reach(ThirdStopped).await?;
        for request in [fetch(1, 3), fetch(1, 4), end_of_epoch(1, 0), list_offsets(1, EARLIEST)] {
            stage.ask(request).await?;
        }
    }

    async fn retention_spares_a_segment_with_a_new_record(stage) {
        stage.create(&[&[2, 3]], HOURLY_SEGMENTS).await?;
        stage.ask(in_segment(0, 2, &["a", "b"])).await?;
        stage.configure(&[("message.timestamp.type", "LogAppendTime")]).await?;
        stage.ask(produce(2, &["c"])).await?;
        stage.configure(&[("retention.ms", "3600000")]).await?;
        await_start(stage, 2, 2).await?;
        stage.ask(fetch(2, 2)).await?;
    }

    async fn retention_by_size_keeps_at_least_that_much(stage) {
        stage.create(&[&[1, 2, 3]], SMALL_SEGMENTS).await?;
        for _ in 0..4 {
            stage.ask(large(1)).await?;
        }
        stage.configure(&[("retention.bytes", "700000")]).await?;
        await_start(stage, 1, 1).await?;
    }

    async fn retention_stops_at_the_high_watermark(stage) {
        stage.create(&[&[1, 3]], &[("segment.ms", "3600000"), ("min.insync.replicas", "2")]).await?;
        stage.ask(in_segment(0, 1, &["a"])).await?;
        stage.reach(ThirdStopped).await?;
        for segment in 1..3 {
            stage.ask(in_segment(segment, 1, &["b"]).with("/acks", 1)).await?;
        }
        stage.configure(&[("retention.ms", "3600000")]).await?;
        await_start(stage, 1, 1).await?;
        stage.reach(ThirdBack).await?;
        await_start(stage, 1, 3).await?;
    }

    async fn a_producer_is_remembered_after_retention(stage) {
        stage.create(&[&[2, 1]], &[]).await?;
        let mut producer = Producer::idempotent(stage).await?;
        let first = producer.produce(2, 0, &["a"]);
        stage.ask(first.clone()).await?;
        stage.configure(&[("retention.ms", "3600000")]).await?;
        await_start(stage, 2, 1).await?;
        stage.ask(describe_producers(2)).await?;
        stage.ask(first).await?;
    }

    async fn compaction_keeps_each_keys_last_record_on_every_replica(stage) {
        stage.create(&[&[3, 2]], HOURLY_SEGMENTS).await?;
        stage.ask(in_segment(0, 3, &["a=1", "b=1", "c=1"])).await?;
        stage.ask(in_segment(0, 3, &["a=2"])).await?;
        stage.ask(in_segment(1, 3, &["a=3", "c=2"])).await?;
        stage.ask(in_segment(2, 3, &["b=2"])).await?;
        compacted_by(stage, 3, async |stage| stage.configure(COMPACT).await).await?;
        stage.reach(ThirdStopped).await?;
        record_log(stage, 2).await?;
    }

    async fn a_tombstone_stays_until_there_is_more_to_compact(stage) {
        stage.create(&[&[1, 2]], &[("segment.ms", "3600000"), ("delete.retention.ms", "0")]).await?;
        stage.ask(in_segment(0, 1, &["a=1"])).await?;
        stage.ask(in_segment(0, 1, &["a=null", "b=1"])).await?;
        stage.ask(in_segment(1, 1, &["c=1"])).await?;
        compacted_by(stage, 1, async |stage| stage.configure(COMPACT).await).await?;
        record_log(stage, 1).await?;
        compacted_by(stage, 1, async |stage| stage.ask(in_segment(2, 1, &["d=1"])).await.map(drop)).await?;
    }

    async fn compaction_drops_aborted_records_and_stops_at_an_open_transaction(stage) {
        stage.create(&[&[2, 3]], SMALL_SEGMENTS).await?;
        let mut producer = Producer::transactional(stage, 1).await?;
        for (value, commit) in [("a=1", true), ("a=2", true), ("a=3", false)] {
            stage.ask(producer.produce(2, 0, &[value])).await?;
            producer.end(stage, commit).await?;
        }
        for _ in 0..2 {
            stage.ask(large(2)).await?;
        }
        stage.ask(producer.produce(2, 0, &["a=4"])).await?;
        stage.ask(large(2)).await?;
        compacted_by(stage, 2, async |stage| stage.configure(COMPACT).await).await?;
    }
}
