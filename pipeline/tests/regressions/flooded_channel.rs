//! Flume's Kafka source retries a refused batch on all of its channels, including those that have
//! accepted it. So while one channel is full, a healthy one gets another copy at every retry.
//!
//! This too comes from keeping the batch, which fixed FLUME-2495. The flawed source is in the
//! example `kafka_source_bug`.

use ktrial_pipeline::Error;

use crate::plant::{Parts, Plant};

async fn each_channel_gets_one_copy(parts: Parts) {
    let plant = Plant::new().await.unwrap();
    let mut source = plant.source(parts, false).await.unwrap();
    for _ in 0..3 {
        assert!(matches!(source.step().await, Err(Error::ChannelFull)));
        assert_eq!(plant.committed_offset().unwrap(), 0);
    }

    plant.sink(Parts::Ours).unwrap().step().await.unwrap();
    source.step().await.unwrap();

    let (healthy, clogged) = (plant.healthy.len(), plant.clogged.len());
    assert!((healthy, clogged) == (1, 1), "the channels got {healthy} and {clogged} copies");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    each_channel_gets_one_copy(Parts::Ours).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the channels got 4 and 1 copies")]
async fn flumes_fails() {
    each_channel_gets_one_copy(Parts::Flume).await;
}
