//! Flume's Kafka source keeps a batch that a channel has refused, and tries it again. But the
//! interceptors have already changed the batch's events in place, and each retry runs them again.
//! An interceptor that cannot read its own output then fails for ever, and the source is stuck.
//!
//! The source began to keep its batch in order to fix a loss of events, FLUME-2495. The flawed
//! source is in the example `kafka_source_bug`.

use ktrial_pipeline::Error;

use crate::plant::{Parts, Plant};
use crate::testing::drain;

async fn a_retried_event_is_intercepted_once(parts: Parts) {
    let plant = Plant::new().await.unwrap();
    let mut source = plant.source(parts, true).await.unwrap();
    assert!(matches!(source.step().await, Err(Error::ChannelFull)));
    plant.sink(Parts::Ours).unwrap().step().await.unwrap();

    source.step().await.unwrap_or_else(|error| panic!("the retry failed: {error}"));

    let rows = r#"[{"language":"c","name":"ada"},{"language":"go","name":"ada"}]"#;
    assert_eq!(drain(&mut plant.clogged.outlet()).await, [rows]);
    assert_eq!(plant.committed_offset().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_retried_event_is_intercepted_once(Parts::Ours).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the retry failed: an interceptor failed: cannot expand [{")]
async fn flumes_fails() {
    a_retried_event_is_intercepted_once(Parts::Flume).await;
}
