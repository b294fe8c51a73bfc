//! The state of one transactional id.

use std::sync::Arc;

use ktrial_wire::Outcome;
use ktrial_wire::sorted::{SortedMap, SortedSet};

use crate::core::settings::Settings;
use crate::core::types::{Millis, Producer, TopicPartition};

/// The two transaction protocols. A request's version says which one it speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TxnVersion {
    /// The client registers partitions, and keeps its epoch from one transaction to the next.
    V1,
    /// KIP-890: a write registers its partition, and every EndTxn raises the epoch.
    V2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Empty,
    Ongoing,
    /// The outcome is logged, and its markers are not all written.
    Prepare(Outcome),
    Complete(Outcome),
}

impl Phase {
    pub(crate) const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Prepare(Outcome::Commit),
        Self::Prepare(Outcome::Abort),
        Self::Complete(Outcome::Commit),
        Self::Complete(Outcome::Abort),
    ];

    /// Whether the id is between transactions.
    pub(super) fn is_idle(self) -> bool {
        matches!(self, Self::Empty | Self::Complete(_))
    }

    /// The name by which Kafka reports the phase.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Prepare(Outcome::Commit) => "PrepareCommit",
            Self::Prepare(Outcome::Abort) => "PrepareAbort",
            Self::Complete(Outcome::Commit) => "CompleteCommit",
            Self::Complete(Outcome::Abort) => "CompleteAbort",
        }
    }
}

/// What `__transaction_state` holds for a transactional id. Each record replaces the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Txn {
    pub(crate) producer: Producer,
    pub(crate) timeout_ms: i32,
    pub(crate) phase: Phase,
    /// Shared, since each change of phase makes a new `Txn`.
    pub(crate) partitions: Arc<SortedSet<TopicPartition>>,
    /// When the latest transaction began, or -1.
    pub(crate) started_at: Millis,
    pub(crate) updated_at: Millis,
    pub(crate) version: TxnVersion,
}

impl Txn {
    /// Whether the state machine has a step from `self` to `next`. `None` forgets the id.
    pub(super) fn may_become(&self, next: Option<&Self>) -> bool {
        let Some(next) = next else { return self.phase.is_idle() };
        let is_step = match (self.phase, next.phase) {
            // Under version 2, a producer may abort with no transaction open.
            (Phase::Empty | Phase::Complete(_), to) => {
                matches!(to, Phase::Empty | Phase::Ongoing | Phase::Prepare(Outcome::Abort))
            }
            (Phase::Ongoing, to) => matches!(to, Phase::Ongoing | Phase::Prepare(_)),
            (Phase::Prepare(outcome), to) => to == Phase::Complete(outcome),
        };
        // An epoch that went back would let a fenced producer write again.
        let (old, new) = (self.producer, next.producer);
        is_step && (old.is_exhausted() || new.id == old.id && new.epoch >= old.epoch)
    }

    /// When an open transaction times out, or an idle id expires.
    pub(super) fn deadline(&self, settings: &Settings) -> Option<Millis> {
        match self.phase {
            Phase::Ongoing => Some(self.started_at.saturating_add(self.timeout_ms.into())),
            Phase::Empty | Phase::Complete(_) => {
                Some(self.updated_at.saturating_add(settings.transactional_id_expiration_ms))
            }
            Phase::Prepare(_) => None,
        }
    }
}

/// What lets a coordinator recognise a retry. Kafka 4.1 does not log it, so a crash loses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Unlogged {
    /// The epoch that the current one was bumped from at the producer's own request.
    pub(super) previous_epoch: Option<i16>,
    /// The producer id before the last record.
    pub(super) previous_id: Option<i64>,
    /// The id that replaces an exhausted one once the markers are written.
    pub(super) next_id: Option<i64>,
    /// The high watermark at which the id's latest record is safe from an election.
    pub(super) logged_to: i64,
}

/// All that a coordinator knows of a transactional id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TxnMetadata {
    pub(super) txn: Txn,
    pub(super) unlogged: Unlogged,
}

/// How far the markers of one prepared transaction have got. A crash loses this, so the next
/// coordinator writes them all again.
#[derive(Debug)]
pub(super) struct PendingMarkers {
    /// The partitions whose markers are not written, or not yet replicated.
    pub(super) unwritten: SortedSet<TopicPartition>,
    /// The offset and leader epoch of each marker that waits for its partition's replicas.
    pub(super) unreplicated: SortedMap<TopicPartition, (i64, i32)>,
    /// Set while a fault holds the markers: how many may still be written.
    pub(super) allowance: Option<usize>,
}
