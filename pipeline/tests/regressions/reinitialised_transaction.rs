//! A job can crash after it has saved a checkpoint and before it has committed that checkpoint's
//! transaction. It is tempting to reconnect a producer with the same transactional id to finish the
//! work. But that aborts the open transaction, and the job will not read its input again.
//!
//! Flink gets this right, by committing with the saved producer id and epoch. The flaw is made up.

use ktrial_client::{Client, PreparedTransaction};
use ktrial_pipeline::{Result, TwoPhaseSink};

use crate::support::flink_sink::{HookedSink, Hooks, Sink};
use crate::testing::{Kafka, TOPIC};

struct Reconnects;

impl Hooks for Reconnects {
    async fn recover(client: &Client, pending: &PreparedTransaction) -> Result<()> {
        let mut producer =
            client.producer().connect_transactional(pending.transactional_id()).await?;
        Ok(producer.begin().await?.commit().await?)
    }
}

async fn a_saved_transaction_is_committed_once<S: Sink>() {
    let kafka = Kafka::new(1);
    let mut crashed = S::restore(&kafka.client, &[]).await.unwrap();
    let saved = [crashed.checkpoint("a").await.unwrap()];
    drop(crashed);

    for _restart in 0..2 {
        S::restore(&kafka.client, &saved).await.unwrap();
        let visible = kafka.committed(TOPIC);
        assert!(visible == ["a"], "after the restart readers see {visible:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_saved_transaction_is_committed_once::<TwoPhaseSink>().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "after the restart readers see []")]
async fn flawed_fails() {
    a_saved_transaction_is_committed_once::<HookedSink<Reconnects>>().await;
}
