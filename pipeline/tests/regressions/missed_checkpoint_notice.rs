//! A sink is not always told when a checkpoint is complete. If it commits only the transaction of
//! the checkpoint that it hears of, an earlier one stays open and hides all that follows it.
//!
//! Flink gets this right, by committing the earlier ones too. The flaw is made up.

use ktrial_pipeline::TwoPhaseSink;

use crate::support::flink_sink::{HookedSink, Hooks, Sink};
use crate::testing::{Kafka, TOPIC};

struct CommitsOnlyThatOne;

impl Hooks for CommitsOnlyThatOne {
    fn is_due(pending: u64, complete: u64) -> bool {
        pending == complete
    }
}

async fn a_notice_covers_the_earlier_checkpoints<S: Sink>() {
    let kafka = Kafka::new(1);
    let mut sink = S::restore(&kafka.client, &[]).await.unwrap();
    for value in ["a", "b", "c"] {
        sink.checkpoint(value).await.unwrap();
    }

    sink.notify_complete(2).await.unwrap();

    let visible = kafka.committed(TOPIC);
    assert!(visible == ["a", "b"], "after checkpoint 2 readers see {visible:?}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_notice_covers_the_earlier_checkpoints::<TwoPhaseSink>().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "after checkpoint 2 readers see []")]
async fn flawed_fails() {
    a_notice_covers_the_earlier_checkpoints::<HookedSink<CommitsOnlyThatOne>>().await;
}
