//! What can go wrong, and what to do about it.

use std::fmt;
use std::time::Duration;

use ktrial_wire::ErrorCode as Code;

use crate::TopicPartition;

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A broker answered with an error.
    #[error("{api} failed with {code}{}", .detail.as_ref().map_or(String::new(), |text| format!(": {text}")))]
    #[non_exhaustive]
    Broker {
        /// The name of the request, such as `EndTxn`.
        api: &'static str,
        /// Kafka's error code.
        code: ErrorCode,
        /// What the error is about, or the broker's own explanation.
        detail: Option<String>,
    },
    /// The request was never sent.
    #[error("cannot reach the broker at {address}: {reason}")]
    #[non_exhaustive]
    Unreachable {
        /// The broker's `host:port`.
        address: String,
        /// What happened to the connection.
        reason: String,
    },
    /// The request was sent and no answer came, so it may take effect all the same.
    #[error("no answer came from the broker at {address}: {reason}")]
    #[non_exhaustive]
    Unanswered {
        /// The broker's `host:port`.
        address: String,
        /// What happened to the connection.
        reason: String,
    },
    /// The TLS handshake failed, or the broker did not keep to its part of a login.
    #[error("cannot connect securely to the broker at {address}: {reason}")]
    #[non_exhaustive]
    Untrusted {
        /// The broker's `host:port`.
        address: String,
        /// What was wrong.
        reason: String,
    },
    /// Retries used up the time allowed.
    #[error("gave up after {after:?}{}", .last.as_ref().map_or(String::new(), |last| format!("; the last error was: {last}")))]
    #[non_exhaustive]
    TimedOut {
        /// The time allowed.
        after: Duration,
        /// Why the last attempt failed, if there was one.
        last: Option<Box<Error>>,
    },
    /// The broker lacks something that the operation needs.
    #[error("the broker does not support {0}")]
    Unsupported(String),
    /// The broker sent something that Kafka's protocol does not allow.
    #[error("the broker's answer cannot be understood: {0}")]
    Protocol(String),
    /// A setting, argument or sequence of calls is wrong.
    #[error("{0}")]
    Usage(String),
    /// A record is larger than the producer may send.
    #[error(
        "a record of {size} bytes exceeds the limit of {limit}; raise max_request_size and buffer_memory"
    )]
    #[non_exhaustive]
    RecordTooLarge {
        /// The record's size, with an allowance for its framing.
        size: usize,
        /// The largest size allowed.
        limit: usize,
    },
    /// A partition has no committed offset, and the consumer may not reset it.
    #[error("{0} has no committed offset; seek, or choose another offset_reset")]
    NoOffset(TopicPartition),
    /// A position is outside its partition's log, and the consumer may not reset it.
    #[error("{partition} has no offset {offset}; seek, or choose another offset_reset")]
    #[non_exhaustive]
    OffsetOutOfRange {
        /// The partition.
        partition: TopicPartition,
        /// The position.
        offset: i64,
    },
    /// The record's transaction was aborted before the record was acknowledged.
    #[error("the transaction was aborted")]
    Aborted,
    /// The producer or consumer was dropped first.
    #[error("the client was dropped before the operation finished")]
    Closed,
    /// A partition's new leader lacks records that have been read, and the consumer may not reset.
    #[error(
        "{partition} was read up to offset {offset}, and has lost the records from {diverged_at} on; \
         seek, or choose another offset_reset"
    )]
    #[non_exhaustive]
    LogTruncated {
        /// The partition.
        partition: TopicPartition,
        /// The position.
        offset: i64,
        /// The first offset at which the log may differ from what was read.
        diverged_at: i64,
    },
}

