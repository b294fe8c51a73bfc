//! The in-sync set, the high watermark, and what producers and consumers see of them.

use ktrial::Error;
use ktrial_wire::messages::{MetadataRequest, ProduceRequest};

use super::*;

fn patient_write(value: &str) -> ProduceRequest {
    let request = produce_request("orders", 0, batch(&[value]).to_bytes());
    request.with_timeout_ms(2 * HOUR.as_millis() as i32)
}

fn values_from(cluster: &Cluster, broker: i32, offset: i64) -> Result<Vec<String>, ErrorCode> {
    let data = Connection::to_broker(cluster, broker).fetch("orders", 0, offset)?;
    Ok(batches(&data).iter().flat_map(values).collect())
}

#[test]
fn a_record_is_read_and_acknowledged_only_once_every_replica_in_sync_has_it() {
    let cluster = start(three_brokers());
    cluster.hold_follower(3, "orders").unwrap();
    let mut producer = Connection::open(&cluster);

    assert_eq!(write_to_leader(&cluster, "a"), Ok(0));
    send_waiting(&cluster, &mut producer, &patient_write("b"), 11);
    assert_eq!(values_from(&cluster, 1, 0), Ok(vec![]));
    assert!(cluster.state().to_string().contains("the rest has not reached broker 3"));

    cluster.release_follower(3, "orders").unwrap();
    assert_eq!(produced(&producer.receive::<ProduceRequest>(11)), Ok(1));
    assert_eq!(values_from(&cluster, 1, 0).unwrap(), ["a", "b"]);
}

#[test]
fn a_waiting_fetch_is_answered_when_the_high_watermark_moves() {
    let cluster = start(three_brokers());
    cluster.hold_follower(3, "orders").unwrap();
    write_to_leader(&cluster, "a").unwrap();
    let arrival = cluster.add_fault(Rule::hold()).unwrap();
    let mut consumer = Connection::open(&cluster);
    consumer.send(&fetch_request("orders", 0, 0).with_max_wait_ms(i32::MAX), FETCH_VERSION);
    cluster.wait(arrival.hit()).unwrap();
    arrival.release().unwrap();

    cluster.release_follower(3, "orders").unwrap();

    let response = consumer.receive::<ktrial_wire::messages::FetchRequest>(FETCH_VERSION);
    assert_eq!(batches(&fetched(response).unwrap()).len(), 1);
}

#[test]
fn a_write_that_times_out_stays_in_the_log_and_its_retry_waits_too() {
    let cluster = start(three_brokers());
    cluster.hold_follower(3, "orders").unwrap();
    let mut producer = Connection::open(&cluster);
    let request = produce_request("orders", 0, idempotent_batch((7, 0), 0, &["a"]).to_bytes());

    let impatient = request.clone().with_timeout_ms(1);
    assert_eq!(produced(&producer.call(&impatient, 11)), Err(ErrorCode::RequestTimedOut));
    send_waiting(&cluster, &mut producer, &request.with_timeout_ms(i32::MAX), 11);
    cluster.release_follower(3, "orders").unwrap();

    assert_eq!(produced(&producer.receive::<ProduceRequest>(11)), Ok(0));
    assert_eq!(committed(&cluster, "orders"), ["a"]);
    findings(&cluster, []);
}

#[test]
fn a_follower_leaves_the_in_sync_set_once_it_has_been_behind_for_too_long() {
    let cluster = start(three_brokers());
    cluster.hold_follower(3, "orders").unwrap();
    cluster.advance_clock(2 * HOUR);
    assert_eq!(in_sync(&cluster), [1, 2, 3], "it has missed nothing");
    let mut producer = Connection::open(&cluster);
    send_waiting(&cluster, &mut producer, &patient_write("a"), 11);

    cluster.advance_clock(HOUR);

    assert_eq!(produced(&producer.receive::<ProduceRequest>(11)), Ok(0));
    let metadata = producer.call(&MetadataRequest::default().with_topics(None), 12);
    let topic = metadata.topics.iter().find(|topic| topic.name == Some(text("orders"))).unwrap();
    assert_eq!(topic.partitions[0].isr_nodes, [1, 2]);
    cluster.release_follower(3, "orders").unwrap();
    assert_eq!(in_sync(&cluster), [1, 2, 3]);
}

