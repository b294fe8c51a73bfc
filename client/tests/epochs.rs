//! What a consumer does when a leader's log is not the one that it has been reading.
#![cfg(test)]

use std::time::Duration;

use ktrial::{Api, Cluster, Rule, Topic};
use ktrial_client::{
    Client, Consumer, ConsumerBuilder, Error, OffsetReset, Position, TopicPartition,
};
use tokio::time::timeout;

/// In simulated time, which costs nothing.
const PATIENCE: Duration = Duration::from_secs(30);

fn orders() -> TopicPartition {
    TopicPartition::new("orders", 0)
}

fn write(cluster: &Cluster, values: &[&str]) {
    for value in values {
        cluster.write("orders", [(value, value)]).unwrap();
    }
}

/// Broker 1 has `a`, `b` and `c`. Broker 2 is stopped, and has only `a`.
fn with_a_stale_replica() -> Cluster {
    let topic = Topic::new("orders", 1).set("unclean.leader.election.enable", true);
    let builder = Cluster::builder().brokers(3).set("default.replication.factor", 2);
    let cluster = builder.set("transaction.state.log.min.isr", 1).topic_with(topic);
    let cluster = cluster.simulate().unwrap();
    write(&cluster, &["a"]);
    cluster.stop_broker(2).unwrap();
    write(&cluster, &["b", "c"]);
    cluster
}

/// The log then has `a`, `x`, `y` and `z`, so that no position in the old one is out of range.
fn elect_the_stale_replica(cluster: &Cluster) {
    cluster.stop_broker(1).unwrap();
    cluster.start_broker(2).unwrap();
    write(cluster, &["x", "y", "z"]);
}

fn consumer(cluster: &Cluster, reset: OffsetReset) -> ConsumerBuilder {
    Client::simulated(cluster.network()).consumer().group("billing").offset_reset(reset)
}

async fn from_the_start(cluster: &Cluster, reset: OffsetReset) -> Consumer {
    let mut consumer = consumer(cluster, reset).assign([orders()]).await.unwrap();
    consumer.seek(&orders(), Position::Offset(0)).unwrap();
    consumer
}

/// The values of the next `count` messages, joined.
async fn read(consumer: &mut Consumer, count: usize) -> String {
    let mut values = Vec::new();
    for _ in 0..count {
        let message = timeout(PATIENCE, consumer.recv()).await.unwrap().unwrap();
        values.extend_from_slice(message.value().unwrap());
    }
    String::from_utf8(values).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_consumer_goes_on_from_where_the_logs_part() {
    let cluster = with_a_stale_replica();
    let mut consumer = from_the_start(&cluster, OffsetReset::Latest).await;
    assert_eq!(read(&mut consumer, 3).await, "abc");

    elect_the_stale_replica(&cluster);

    assert_eq!(read(&mut consumer, 3).await, "xyz");
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_may_not_reset_is_told_of_a_truncation_until_it_seeks() {
    let cluster = with_a_stale_replica();
    let mut consumer = from_the_start(&cluster, OffsetReset::None).await;
    assert_eq!(read(&mut consumer, 3).await, "abc");

    elect_the_stale_replica(&cluster);

    for _ in 0..2 {
        let error = timeout(PATIENCE, consumer.recv()).await.unwrap().unwrap_err();
        assert!(matches!(error, Error::LogTruncated { offset: 3, diverged_at: 1, .. }), "{error}");
    }
    consumer.seek(&orders(), Position::Offset(1)).unwrap();
    assert_eq!(read(&mut consumer, 3).await, "xyz");
}

#[tokio::test(start_paused = true)]
async fn lost_records_that_were_fetched_and_not_delivered_are_dropped() {
    let cluster = with_a_stale_replica();
    let mut consumer = from_the_start(&cluster, OffsetReset::None).await;
    assert_eq!(read(&mut consumer, 1).await, "a");

    elect_the_stale_replica(&cluster);
    tokio::time::sleep(PATIENCE).await;

    assert_eq!(read(&mut consumer, 3).await, "xyz");
}

#[tokio::test(start_paused = true)]
async fn a_successor_notices_a_truncation_by_the_committed_epoch() {
    let cluster = with_a_stale_replica();
    let mut first = from_the_start(&cluster, OffsetReset::Latest).await;
    assert_eq!(read(&mut first, 3).await, "abc");
    first.commit().await.unwrap();
    drop(first);

    elect_the_stale_replica(&cluster);

    let mut second = consumer(&cluster, OffsetReset::Latest).assign([orders()]).await.unwrap();
    assert_eq!(read(&mut second, 3).await, "xyz");
}

#[tokio::test(start_paused = true)]
async fn a_clean_change_of_leader_disturbs_nothing() {
    let cluster = Cluster::builder().brokers(3).topic("orders", 1).simulate().unwrap();
    let mut consumer = from_the_start(&cluster, OffsetReset::None).await;
    for (leader, value) in [(2, "a"), (3, "b"), (1, "c")] {
        write(&cluster, &[value]);
        cluster.move_leader("orders", 0, leader).unwrap();
        assert_eq!(read(&mut consumer, 1).await, value);
    }
}

#[tokio::test(start_paused = true)]
async fn an_offset_is_not_reset_unless_the_leaders_log_lacks_it() {
    for reset in [OffsetReset::Earliest, OffsetReset::Latest, OffsetReset::None] {
        let cluster = Cluster::builder().topic("orders", 1).simulate().unwrap();
        write(&cluster, &["a", "b", "c"]);
        cluster.add_fault(Rule::error("OFFSET_OUT_OF_RANGE").api(Api::Fetch).times(3)).unwrap();
        let mut consumer = consumer(&cluster, reset).assign([orders()]).await.unwrap();
        consumer.seek(&orders(), Position::Offset(1)).unwrap();

        assert_eq!(read(&mut consumer, 2).await, "bc", "{reset:?}");
    }
}
