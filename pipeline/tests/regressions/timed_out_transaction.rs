//! If a job is down for longer than its transaction timeout, Kafka aborts the transaction that its
//! last checkpoint was to commit. Nothing can bring those records back. Flink's Kafka sinks log the
//! failed commit and go on, so the job looks healthy although it has lost data.

use ktrial_client::{Client, PreparedTransaction, TransactionError};
use ktrial_pipeline::{Error, Result, TwoPhaseSink};

use crate::support::flink_sink::{HookedSink, Hooks, Sink, TRANSACTION_TIMEOUT};
use crate::testing::{Kafka, TOPIC};

struct LogsTheLoss;

impl Hooks for LogsTheLoss {
    async fn recover(client: &Client, pending: &PreparedTransaction) -> Result<()> {
        match client.admin().commit_prepared(pending).await {
            Err(TransactionError::Abort(cause) | TransactionError::Fatal(cause)) => {
                tracing::error!(%cause, "a restored transaction could not be committed");
                Ok(())
            }
            other => Ok(other?),
        }
    }
}

async fn the_loss_is_an_error<S: Sink>() {
    let kafka = Kafka::new(1);
    let mut crashed = S::restore(&kafka.client, &[]).await.unwrap();
    let saved = [crashed.checkpoint("a").await.unwrap()];
    drop(crashed);
    kafka.cluster.advance_clock(2 * TRANSACTION_TIMEOUT);

    let restored = S::restore(&kafka.client, &saved).await;

    assert!(kafka.committed(TOPIC).is_empty());
    let error = restored.err().expect("the sink went on without its record");
    assert!(matches!(&error, Error::DataLoss { transactional_id: id, .. } if id == "job-0-1"));
    assert!(!error.is_retriable());
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    the_loss_is_an_error::<TwoPhaseSink>().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the sink went on without its record")]
async fn flinks_fails() {
    the_loss_is_an_error::<HookedSink<LogsTheLoss>>().await;
}