impl Error {
    /// The broker's error code, if this error is one or timed out while retrying one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Broker { code, .. } => Some(*code),
            Self::TimedOut { last, .. } => last.as_ref()?.code(),
            _ => None,
        }
    }

    /// Whether the same operation may succeed later.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Broker { code: ErrorCode(code), .. } => {
                code.is_retriable() || *code == Code::ConcurrentTransactions
            }
            Self::Unreachable { .. } | Self::Unanswered { .. } | Self::TimedOut { .. } => true,
            _ => false,
        }
    }

    pub(crate) fn broker(api: &'static str, code: Code, detail: Option<String>) -> Self {
        Self::Broker { api, code: ErrorCode(code), detail }
    }

    /// Turns the error field of a response into a result.
    pub(crate) fn check(
        api: &'static str,
        code: i16,
        detail: impl FnOnce() -> Option<String>,
    ) -> Result<(), Self> {
        Code::try_from_code(code).map_or(Ok(()), |code| Err(Self::broker(api, code, detail())))
    }

    pub(crate) fn usage(problem: impl Into<String>) -> Self {
        Self::Usage(problem.into())
    }

    pub(crate) fn protocol(problem: impl ToString) -> Self {
        Self::Protocol(problem.to_string())
    }

    /// Whether sending the same record again would only fail again.
    pub(crate) fn condemns_the_record(&self) -> bool {
        matches!(self, Self::RecordTooLarge { .. } | Self::Usage(_))
            || self.is_any(&[
                Code::MessageTooLarge,
                Code::RecordListTooLarge,
                Code::InvalidRecord,
                Code::InvalidTimestamp,
                Code::InvalidTopicException,
                Code::TopicAuthorizationFailed,
                Code::GroupAuthorizationFailed,
            ])
    }

    pub(crate) fn is_any(&self, codes: &[Code]) -> bool {
        matches!(self, Self::Broker { code, .. } if codes.contains(&code.0))
    }

    pub(crate) fn is(&self, code: Code) -> bool {
        self.is_any(&[code])
    }
}

/// One of Kafka's error codes. It displays as its name, and equals that name as a string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ErrorCode(Code);

impl ErrorCode {
    /// The number that stands for the error on the wire.
    pub fn number(self) -> i16 {
        self.0.code()
    }

    /// The name in Kafka's documentation, such as `PRODUCER_FENCED`.
    pub fn name(self) -> String {
        ktrial_wire::error_name(self.0)
    }
}

impl PartialEq<&str> for ErrorCode {
    fn eq(&self, name: &&str) -> bool {
        self.name() == *name
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name())
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Why a record was not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeliveryError {
    /// The record is not in the log and never will be. Sending it again cannot duplicate it.
    #[error("the record was not written: {0}")]
    NotWritten(Error),
    /// The record may be in the log. Sending it again may duplicate it.
    #[error("the record may or may not have been written: {0}")]
    OutcomeUnknown(Error),
}

impl DeliveryError {
    /// The underlying error.
    pub fn cause(&self) -> &Error {
        let (Self::NotWritten(cause) | Self::OutcomeUnknown(cause)) = self;
        cause
    }
}

/// Why a transactional operation failed, sorted by what the application must do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactionError {
    /// The producer could not get ready in time. Try to connect or begin again.
    #[error("{0}; try again")]
    Retry(Error),
    /// The transaction has not committed and never will. Abort it if you still hold it, rewind
    /// the input, and do its work again in a new one.
    #[error("{0}; the transaction cannot commit, so do its work again in a new one")]
    Abort(Error),
    /// The transaction may have committed, so neither abort it nor repeat its work. Ask again with
    /// [`complete_commit`](crate::TransactionalProducer::complete_commit).
    #[error("{0}; the transaction may or may not have committed")]
    OutcomeUnknown(Error),
    /// The producer is of no more use, most often because another has taken its transactional id.
    /// Its transaction has not committed, unless that outcome was already unknown.
    #[error("{0}; this producer cannot continue")]
    Fatal(Error),
}

impl TransactionError {
    /// The underlying error.
    pub fn cause(&self) -> &Error {
        let (Self::Retry(cause)
        | Self::Abort(cause)
        | Self::OutcomeUnknown(cause)
        | Self::Fatal(cause)) = self;
        cause
    }
}
