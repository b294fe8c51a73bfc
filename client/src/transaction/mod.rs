//! Writing records and offsets atomically.

mod coordinator;
mod open;
mod prepared;

use std::sync::Arc;

use ktrial_wire::ErrorCode as Code;

use self::coordinator::{Claim, is_fatal};
pub use self::open::Transaction;
pub use self::prepared::PreparedTransaction;
use crate::net::{ClusterOwner, millis};
use crate::{Error, Producer, ProducerBuilder, TransactionError};

/// Kafka's transaction protocols.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum TransactionVersion {
    /// The producer registers each partition before writing to it, and keeps its epoch.
    V1,
    /// A write registers its partition, and every transaction has a new epoch (KIP-890, Kafka 4.0).
    V2,
}

/// Writes records and consumer offsets in transactions, one at a time.
///
/// It comes from [`ProducerBuilder::connect_transactional`]. Dropping it leaves an open transaction
/// to time out, or to be aborted by the next producer with this id.
#[derive(Debug)]
pub struct TransactionalProducer {
    producer: Producer,
    claim: Claim,
    timeout_ms: i32,
    phase: Phase,
    sent_offsets: bool,
    last_committed: bool,
    /// How many requests had gone unanswered when the epoch was last renewed, or `None` if the
    /// epoch is unfit for another transaction whatever that count.
    unanswered_at_renewal: Option<u64>,
}

/// Each phase is entered before the requests that it stands for, so a dropped future leaves it true.
#[derive(Clone, Debug)]
enum Phase {
    Idle,
    Open,
    MustAbort(Error),
    /// A commit has been asked for, or a prepared handle given out: aborting is no longer safe.
    MustCommit,
    Dead(Error),
}

impl TransactionalProducer {
    pub(crate) async fn connect(
        settings: ProducerBuilder,
        id: Arc<str>,
    ) -> Result<Self, TransactionError> {
        let cluster = ClusterOwner::new(settings.client.clone());
        let timeout_ms = millis(settings.transaction_timeout);
        let claim = async {
            cluster.bootstrap().await?;
            let version = match settings.transaction_version {
                Some(chosen) => chosen,
                None => cluster.finalized_transaction_version().await?,
            };
            cluster.use_transaction_version(version);
            let mut claim = Claim::new(id.clone(), version);
            claim.renew(&cluster, timeout_ms).await.map(|()| claim)
        };
        let claim = claim.await.map_err(retry_or_give_up)?;
        let unanswered_at_renewal = Some(cluster.unanswered_requests());
        let producer =
            Producer::start(settings, cluster, Some(claim.identity), Some((id, claim.version)));
        Ok(Self {
            producer,
            claim,
            timeout_ms,
            phase: Phase::Idle,
            sent_offsets: false,
            last_committed: true,
            unanswered_at_renewal,
        })
    }

    /// The id that this producer was connected with.
    pub fn transactional_id(&self) -> &str {
        &self.claim.transactional_id
    }

    /// The producer id that the coordinator gave.
    pub fn producer_id(&self) -> i64 {
        self.claim.identity.id
    }

    /// The current epoch. Straight after connecting, 0 means that the transactional id was unused.
    pub fn epoch(&self) -> i16 {
        self.claim.identity.epoch
    }

    /// The protocol in use.
    pub fn version(&self) -> TransactionVersion {
        self.claim.version
    }

