use std::time::{Duration, UNIX_EPOCH};

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use ktrial_client::{Acks, Compression, DeliveryError, Error, Isolation, NewTopic, Record};
use tokio::task::unconstrained;

use crate::stage::{Stage, numbers, soon, values};

const FOREVER: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn every_part_of_a_record_survives_every_codec() {
    use Compression::*;
    let stage = Stage::new(1).await;
    for codec in [None, Gzip, Snappy, Lz4, Zstd] {
        let producer = stage.client.producer().compression(codec).connect().await.unwrap();
        let full = stage.record("v".repeat(1000)).key("k").timestamp(1234);
        producer.send(full.header("h", "1").null_header("n").header("h", "2")).await.unwrap();
        producer.send(Record::to(&*stage.name)).await.unwrap();
        producer.close().await.unwrap();
    }

    let messages = stage.read_all(&stage.name, Isolation::ReadCommitted).await;
    assert_eq!(messages.len(), 10);
    for [full, bare] in messages.as_chunks().0 {
        assert_eq!(full.key().unwrap(), "k");
        assert_eq!(full.value().unwrap(), &"v".repeat(1000));
        assert_eq!(full.timestamp(), 1234);
        let headers = format!("{:?}", full.headers().collect::<Vec<_>>());
        assert_eq!(headers, r#"[("h", Some(b"1")), ("n", None), ("h", Some(b"2"))]"#);
        assert_eq!(full.header("h").unwrap(), "2");
        assert_eq!(
            (bare.key(), bare.value(), bare.headers().count()),
            (Option::None, Option::None, 0)
        );
    }
}

#[tokio::test]
async fn receipts_give_each_record_its_offset_however_little_memory_there_is() {
    let stage = Stage::new(1).await;
    let producer = stage.client.producer().batch_size(300).buffer_memory(2000);
    let producer = producer.connect().await.unwrap();
    let mut deliveries = Vec::new();
    for number in 0..500 {
        deliveries.push(producer.send(stage.record(number)).await.unwrap());
    }
    let receipts = try_join_all(deliveries).await.unwrap();
    assert!(receipts.iter().map(|receipt| receipt.offset).eq(0..500));
    assert_eq!(stage.committed_values().await, numbers(0..500));
}

#[tokio::test]
async fn keys_go_where_java_sends_them_unless_a_partition_is_chosen() {
    let stage = Stage::new(5).await;
    let producer = stage.client.producer().connect().await.unwrap();
    let place = async |record| producer.send(record).await.unwrap().await.unwrap().partition;
    // Java's murmur2 of "abc" is 479470107.
    assert_eq!(place(stage.record("").key("abc")).await, stage.partition(2));
    assert_eq!(place(stage.record("").key("abc").partition(4)).await, stage.partition(4));
    let error = producer.send(stage.record("").partition(5)).await.unwrap_err();
    assert!(error.to_string().ends_with("has no partition 5; its last is 4"), "{error}");
}

#[tokio::test]
async fn records_without_keys_spread_over_the_partitions() {
    let stage = Stage::new(3).await;
    let producer = stage.client.clone().seed(1).producer().batch_size(200).connect().await.unwrap();
    for number in 0..300 {
        producer.send(stage.record(number)).await.unwrap();
    }
    producer.close().await.unwrap();
    let ends = stage.admin.end_offsets(&stage.name, Isolation::ReadCommitted).await.unwrap();
    assert!(ends.values().all(|&end| end > 0), "{ends:?}");
}

#[tokio::test]
async fn a_lingering_batch_goes_out_on_flush_and_not_on_drop() {
    let stage = Stage::new(1).await;
    let patient = stage.client.producer().linger(FOREVER).delivery_timeout(2 * FOREVER);
    let producer = patient.connect().await.unwrap();
    producer.send(stage.record("flushed")).await.unwrap();
    soon(producer.flush()).await.unwrap();
    let abandoned = producer.send(stage.record("abandoned")).await.unwrap();
    drop(producer);
    assert_eq!(soon(abandoned).await, Err(DeliveryError::OutcomeUnknown(Error::Closed)));
    assert_eq!(stage.committed_values().await, ["flushed"]);
}

#[tokio::test]
async fn a_refused_record_fails_alone() {
    let stage = Stage::new(1).await;
    let small = format!("{}-small", stage.name);
    let topic = NewTopic::new(&*small, 1).set("max.message.bytes", "500");
    stage.admin.create_topic(topic).await.unwrap();
    let producer = stage.client.producer().batch_size(1).connect().await.unwrap();
    let send = async |value: String| producer.send(Record::to(&*small).value(value)).await;

    send("before".into()).await.unwrap().await.unwrap();
    let refused = send("x".repeat(1000)).await.unwrap();
    send("behind".into()).await.unwrap();
    send("further behind".into()).await.unwrap();
    let Err(DeliveryError::NotWritten(cause)) = refused.await else { panic!("it was accepted") };
    assert_eq!(cause.code().unwrap(), "MESSAGE_TOO_LARGE");
    assert!(matches!(send("x".repeat(2 << 20)).await, Err(Error::RecordTooLarge { .. })));
    assert_eq!(producer.flush().await.unwrap_err().cause(), &cause);
    send("after".into()).await.unwrap();
    producer.close().await.unwrap();

    let written = values(&stage.read_all(&small, Isolation::ReadCommitted).await);
    assert_eq!(written, ["before", "behind", "further behind", "after"]);
}

#[tokio::test]
async fn a_batch_that_is_too_large_is_split_until_only_a_record_is() {
    let stage = Stage::new(1).await;
    let small = format!("{}-small", stage.name);
    let topic = NewTopic::new(&*small, 1).set("max.message.bytes", "200");
    stage.admin.create_topic(topic).await.unwrap();
    let patient = stage.client.producer().linger(FOREVER).delivery_timeout(2 * FOREVER);
    let producer = patient.batch_size(1000).connect().await.unwrap();

    let mut deliveries = Vec::new();
    for number in 0..300 {
        let record = Record::to(&*small).value(number.to_string());
        deliveries.push(producer.send(record).await.unwrap());
        if number == 130 {
            producer.send(Record::to(&*small).value("x".repeat(300))).await.unwrap();
        }
    }
    let failure = soon(producer.flush()).await.unwrap_err();

    assert_eq!(failure.cause().code().unwrap(), "MESSAGE_TOO_LARGE");
    for (offset, delivery) in (0..).zip(deliveries) {
        let outcome = unconstrained(delivery).now_or_never().expect("flush waits for every part");
        assert_eq!(outcome.unwrap().offset, offset);
    }
    assert_eq!(values(&stage.read_all(&small, Isolation::ReadCommitted).await), numbers(0..300));
}

#[tokio::test]
async fn acknowledgement_by_the_leader_alone_needs_idempotence_off() {
    let stage = Stage::new(1).await;
    let hasty = stage.client.producer().acks(Acks::Leader);
    assert!(matches!(hasty.clone().connect().await, Err(Error::Usage(_))));
    let producer = hasty.idempotent(false).connect().await.unwrap();
    producer.send(stage.record("a")).await.unwrap().await.unwrap();
    assert_eq!(stage.committed_values().await, ["a"]);
}

#[tokio::test]
async fn timestamps_come_from_the_clock_that_was_given() {
    let stage = Stage::new(1).await;
    let client = stage.client.clone().clock(|| UNIX_EPOCH + Duration::from_secs(7));
    let producer = client.producer().connect().await.unwrap();
    producer.send(stage.record("a")).await.unwrap().await.unwrap();
    assert_eq!(stage.read_all(&stage.name, Isolation::ReadCommitted).await[0].timestamp(), 7000);
}
