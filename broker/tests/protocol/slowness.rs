//! Answers and metadata that take time.

use std::time::Duration;

use bytes::Buf;
use ktrial::{Builder, Cluster};
use ktrial_wire::messages::metadata_request::MetadataRequestTopic;
use ktrial_wire::messages::{ConsumerGroupHeartbeatRequest, MetadataRequest};
use ktrial_wire::protocol::Request;
use ktrial_wire::{ErrorCode, encode_request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

/// How many milliseconds of simulated time pass before the answer comes.
fn latency<R: Request>(builder: Builder, request: &R, version: i16) -> u128 {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let cluster = builder.simulate().unwrap();
        let mut stream = cluster.network().connect(&cluster.bootstrap_servers()).unwrap();
        let mut frame = encode_request(request, version, 0, None).unwrap();
        let sent = Instant::now();
        stream.write_all(&frame.copy_to_bytes(frame.remaining())).await.unwrap();
        stream.read_u32().await.unwrap();
        sent.elapsed().as_millis()
    })
}

#[test]
fn answers_come_at_once_unless_they_are_given_a_latency() {
    let write = produce_request("orders", 0, batch(&["a"]).to_bytes());
    assert_eq!(latency(shop(), &write, 11), 0);
    assert_eq!(latency(shop().set("ktrial.response.latency.ms", 20), &write, 11), 20);
}

#[test]
fn the_coordinator_lingers_when_a_member_of_a_consumer_group_joins_or_leaves() {
    let beat = |epoch| ConsumerGroupHeartbeatRequest::default().with_member_epoch(epoch);
    assert_eq!([0, 1, -1].map(|epoch| latency(shop(), &beat(epoch), 1)), [5, 0, 5]);
    assert_eq!(latency(shop().set("group.coordinator.append.linger.ms", 0), &beat(0), 1), 0);
}

/// Broker 1 hears of a change at once, broker 2 after an hour, and broker 3 after two.
fn slow_to_hear() -> Cluster {
    let builder = shop().brokers(3).set("ktrial.metadata.propagation.ms", "0,3600000,7200000");
    builder.start().unwrap()
}

/// The leader of a topic's first partition, as each broker has it.
fn leaders(cluster: &Cluster, topic: &str) -> [Result<i32, ErrorCode>; 3] {
    let wanted = MetadataRequestTopic::default().with_name(Some(text(topic)));
    let request = MetadataRequest::default().with_topics(Some(vec![wanted]));
    [1, 2, 3].map(|broker| {
        let topic = Connection::to_broker(cluster, broker).call(&request, 12).topics.remove(0);
        checked(topic.error_code).map(|()| topic.partitions[0].leader_id.0)
    })
}

/// How a write and a read of a topic's first partition fare at `broker`.
fn write_and_read(cluster: &Cluster, broker: i32, topic: &str) -> [Option<ErrorCode>; 2] {
    let mut connection = Connection::to_broker(cluster, broker);
    [connection.produce(topic, 0, &batch(&["a"])).err(), connection.fetch(topic, 0, 0).err()]
}

#[test]
fn a_broker_refuses_a_new_topic_until_it_has_heard_of_it() {
    const UNKNOWN: ErrorCode = ErrorCode::UnknownTopicOrPartition;
    let cluster = slow_to_hear();
    cluster.create_topic("new", 1).unwrap();
    cluster.move_leader("new", 0, 2).unwrap();
    let listed = |broker| {
        let everything = MetadataRequest::default().with_topics(None);
        Connection::to_broker(&cluster, broker).call(&everything, 12).topics.len()
    };

    assert_eq!(leaders(&cluster, "new"), [Ok(2), Err(UNKNOWN), Err(UNKNOWN)]);
    assert_eq!(write_and_read(&cluster, 2, "new"), [Some(UNKNOWN); 2]);
    assert_eq!([1, 2].map(listed), [5, 4]);

    cluster.advance_clock(HOUR);
    assert_eq!(leaders(&cluster, "new"), [Ok(2), Ok(2), Err(UNKNOWN)]);
    assert_eq!(write_and_read(&cluster, 2, "new"), [None; 2]);
}

#[test]
fn a_broker_names_the_old_leader_until_it_has_heard_of_the_new_one() {
    let cluster = slow_to_hear();
    assert_eq!(leaders(&cluster, "orders"), [Ok(1); 3]);

    cluster.move_leader("orders", 0, 2).unwrap();
    assert_eq!(leaders(&cluster, "orders"), [Ok(2), Ok(1), Ok(1)]);
    assert_eq!(write_and_read(&cluster, 2, "orders"), [Some(ErrorCode::NotLeaderOrFollower); 2]);

    cluster.advance_clock(HOUR);
    assert_eq!(write_and_read(&cluster, 2, "orders"), [None; 2]);
    cluster.move_leader("orders", 0, 3).unwrap();
    assert_eq!(leaders(&cluster, "orders"), [Ok(3), Ok(2), Ok(1)]);
    cluster.advance_clock(HOUR);
    assert_eq!(leaders(&cluster, "orders"), [Ok(3), Ok(3), Ok(2)]);
}
