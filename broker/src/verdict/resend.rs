//! Why records that were stored without the producer hearing so were stored again.

use super::advice;
use super::finding::Blame;
use super::ledger::{Ledger, StoredBatch};
use crate::core::types::Producer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resend {
    /// The client retried, and has no producer id.
    WithoutIdempotence,
    /// The client retried under a new producer id, epoch or sequence number.
    Renumbered,
    /// The client retried as it should, and the partition no longer knew it.
    ProducerForgotten,
    /// The records were made anew, by the same process or by another.
    Remade,
}

impl Resend {
    /// `None` if the work began again in between, which no setting of a producer can help.
    ///
    /// A client's own retry keeps the timestamps of its records.
    pub(super) fn of(
        ledger: &Ledger<'_>,
        first: &StoredBatch<'_>,
        second: &StoredBatch<'_>,
        same_timestamp: bool,
    ) -> Option<Self> {
        if has_same_numbers(first, second) {
            return Some(Self::ProducerForgotten);
        }
        if ledger.resumed_between(first.stored, second.stored) {
            return None;
        }
        let [one, other] = [first, second]
            .map(|copy| Producer::of(copy.batch.header()).map(|producer| producer.id));
        Some(match (one, other) {
            _ if !same_timestamp => Self::Remade,
            (None, None) => Self::WithoutIdempotence,
            _ if one == other => Self::Renumbered,
            _ => Self::Remade,
        })
    }

    pub(super) fn cause(self) -> (Blame, &'static str) {
        match self {
            Self::WithoutIdempotence => (Blame::Application, advice::ENABLE_IDEMPOTENCE),
            Self::Renumbered => (Blame::Application, advice::RENUMBERED),
            Self::ProducerForgotten => (Blame::Fault, advice::PRODUCER_FORGOTTEN),
            Self::Remade => (Blame::Application, advice::NONE),
        }
    }
}

/// Whether one partition stored a batch twice under the same producer id, epoch and sequence.
pub(super) fn has_same_numbers(first: &StoredBatch<'_>, second: &StoredBatch<'_>) -> bool {
    let numbers = |copy: &StoredBatch<'_>| {
        let header = copy.batch.header();
        Producer::of(header).map(|producer| (copy.log, producer, header.base_sequence))
    };
    let is_retry = first.sent.is_some() && first.stored.number != second.stored.number;
    is_retry && !first.was_heard() && numbers(first).is_some() && numbers(first) == numbers(second)
}
