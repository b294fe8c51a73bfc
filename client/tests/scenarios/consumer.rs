use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use ktrial_client::{Error, OffsetReset, Position};

use crate::stage::{Stage, numbers, soon, take, value, values};

#[tokio::test]
async fn a_missing_or_impossible_offset_is_reset_as_asked() {
    let stage = Stage::new(1).await;
    stage.write(0, ["old"]).await;
    let partition = stage.partition(0);
    let reader = async |reset| {
        stage.member().offset_reset(reset).assign([stage.partition(0)]).await.unwrap()
    };

    assert_eq!(reader(OffsetReset::Earliest).await.position(&partition).await, Ok(0));
    assert_eq!(reader(OffsetReset::Latest).await.position(&partition).await, Ok(1));
    let mut strict = reader(OffsetReset::None).await;
    assert_eq!(soon(strict.poll()).await, Err(Error::NoOffset(partition.clone())));

    strict.seek(&partition, Position::Offset(9)).unwrap();
    assert!(matches!(soon(strict.poll()).await, Err(Error::OffsetOutOfRange { offset: 9, .. })));
    strict.seek(&partition, Position::Earliest).unwrap();
    assert_eq!(take(&mut strict, 1).await, ["old"]);

    let mut lenient = reader(OffsetReset::Earliest).await;
    lenient.seek(&partition, Position::Offset(9)).unwrap();
    assert_eq!(take(&mut lenient, 1).await, ["old"]);
}

#[tokio::test]
async fn seeking_discards_what_was_fetched() {
    let stage = Stage::new(1).await;
    let producer = stage.client.producer().connect().await.unwrap();
    for number in 0..10 {
        producer.send(stage.record(number).timestamp(1000 + number)).await.unwrap();
    }
    producer.close().await.unwrap();
    let partition = stage.partition(0);
    let mut reader = stage.member().assign([partition.clone()]).await.unwrap();
    take(&mut reader, 2).await;
    reader.commit().await.unwrap();

    let places =
        [(Position::Offset(7), "7"), (Position::Timestamp(1004), "4"), (Position::Committed, "2")];
    for (position, expected) in places {
        reader.seek(&partition, position).unwrap();
        assert_eq!(take(&mut reader, 1).await, [expected]);
    }
    reader.seek(&partition, Position::Timestamp(5000)).unwrap();
    assert_eq!(reader.position(&partition).await, Ok(10));
    assert!(matches!(reader.seek(&stage.partition(1), Position::Latest), Err(Error::Usage(_))));
}

#[tokio::test]
async fn a_paused_partition_waits_while_the_others_go_on() {
    let stage = Stage::new(2).await;
    stage.write(0, ["first", "held"]).await;
    let mut reader = stage.reader().assign([stage.partition(0), stage.partition(1)]).await.unwrap();
    assert_eq!(take(&mut reader, 1).await, ["first"]);
    reader.pause(&stage.partition(0)).unwrap();
    stage.write(1, ["other"]).await;
    assert_eq!(values(&soon(reader.poll()).await.unwrap()), ["other"]);
    reader.resume(&stage.partition(0)).unwrap();
    assert_eq!(take(&mut reader, 1).await, ["held"]);
}

#[tokio::test]
async fn dropping_polls_and_streams_loses_nothing() {
    let stage = Stage::new(1).await;
    stage.write(0, 0..100).await;
    let mut reader = stage.member().max_poll_records(7).subscribe([&*stage.name]).await.unwrap();
    let mut seen = Vec::new();
    soon(async {
        while seen.len() < 100 {
            let polled = reader.poll().now_or_never().transpose().unwrap().unwrap_or_default();
            assert!(polled.len() <= 7);
            seen.extend(values(&polled));
            seen.extend(
                reader.stream().next().now_or_never().map(|it| value(&it.unwrap().unwrap())),
            );
            tokio::task::yield_now().await;
        }
    })
    .await;
    assert_eq!(seen, numbers(0..100));
}

#[tokio::test]
async fn a_batch_larger_than_a_fetch_still_arrives() {
    let stage = Stage::new(2).await;
    stage.write(0, ["x".repeat(5000)]).await;
    stage.write(1, ["y".repeat(5000)]).await;
    let reader = stage.reader().partition_fetch_bytes(100);
    let mut reader = reader.assign([stage.partition(0), stage.partition(1)]).await.unwrap();
    assert_eq!(take(&mut reader, 2).await.concat().len(), 10_000);
}

#[tokio::test]
async fn a_commit_covers_what_was_delivered_and_not_what_was_fetched() {
    let stage = Stage::new(1).await;
    stage.write(0, 0..10).await;
    let mut first = stage.member().subscribe([&*stage.name]).await.unwrap();
    take(&mut first, 3).await;
    first.commit().await.unwrap();
    take(&mut first, 3).await;
    first.close().await.unwrap();

    let mut second = stage.member().subscribe([&*stage.name]).await.unwrap();
    assert_eq!(take(&mut second, 1).await, ["3"]);
    second.commit_offsets(&[(stage.partition(0), 8)].into()).await.unwrap();
    assert_eq!(stage.committed_offset(0).await, 8);
}

#[tokio::test]
async fn automatic_commits_are_made_while_polling_and_on_close() {
    let stage = Stage::new(1).await;
    stage.write(0, 0..4).await;
    let automatic = stage.member().auto_commit(Duration::from_millis(10));
    let mut consumer = automatic.subscribe([&*stage.name]).await.unwrap();
    take(&mut consumer, 4).await;
    tokio::select! {
        polled = consumer.poll() => panic!("nothing is left, yet {polled:?}"),
        () = soon(async { while stage.committed_offset(0).await < 4 {} }) => {}
    }

    stage.write(0, 4..8).await;
    take(&mut consumer, 1).await;
    consumer.close().await.unwrap();
    assert_eq!(stage.committed_offset(0).await, 5);
}

#[tokio::test]
async fn whatever_needs_a_group_says_so() {
    let stage = Stage::new(1).await;
    let reader = stage.reader().assign([stage.partition(0)]).await.unwrap();
    let errors = [
        reader.commit().await.unwrap_err(),
        reader.group_metadata().unwrap_err(),
        stage.reader().subscribe([&*stage.name]).await.unwrap_err(),
        stage.reader().auto_commit(Duration::ZERO).assign([]).await.unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.to_string().contains("needs a consumer group")));
}
