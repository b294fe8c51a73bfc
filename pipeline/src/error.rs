//! What can go wrong, and whether trying again can help.

use std::io;
use std::path::{Path, PathBuf};

use ktrial_client::{DeliveryError, TopicPartition, TransactionError};

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from the application's own code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a step of a pipeline failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A channel has no room.
    #[error("the channel is full; try again once its sink has caught up")]
    ChannelFull,
    /// A transaction has more events than its channel allows.
    #[error("a transaction holds at most {0} events; use smaller batches")]
    TransactionTooLarge(usize),
    /// An event cannot go where it is meant to, however often that is tried.
    #[error("an event was refused: {0}")]
    BadEvent(String),
    /// A record in a Kafka channel is not an event.
    #[error(
        "the record at {partition}@{offset} is not a Flume event; give the channel a dead-letter topic, or move the group's offset past it"
    )]
    #[non_exhaustive]
    Undecodable {
        /// The record's partition.
        partition: TopicPartition,
        /// The record's offset.
        offset: i64,
    },
    /// An interceptor failed.
    #[error("an interceptor failed: {0}")]
    Interceptor(BoxError),
    /// A checkpointed transaction can no longer be committed.
    #[error(
        "the records of transaction {transactional_id:?} are lost unless it was committed before ({cause}); to go on, start from an empty checkpoint folder"
    )]
    #[non_exhaustive]
    DataLoss {
        /// The transaction's id.
        transactional_id: String,
        /// What the broker answered.
        cause: ktrial_client::Error,
    },
    /// A call to Kafka failed.
    #[error(transparent)]
    Kafka(#[from] ktrial_client::Error),
    /// A record was not acknowledged.
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
    /// A Kafka transaction failed.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    /// A file or folder cannot be used.
    #[error("cannot use {}: {source}", .path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system said.
        source: io::Error,
    },
    /// A position file or a checkpoint cannot be understood. It is left as it is.
    #[error("cannot read {}: {reason}; restore it, or delete it to start from the beginning", .path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A setting or a sequence of calls is wrong.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// Whether the same step may succeed later. A [`Runner`] halts a stage on any other error.
    ///
    /// [`Runner`]: crate::Runner
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::ChannelFull | Self::Io { .. } => true,
            Self::Kafka(cause) => !is_lasting(cause),
            Self::Delivery(failure) => !is_lasting(failure.cause()),
            Self::Transaction(TransactionError::Fatal(_)) => false,
            Self::Transaction(failure) => !is_lasting(failure.cause()),
            _ => false,
        }
    }

    /// For `map_err`.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn usage(problem: impl Into<String>) -> Self {
        Self::Usage(problem.into())
    }
}

/// A request that cannot itself be retried, such as the commit of an evicted member, may still
/// succeed as part of a new step.
fn is_lasting(cause: &ktrial_client::Error) -> bool {
    const PASSING: [&str; 7] = [
        "FENCED_MEMBER_EPOCH",
        "ILLEGAL_GENERATION",
        "OUT_OF_ORDER_SEQUENCE_NUMBER",
        "REBALANCE_IN_PROGRESS",
        "STALE_MEMBER_EPOCH",
        "TRANSACTION_ABORTABLE",
        "UNKNOWN_MEMBER_ID",
    ];
    let passing = cause.code().is_some_and(|code| PASSING.iter().any(|name| code == *name));
    !(passing || cause.is_retriable() || *cause == ktrial_client::Error::Aborted)
}