    /// Begins a transaction, first aborting the last one if it was dropped unfinished.
    pub async fn begin(&mut self) -> Result<Transaction<'_>, TransactionError> {
        self.open().await?;
        Ok(Transaction::borrowing(self))
    }

    /// Like [`begin`](Self::begin), for a last transaction that owns the producer and so can be
    /// kept in a struct. The producer disconnects when that transaction ends or is prepared.
    pub async fn into_transaction(mut self) -> Result<Transaction<'static>, TransactionError> {
        self.open().await?;
        Ok(Transaction::owning(self))
    }

    /// Commits the transaction that was prepared, or whose commit ended in
    /// [`OutcomeUnknown`](TransactionError::OutcomeUnknown) or was cancelled.
    ///
    /// If a cancelled commit had not got as far as the coordinator, this aborts the transaction
    /// and says so. With no transaction outstanding, it says how the last one ended.
    pub async fn complete_commit(&mut self) -> Result<(), TransactionError> {
        match self.phase.clone() {
            Phase::Idle if self.last_committed => Ok(()),
            Phase::Idle => Err(TransactionError::Abort(Error::Aborted)),
            Phase::MustCommit => self.ask_to_commit(true).await,
            Phase::Open => Err(self.abort_for(Error::Aborted).await),
            Phase::MustAbort(cause) => Err(self.abort_for(cause).await),
            Phase::Dead(cause) => Err(TransactionError::Fatal(cause)),
        }
    }

    /// Aborts a transaction that was dropped unfinished, then disconnects. One that is prepared or
    /// whose outcome is unknown is left as it is.
    pub async fn close(mut self) -> Result<(), TransactionError> {
        self.abort_unfinished().await
    }

    pub(crate) async fn abort_unfinished(&mut self) -> Result<(), TransactionError> {
        match self.phase {
            Phase::Open | Phase::MustAbort(_) => self.abort().await,
            Phase::Idle | Phase::MustCommit | Phase::Dead(_) => Ok(()),
        }
    }

    async fn open(&mut self) -> Result<(), TransactionError> {
        match &self.phase {
            Phase::Idle => {}
            Phase::Open | Phase::MustAbort(_) | Phase::Dead(_) => self.abort().await?,
            Phase::MustCommit => {
                let problem = "call complete_commit before beginning another transaction";
                return Err(TransactionError::OutcomeUnknown(Error::usage(problem)));
            }
        }
        self.shut_out_stragglers().await.map_err(|error| self.stumble(error))?;
        self.producer.start_transaction(self.claim.identity);
        self.phase = Phase::Open;
        self.sent_offsets = false;
        Ok(())
    }

    /// Under version 1 a request of the last transaction that arrives late would be applied to the
    /// next: a write would join it, and an EndTxn would cut it in two. A new epoch prevents that.
    async fn shut_out_stragglers(&mut self) -> Result<(), Error> {
        let cluster = self.producer.cluster();
        if self.claim.version == TransactionVersion::V1
            && self.unanswered_at_renewal != Some(cluster.unanswered_requests())
        {
            self.unanswered_at_renewal = None;
            self.claim.renew(cluster, self.timeout_ms).await?;
            self.unanswered_at_renewal = Some(cluster.unanswered_requests());
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        !self.sent_offsets && !self.producer.transaction_started()
    }

    fn ensure_open(&self) -> Result<(), TransactionError> {
        match &self.phase {
            Phase::MustAbort(cause) => Err(TransactionError::Abort(cause.clone())),
            Phase::Dead(cause) => Err(TransactionError::Fatal(cause.clone())),
            Phase::Idle | Phase::Open | Phase::MustCommit => Ok(()),
        }
    }

    async fn flush(&mut self) -> Result<(), TransactionError> {
        self.ensure_open()?;
        self.producer.flush_transaction().await.map_err(|error| self.spoil(error))
    }

    /// Flushes, and from then on refuses to abort. If the flush fails, it aborts.
    async fn prepare(&mut self) -> Result<(), TransactionError> {
        match self.flush().await {
            Ok(()) => self.phase = Phase::MustCommit,
            Err(error) => return Err(self.abort_for(error.cause().clone()).await),
        }
        Ok(())
    }

    async fn ask_to_commit(&mut self, asked_before: bool) -> Result<(), TransactionError> {
        if asked_before {
            self.unanswered_at_renewal = None;
        }
        // The coordinator has not heard of an empty transaction, and would refuse to commit it.
        let result = match self.is_empty() {
            true => Ok(()),
            false => self.claim.commit(self.producer.cluster(), asked_before).await,
        };
        match &result {
            Ok(()) => (self.phase, self.last_committed) = (Phase::Idle, true),
            Err(TransactionError::Abort(cause)) => return Err(self.abort_for(cause.clone()).await),
            Err(error) if is_fatal(error.cause()) => {
                self.phase = Phase::Dead(error.cause().clone())
            }
            Err(_) => {}
        }
        result
    }

    /// Aborts because of `cause`. If the coordinator cannot be reached, `begin` finishes the job.
    async fn abort_for(&mut self, cause: Error) -> TransactionError {
        if !matches!(self.phase, Phase::Dead(_)) {
            self.phase = Phase::MustAbort(cause.clone());
        }
        match self.abort().await {
            Err(fatal @ TransactionError::Fatal(_)) => fatal,
            _ => TransactionError::Abort(cause),
        }
    }

    async fn abort(&mut self) -> Result<(), TransactionError> {
        let was_sound = match &self.phase {
            Phase::Dead(cause) => return Err(TransactionError::Fatal(cause.clone())),
            Phase::MustAbort(_) => false,
            Phase::Idle | Phase::Open | Phase::MustCommit => {
                self.phase = Phase::MustAbort(Error::Aborted);
                true
            }
        };
        let was_complete = self.producer.halt_transaction().await;
        if !self.is_empty() {
            if !(was_sound && was_complete) {
                // A failed batch leaves a gap in the sequence, which only a new epoch closes.
                self.unanswered_at_renewal = None;
            }
            match self.claim.abort(self.producer.cluster()).await {
                // Version 1 has no transaction to abort if no registration got through.
                Err(error)
                    if error.is(Code::InvalidTxnState)
                        && self.version() == TransactionVersion::V1 => {}
                result => result.map_err(|error| self.stumble(error))?,
            }
        }
        self.phase = Phase::Idle;
        self.last_committed = false;
        Ok(())
    }

    /// Records a failure inside a transaction.
    fn spoil(&mut self, error: Error) -> TransactionError {
        if is_fatal(&error) {
            self.phase = Phase::Dead(error.clone());
            TransactionError::Fatal(error)
        } else {
            self.phase = Phase::MustAbort(error.clone());
            TransactionError::Abort(error)
        }
    }

    /// Records a failure between transactions.
    fn stumble(&mut self, error: Error) -> TransactionError {
        if !error.is_retriable() {
            self.phase = Phase::Dead(error.clone());
        }
        retry_or_give_up(error)
    }
}

fn retry_or_give_up(error: Error) -> TransactionError {
    if error.is_retriable() {
        TransactionError::Retry(error)
    } else {
        TransactionError::Fatal(error)
    }
}
