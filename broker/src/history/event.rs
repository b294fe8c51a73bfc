//! What the history keeps: requests and their answers, stored batches, and acts from outside.

use std::ops::Range;
use std::sync::Arc;

use ktrial_wire::{Batch, ErrorCode, Outcome};

use crate::core::api::Api;
use crate::core::log::{InternalTopic, Truncation};
use crate::core::security::{Mismatch, SecurityProtocol};
use crate::core::types::{ConnectionId, ListenerId, Millis, Producer, Ticket, TopicPartition};
use crate::fault::{Operation, Rule};

#[derive(Clone, Debug)]
pub(crate) struct Event {
    /// Events count from 1, in the order in which they took effect.
    pub(crate) number: u64,
    pub(crate) at: Millis,
    pub(crate) kind: EventKind,
}

#[derive(Clone, Debug)]
pub(crate) enum EventKind {
    /// A request and its answer. It follows the batches that the request stored, and precedes
    /// the markers that it caused.
    Exchange(Exchange),
    Stored(TopicPartition, Batch),
    RecordsRemoved(Removal),
    Truncated(Truncation),
    TopicDeleted(Arc<str>),
    /// A client's security settings did not fit a cluster that has this protocol.
    SecurityMismatch(Mismatch, SecurityProtocol),
    Operation(Operation),
    /// A note that says that a process has ended, and that another will take its place.
    Restart(String),
}

/// What a partition lacks after retention, compaction or DeleteRecords.
#[derive(Clone, Debug)]
pub(crate) struct Removal {
    pub(crate) partition: TopicPartition,
    pub(crate) start_offset: i64,
    /// The later offsets that compaction has emptied, now or before, in rising order.
    pub(crate) compacted: Box<[Range<i64>]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    /// The order of arrival, which a fault can make differ from that of the events.
    pub(crate) ticket: Ticket,
    pub(crate) connection: ConnectionId,
    pub(crate) listener: ListenerId,
    pub(crate) client: Arc<str>,
    pub(crate) api: Api,
    /// Its place among all requests of its kind.
    pub(crate) nth: u64,
    pub(crate) request: RequestSummary,
    pub(crate) fault: Option<Arc<Rule>>,
    /// `None` where a fault kept the request from the broker. If it is applied later, that is
    /// another event.
    pub(crate) answer: Option<Answer>,
    pub(crate) wait: Option<Box<ReplicaWait>>,
}

/// The answer was kept from the client because replicas lagged.
#[derive(Clone, Debug)]
pub(crate) struct ReplicaWait {
    /// For a request to a coordinator, its log and where that ended. A truncation below there
    /// undoes the request.
    pub(crate) coordinator_log: Option<(TopicPartition, i64)>,
    /// `None` while it waits. An error is what the client got in the place of the answer.
    pub(crate) outcome: Option<Result<(), ErrorCode>>,
}

/// What the broker answered, before any fault changed it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    pub(crate) error: Option<ErrorCode>,
    /// Whether it was sent, as it is, on a connection that was still open.
    pub(crate) heard: bool,
}

/// The facts about a request and its response that the checks need.
#[derive(Clone, Debug)]
pub(crate) enum RequestSummary {
    InitProducerId {
        id: Option<Arc<str>>,
        claimed: Option<Producer>,
        granted: Option<Producer>,
    },
    /// AddPartitionsToTxn, or AddOffsetsToTxn with [`offsets_log`].
    AddToTransaction {
        producer: Producer,
        partitions: Vec<TopicPartition>,
    },
    Produce {
        writes: Box<[Write]>,
        acks: i16,
        /// Whether it adds its partitions to the transaction itself, as under version 2.
        adds_partitions: bool,
    },
    CommitOffsets(Commit),
    /// The committed offsets that the client was given. Each is -1 where the group has none.
    OffsetFetch(Vec<GroupOffset>),
    /// DeleteGroups or OffsetDelete.
    DeleteOffsets {
        groups: Vec<Arc<str>>,
    },
    /// The partitions whose ends the client asked for, each with the offset that it was given.
    ListEndOffsets(Vec<(TopicPartition, i64)>),
    EndTxn {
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
        is_new_member: bool,
    },
    /// WriteTxnMarkers. The markers that it wrote are the events just before its own.
    WriteMarkers {
        written: u64,
    },
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) partition: TopicPartition,
    pub(crate) last_offset_delta: i32,
    pub(crate) outcome: WriteOutcome,
}

#[derive(Clone, Debug)]
pub(crate) enum WriteOutcome {
    /// There is no error if the request was lost, held or delayed, and no batch if it is unreadable.
    NotStored { error: Option<ErrorCode>, sent: Option<Box<Batch>> },
    /// `event` is the number of the event that stored it.
    Stored { offset: i64, event: u64 },
    /// The broker took it for a retry, and answered with the offset of the earlier batch.
    Repeat { offset: i64, sent: Box<Batch> },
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

#[derive(Clone, Debug)]
pub(crate) struct GroupOffset {
    pub(crate) group: Arc<str>,
    pub(crate) partition: TopicPartition,
    pub(crate) offset: i64,
}

/// The batches that a fetch got from one partition.
#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub(crate) partition: TopicPartition,
    /// The offset that the client asked for, which may lie inside the first batch.
    pub(crate) position: i64,
    pub(crate) first: i64,
    pub(crate) last: i64,
    pub(crate) only_markers: bool,
}

impl Event {
    pub(crate) fn exchange(&self) -> Option<&Exchange> {
        match &self.kind {
            EventKind::Exchange(exchange) => Some(exchange),
            _ => None,
        }
    }

    /// Whether both are requests, and this one reached the cluster first.
    pub(crate) fn arrived_before(&self, other: &Self) -> bool {
        self.exchange().zip(other.exchange()).is_some_and(|(one, other)| one.ticket < other.ticket)
    }

    /// Whether a fault or an operation is behind it.
    pub(crate) fn is_injected(&self) -> bool {
        match &self.kind {
            EventKind::Exchange(exchange) => exchange.fault.is_some(),
            EventKind::Operation(_) | EventKind::Restart(_) => true,
            EventKind::Stored(..)
            | EventKind::RecordsRemoved(_)
            | EventKind::Truncated(_)
            | EventKind::TopicDeleted(_)
            | EventKind::SecurityMismatch(..) => false,
        }
    }
}

impl Removal {
    /// Whether the partition no longer has a record at `offset`.
    pub(crate) fn covers(&self, offset: i64) -> bool {
        let next = self.compacted.partition_point(|gap| gap.end <= offset);
        offset < self.start_offset
            || self.compacted.get(next).is_some_and(|gap| gap.start <= offset)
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

/// Stands for every partition of `__consumer_offsets`, so that the checks need not know which of
/// them holds a group.
pub(crate) fn offsets_log() -> TopicPartition {
    TopicPartition::new(InternalTopic::Offsets.name(), -1)
}
