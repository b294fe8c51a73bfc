//! A trait for consumers that deliver each record late. [`DelayQueue`] has none of its own.

use std::time::{Duration, SystemTime};

use ktrial::Network;
use ktrial_client::Message;
use ktrial_pipeline::{DelayQueue, Result};

use crate::testing::Kafka;

/// This is longer than the five minutes that a member may go without polling.
pub(crate) const DELAY: Duration = Duration::from_secs(360);

pub(crate) trait Delaying {
    async fn join(kafka: &Kafka) -> Self;

    /// Waits for a record that is due, and marks it as done.
    async fn next(&mut self) -> Result<Message>;
}

impl Delaying for DelayQueue {
    async fn join(kafka: &Kafka) -> Self {
        let network = kafka.cluster.network();
        Self::new(kafka.join().await, DELAY).unwrap().clock(move || network.now())
    }

    async fn next(&mut self) -> Result<Message> {
        let message = self.recv().await?;
        self.commit().await.map(|()| message)
    }
}

pub(crate) fn time_until_due(message: &Message, network: &Network) -> Duration {
    let written = Duration::from_millis(message.timestamp().try_into().unwrap());
    (SystemTime::UNIX_EPOCH + written + DELAY).duration_since(network.now()).unwrap_or_default()
}
