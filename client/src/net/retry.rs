//! Trying again, ever more slowly.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::{Client, Error};

/// Short, because the commonest cause is the previous transaction's markers, which take about this long.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The pauses between the attempts at one operation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(crate) fn next_pause(&mut self, client: &Client) -> Duration {
        let pause = (FIRST_PAUSE * (1 << self.failures.min(16))).min(LONGEST_PAUSE);
        self.failures = self.failures.saturating_add(1);
        // Jitter keeps the clients that one failure hit from coming back together.
        pause * client.random().u32(80..=120) / 100
    }

    pub(crate) async fn pause(&mut self, client: &Client) {
        sleep(self.next_pause(client)).await;
    }
}

impl Cluster {
    /// Repeats `attempt` while it fails with retriable errors, within the operation timeout.
    pub(crate) async fn retry<T, Attempt: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl FnMut() -> Attempt,
    ) -> Result<T, Error> {
        self.retry_if(Error::is_retriable, attempt).await
    }

    /// An attempt under way is left to finish, so that its answer is not lost.
    pub(crate) async fn retry_if<T, Attempt: Future<Output = Result<T, Error>>>(
        &self,
        is_passing: impl Fn(&Error) -> bool,
        mut attempt: impl FnMut() -> Attempt,
    ) -> Result<T, Error> {
        let after = self.client().operation_timeout;
        let deadline = Instant::now() + after;
        let mut backoff = Backoff::default();
        loop {
            let error = match attempt().await {
                Err(error) if is_passing(&error) => error,
                settled => return settled,
            };
            if Instant::now() >= deadline {
                return Err(Error::TimedOut { after, last: Some(Box::new(error)) });
            }
            tracing::debug!(%error, "retrying");
            backoff.pause(self.client()).await;
        }
    }
}
