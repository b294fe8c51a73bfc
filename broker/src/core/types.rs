//! The names and numbers that every part of the broker shares.

use std::fmt;
use std::sync::Arc;

use ktrial_wire::BatchHeader;

/// A moment on the cluster's clock, in milliseconds since the Unix epoch, or a span of such time.
pub(crate) type Millis = i64;

/// Brokers are numbered from 1, or from `node.id`.
pub(crate) type BrokerId = i32;

/// A set of ports, with one for each broker. The cluster's own is 0.
pub(crate) type ListenerId = usize;

/// Identifies one request, so that its reply can come later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(pub(crate) u64);

/// Connections are numbered from 1, in the order in which they were opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConnectionId(pub(crate) u64);

/// Who a client is, in the form that ACLs use, such as `User:alice`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Principal(Arc<str>);

impl Principal {
    pub(crate) fn user(name: &str) -> Self {
        Self(format!("User:{name}").into())
    }

    /// A client that has neither logged in nor shown a certificate.
    pub(crate) fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) index: i32,
}

impl TopicPartition {
    pub(crate) fn new(topic: &str, index: i32) -> Self {
        Self { topic: topic.into(), index }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

/// One incarnation of an idempotent or transactional producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Producer {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

impl Producer {
    /// What the protocol sends in place of a producer.
    pub(crate) const NONE: Self = Self { id: -1, epoch: -1 };

    /// The writer of a batch, unless it is neither idempotent nor transactional.
    pub(crate) fn of(batch: &BatchHeader) -> Option<Self> {
        (batch.producer_id >= 0)
            .then_some(Self { id: batch.producer_id, epoch: batch.producer_epoch })
    }

    pub(crate) fn bumped(self) -> Self {
        Self { epoch: self.epoch.saturating_add(1), ..self }
    }

    /// Whether a fresh id is needed to go on: the top epoch is kept for fencing.
    pub(crate) fn is_exhausted(self) -> bool {
        self.epoch >= i16::MAX - 1
    }
}

/// Which records a reader may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    Uncommitted,
    Committed,
}

impl Isolation {
    pub(crate) fn from_level(level: i8) -> Option<Self> {
        match level {
            0 => Some(Self::Uncommitted),
            1 => Some(Self::Committed),
            _ => None,
        }
    }
}