#[test]
fn with_too_few_replicas_in_sync_the_high_watermark_stays() {
    let cluster = start(three_brokers().set("min.insync.replicas", 2));
    cluster.stop_broker(2).unwrap();
    cluster.stop_broker(3).unwrap();

    assert_eq!(write_to_leader(&cluster, "a"), Ok(0));
    let refused = Connection::open(&cluster).produce("orders", 0, &batch(&["b"]));
    assert_eq!(refused, Err(ErrorCode::NotEnoughReplicas));
    assert_eq!(values_from(&cluster, 1, 0), Ok(vec![]));

    cluster.start_broker(2).unwrap();
    assert_eq!(values_from(&cluster, 1, 0).unwrap(), ["a"]);
}

#[test]
fn retention_spares_what_is_not_committed() {
    let cluster = start(three_brokers().set("log.retention.bytes", 0));
    write_to_leader(&cluster, "a").unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    write_to_leader(&cluster, "b").unwrap();

    cluster.clean_topic("orders").unwrap();

    assert_eq!(orders(&cluster).start_offset, 1);
}

#[test]
fn a_follower_serves_what_it_has_from_fetch_version_11() {
    let cluster = start(three_brokers());
    write_to_leader(&cluster, "a").unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    write_to_leader(&cluster, "b").unwrap();
    cluster.advance_clock(HOUR);

    assert_eq!(values_from(&cluster, 2, 0).unwrap(), ["a", "b"]);
    assert_eq!(values_from(&cluster, 3, 0).unwrap(), ["a"]);
    assert_eq!(values_from(&cluster, 3, 2), Err(ErrorCode::OffsetOutOfRange));
    let old = Connection::to_broker(&cluster, 2).call(&fetch_request("orders", 0, 0), 10);
    assert_eq!(fetched(old).err(), Some(ErrorCode::NotLeaderOrFollower));
}

#[test]
fn a_leader_sends_a_consumer_to_the_follower_in_its_rack() {
    let selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let builder = three_brokers().set("ktrial.broker.racks", "a,b,c");
    let cluster = start(builder.set("replica.selector.class", selector));
    write_to_leader(&cluster, "a").unwrap();
    let fetch = |broker, rack| {
        let request = fetch_request("orders", 0, 0).with_rack_id(text(rack));
        let response = Connection::to_broker(&cluster, broker).call(&request, FETCH_VERSION);
        let data = fetched(response).unwrap();
        (data.preferred_read_replica.0, batches(&data).len())
    };

    assert_eq!(
        [fetch(1, "c"), fetch(3, "c"), fetch(1, "a"), fetch(1, "")],
        [(3, 0), (-1, 1), (-1, 1), (-1, 1)]
    );
    cluster.stop_broker(3).unwrap();
    assert_eq!(fetch(1, "c"), (-1, 1));
    let brokers = Connection::open(&cluster).call(&MetadataRequest::default(), 12).brokers;
    assert_eq!(brokers[1].rack.as_deref(), Some("b"));
}

#[test]
fn operations_that_would_do_nothing_are_refused() {
    let cluster = start(three_brokers());
    let lone_partition = Operation::HoldFollower { broker: 2, topic: None, partition: Some(0) };

    assert!(matches!(cluster.hold_follower(1, "orders"), Err(Error::Refused { .. })));
    assert!(matches!(cluster.release_follower(2, "orders"), Err(Error::Refused { .. })));
    assert!(matches!(cluster.hold_follower(4, "orders"), Err(Error::NotFound { .. })));
    assert!(cluster.perform(lone_partition).unwrap_err().to_string().contains("needs a topic"));
    assert!(matches!(crate::support::cluster().lose_tail("orders", 0), Err(Error::Refused { .. })));
}
