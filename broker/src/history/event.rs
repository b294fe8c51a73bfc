//! What the history keeps: requests and their answers, stored batches, and acts from outside.

use std::sync::Arc;

use ktrial_wire::{Batch, ErrorCode, Outcome};

use crate::core::api::Api;
use crate::core::types::{ConnectionId, Millis, Producer, Ticket, TopicPartition};
use crate::fault::{Operation, Rule};

#[derive(Clone, Debug)]
pub(crate) struct Event {
    /// Events count from 1, in the order in which they took effect.
    pub(crate) number: u64,
    pub(crate) at: Millis,
    pub(crate) what: What,
}

#[derive(Clone, Debug)]
pub(crate) enum What {
    /// It follows the batches that the request stored, and precedes the markers that it caused.
    Exchange(Exchange),
    Stored(TopicPartition, Batch),
    TopicDeleted(Arc<str>),
    Operation(Operation),
    /// A note that says that a process has ended, and that another will take its place.
    Restart(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    /// The order of arrival, which a fault can make differ from that of the events.
    pub(crate) ticket: Ticket,
    pub(crate) connection: ConnectionId,
    pub(crate) client: Arc<str>,
    pub(crate) api: Api,
    /// Its place among all requests of its kind.
    pub(crate) nth: u64,
    pub(crate) ask: Ask,
    pub(crate) fault: Option<Arc<Rule>>,
    /// `None` where a fault kept the request from the broker. If it is applied later, that is
    /// another event.
    pub(crate) answer: Option<Answer>,
}

/// What the broker answered, before any fault changed it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    pub(crate) error: Option<ErrorCode>,
    /// Whether it was sent, as it is, on a connection that was still open.
    pub(crate) heard: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Ask {
    Init {
        id: Option<Arc<str>>,
        claimed: Option<Producer>,
        granted: Option<Producer>,
    },
    /// AddPartitionsToTxn, or AddOffsetsToTxn with [`offsets_log`](super::offsets_log).
    Add {
        producer: Producer,
        partitions: Vec<TopicPartition>,
    },
    Produce {
        writes: Box<[Write]>,
        adds_partitions: bool,
    },
    Commit(Commit),
    End {
        id: Arc<str>,
        producer: Producer,
        outcome: Outcome,
    },
    Fetch {
        committed_only: bool,
        reads: Vec<Read>,
    },
    Join {
        group: Arc<str>,
    },
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) partition: TopicPartition,
    pub(crate) last_offset_delta: i32,
    pub(crate) result: Written,
}

#[derive(Clone, Debug)]
pub(crate) enum Written {
    No,
    /// By the event with this number.
    Stored {
        offset: i64,
        event: u64,
    },
    /// Acknowledged at an offset that was taken before.
    Repeat {
        offset: i64,
        sent: Box<Batch>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Commit {
    pub(crate) group: Arc<str>,
    pub(crate) names_member: bool,
    /// The producer whose transaction the offsets are part of.
    pub(crate) producer: Option<Producer>,
    pub(crate) offsets: Vec<SentOffset>,
}

#[derive(Clone, Debug)]
pub(crate) struct SentOffset {
    pub(crate) partition: TopicPartition,
    pub(crate) offset: i64,
    pub(crate) accepted: bool,
}

/// The batches that a fetch got from one partition.
#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub(crate) partition: TopicPartition,
    pub(crate) first: i64,
    pub(crate) last: i64,
    pub(crate) only_markers: bool,
}

impl Event {
    pub(crate) fn exchange(&self) -> Option<&Exchange> {
        match &self.what {
            What::Exchange(exchange) => Some(exchange),
            _ => None,
        }
    }

    /// Whether a fault or an operation is behind it.
    pub(crate) fn is_injected(&self) -> bool {
        match &self.what {
            What::Exchange(exchange) => exchange.fault.is_some(),
            What::Operation(_) | What::Restart(_) => true,
            What::Stored(..) | What::TopicDeleted(_) => false,
        }
    }
}

impl Exchange {
    pub(crate) fn error(&self) -> Option<ErrorCode> {
        self.answer.and_then(|answer| answer.error)
    }

    pub(crate) fn succeeded(&self) -> bool {
        self.answer.is_some_and(|answer| answer.error.is_none())
    }

    pub(crate) fn was_heard(&self) -> bool {
        self.answer.is_some_and(|answer| answer.heard)
    }
}
