//! A Kafka sink whose transactions commit with checkpoints, as Flink's do.

mod checkpoint;
mod job;
#[cfg(test)]
mod tests;

use std::time::Duration;

use ktrial_client::{
    Admin, Client, PreparedTransaction, Record, Transaction, TransactionError,
    TransactionalProducer,
};
use serde::{Deserialize, Serialize};

pub use self::job::CheckpointedJob;
use crate::{Error, Result};

/// What the subtasks of one sink have in common.
#[derive(Clone, Debug)]
pub struct TwoPhaseSettings {
    client: Client,
    prefix: String,
    parallelism: usize,
    timeout: Duration,
}

/// What a checkpoint must save of one subtask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SinkState {
    checkpoint: u64,
    /// Each pre-committed transaction and its checkpoint, oldest first.
    pending: Vec<(u64, PreparedTransaction)>,
}

/// One subtask of a two-phase-commit sink.
///
/// For each checkpoint, call [`pre_commit`](Self::pre_commit), save the state that it gives, and
/// then call [`commit`](Self::commit). After any error but one from `commit`, restore the sink.
#[derive(Debug)]
pub struct TwoPhaseSink {
    settings: TwoPhaseSettings,
    admin: Admin,
    subtask: usize,
    state: SinkState,
    /// `None` once a pre-commit has failed, since its records are in no transaction.
    current: Option<Transaction<'static>>,
}

impl TwoPhaseSettings {
    /// Transactional ids are `PREFIX-SUBTASK-CHECKPOINT`. No other sink may have this prefix.
    pub fn new(client: Client, prefix: impl Into<String>) -> Self {
        Self { client, prefix: prefix.into(), parallelism: 1, timeout: Duration::from_secs(900) }
    }

    /// How many subtasks there are. It may change between runs. The default is 1.
    #[must_use]
    pub fn parallelism(self, subtasks: usize) -> Self {
        Self { parallelism: subtasks.max(1), ..self }
    }

    /// A checkpointed transaction that is not committed in this time is lost, so it must cover the
    /// longest outage. The default is 15 minutes, which is the most that a default broker allows.
    #[must_use]
    pub fn transaction_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    fn parse_id(&self, id: &str) -> Option<(usize, u64)> {
        let (subtask, checkpoint) =
            id.strip_prefix(&self.prefix)?.strip_prefix('-')?.split_once('-')?;
        Some((subtask.parse().ok()?, checkpoint.parse().ok()?))
    }

    /// This aborts whatever transaction the id has open.
    async fn initialise(&self, subtask: usize, checkpoint: u64) -> Result<TransactionalProducer> {
        let producer = self.client.producer().transaction_timeout(self.timeout);
        Ok(producer
            .connect_transactional(format!("{}-{subtask}-{checkpoint}", self.prefix))
            .await?)
    }
}

impl SinkState {
    /// The number of the checkpoint that this state belongs to. They count from 1.
    pub fn checkpoint(&self) -> u64 {
        self.checkpoint
    }
}

impl TwoPhaseSink {
    /// Starts subtask `subtask`, counted from 0, from the states that all subtasks saved in the
    /// latest checkpoint, if there is one. It commits its share of their transactions, and aborts
    /// those that were begun later.
    pub async fn restore(
        settings: &TwoPhaseSettings,
        subtask: usize,
        saved: &[SinkState],
    ) -> Result<Self> {
        let mut sink = Self::inherit(settings, subtask, saved)?;
        sink.commit(sink.state.checkpoint).await?;
        sink.abort_lingering().await?;
        sink.begin().await.map(|()| sink)
    }

    /// Adds a record to the current transaction.
    pub async fn write(&mut self, record: Record) -> Result<()> {
        Ok(self.current.as_mut().ok_or_else(broken)?.send(record).await.map(drop)?)
    }

    /// Flushes the current transaction, makes it pending under the next checkpoint, and begins
    /// another. If that checkpoint is never saved, a later one takes the transaction along.
    pub async fn pre_commit(&mut self) -> Result<SinkState> {
        let prepared = self.current.take().ok_or_else(broken)?.prepare().await?;
        self.state.checkpoint += 1;
        if !prepared.is_empty() {
            self.state.pending.push((self.state.checkpoint, prepared));
        }
        self.begin().await.map(|()| self.state.clone())
    }

    /// Commits every pending transaction up to a checkpoint that has been saved, oldest first. One
    /// that fails stays pending, and the first failure is reported once the rest have been tried.
    pub async fn commit(&mut self, checkpoint: u64) -> Result<()> {
        let mut outcome = Ok(());
        for (number, prepared) in self.state.pending.clone() {
            if number > checkpoint {
                continue;
            }
            let committed = match self.admin.commit_prepared(&prepared).await {
                Err(TransactionError::Abort(cause) | TransactionError::Fatal(cause)) => {
                    let transactional_id = prepared.transactional_id().to_owned();
                    Err(Error::DataLoss { transactional_id, cause })
                }
                other => other.map_err(Error::from),
            };
            self.state.pending.retain(|(_, pending)| committed.is_err() || *pending != prepared);
            outcome = outcome.and(committed);
        }
        outcome
    }

    /// Aborts the current transaction. The pending ones are left for a restored sink to commit.
    pub async fn close(self) -> Result<()> {
        match self.current {
            Some(current) => Ok(current.abort().await?),
            None => Ok(()),
        }
    }

    fn inherit(settings: &TwoPhaseSettings, subtask: usize, saved: &[SinkState]) -> Result<Self> {
        if subtask >= settings.parallelism {
            return Err(Error::usage("subtasks are numbered from 0, below the parallelism"));
        }
        let share = saved.iter().skip(subtask).step_by(settings.parallelism);
        let mut pending: Vec<_> = share.flat_map(|state| state.pending.clone()).collect();
        pending.sort_by_key(|(checkpoint, _)| *checkpoint);
        let checkpoint = saved.iter().map(SinkState::checkpoint).max().unwrap_or(0);
        let (admin, state) = (settings.client.admin(), SinkState { checkpoint, pending });
        Ok(Self { settings: settings.clone(), admin, subtask, state, current: None })
    }

    /// Aborts what this subtask began after the checkpoint, and what those began that it stands in
    /// for since the parallelism was lowered. Left open, that would hold readers up.
    async fn abort_lingering(&self) -> Result<()> {
        for listed in self.admin.list_transactions().await? {
            // An id with nothing open is fenced too, in case a write of its owner is on its way.
            if let Some((subtask, checkpoint)) = self.settings.parse_id(&listed.transactional_id)
                && subtask % self.settings.parallelism == self.subtask
                && checkpoint > self.state.checkpoint
            {
                self.settings.initialise(subtask, checkpoint).await?;
            }
        }
        Ok(())
    }

    async fn begin(&mut self) -> Result<()> {
        let producer = self.settings.initialise(self.subtask, self.state.checkpoint + 1).await?;
        self.current = Some(producer.into_transaction().await?);
        Ok(())
    }
}

fn broken() -> Error {
    Error::usage("a pre-commit has failed; restore the sink from the last checkpoint")
}
