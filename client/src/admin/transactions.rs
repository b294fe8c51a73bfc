//! Transactions, seen from outside their producers.

use std::time::Duration;

use ktrial_wire::messages::{DescribeTransactionsRequest, ListTransactionsRequest};

use super::Admin;
use crate::net::{Coordinator, duration, text};
use crate::partition::partitions_of;
use crate::{Error, PreparedTransaction, TopicPartition, TransactionError};

/// Where a transactional id stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransactionState {
    /// Its producer has not begun a transaction.
    Empty,
    /// A transaction is open.
    Ongoing,
    /// The transaction has committed, and its markers are being written.
    PrepareCommit,
    /// The transaction has aborted, and its markers are being written.
    PrepareAbort,
    /// The last transaction committed.
    CompleteCommit,
    /// The last transaction aborted.
    CompleteAbort,
    /// A state that is brief, or newer than this client.
    Other,
}

impl TransactionState {
    fn named(name: &str) -> Self {
        match name {
            "Empty" => Self::Empty,
            "Ongoing" => Self::Ongoing,
            "PrepareCommit" => Self::PrepareCommit,
            "PrepareAbort" => Self::PrepareAbort,
            "CompleteCommit" => Self::CompleteCommit,
            "CompleteAbort" => Self::CompleteAbort,
            _ => Self::Other,
        }
    }
}

/// A transactional id in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionListing {
    /// The transactional id.
    pub transactional_id: String,
    /// Its producer id.
    pub producer_id: i64,
    /// Its state.
    pub state: TransactionState,
}

/// A transactional id as its coordinator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionDescription {
    /// Its state.
    pub state: TransactionState,
    /// Its producer id.
    pub producer_id: i64,
    /// Its producer's epoch.
    pub epoch: i16,
    /// How long its transactions may stay open.
    pub timeout: Duration,
    /// When its latest transaction began, in milliseconds since the Unix epoch.
    pub started_at: Option<i64>,
    /// The partitions of the transaction that have no marker yet, in order.
    pub partitions: Vec<TopicPartition>,
}

impl Admin {
    /// Every transactional id that the cluster knows, in order.
    pub async fn list_transactions(&self) -> Result<Vec<TransactionListing>, Error> {
        let answers = self.ask_all(ListTransactionsRequest::default()).await?;
        let listed = answers.iter().flat_map(|answer| &answer.transaction_states);
        let listings = listed.map(|listed| TransactionListing {
            transactional_id: listed.transactional_id.to_string(),
            producer_id: listed.producer_id.0,
            state: TransactionState::named(&listed.transaction_state),
        });
        let mut listings: Vec<_> = listings.collect();
        listings.sort_by(|a, b| a.transactional_id.cmp(&b.transactional_id));
        Ok(listings)
    }

    /// Describes a transactional id. An unknown one gives `TRANSACTIONAL_ID_NOT_FOUND`.
    pub async fn describe_transaction(&self, id: &str) -> Result<TransactionDescription, Error> {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)]);
        let mut answer =
            self.cluster.coordinate(&Coordinator::Transaction(id.into()), request).await?;
        let found = answer.transaction_states.pop();
        let found = found.ok_or_else(|| Error::protocol(format!("it leaves out {id}")))?;
        let topics = found.topics.into_iter();
        let mut partitions: Vec<_> =
            topics.flat_map(|topic| partitions_of(&topic.topic, topic.partitions)).collect();
        partitions.sort();
        Ok(TransactionDescription {
            state: TransactionState::named(&found.transaction_state),
            producer_id: found.producer_id.0,
            epoch: found.producer_epoch,
            timeout: duration(found.transaction_timeout_ms),
            started_at: Some(found.transaction_start_time_ms).filter(|&start| start >= 0),
            partitions,
        })
    }

    /// Commits a prepared transaction in its producer's place. Repeating this is harmless.
    ///
    /// [`Abort`](TransactionError::Abort) means that the transaction was aborted, and its records
    /// are lost. [`Fatal`](TransactionError::Fatal) means that its transactional id has timed out
    /// or been used since, so the records are lost unless an earlier call committed them. After
    /// [`OutcomeUnknown`](TransactionError::OutcomeUnknown), call this again.
    pub async fn commit_prepared(
        &self,
        prepared: &PreparedTransaction,
    ) -> Result<(), TransactionError> {
        prepared.commit(self.cluster.client()).await
    }

    /// Aborts a prepared transaction in its producer's place.
    pub async fn abort_prepared(
        &self,
        prepared: &PreparedTransaction,
    ) -> Result<(), TransactionError> {
        prepared.abort(self.cluster.client()).await
    }
}
