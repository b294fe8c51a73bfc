//! What one partition remembers of the producers that write to it.

mod snapshot;

use std::collections::VecDeque;

use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{Attributes, BatchHeader, ErrorCode, Marker, next_sequence};

use crate::core::refusal::Refusal;
use crate::core::types::{Millis, Producer};

/// Clients keep at most this many requests in flight, so no older batch can be retried.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Clone, Debug, Default)]
pub(crate) struct Producers {
    states: SortedMap<i64, ProducerState>,
    /// The producer id of each open transaction, by its first offset.
    open: SortedMap<i64, i64>,
    first_writes: SortedMap<i64, FirstWrite>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProducerState {
    pub(crate) epoch: i16,
    pub(crate) coordinator_epoch: i32,
    /// The timestamp in its last batch, which is the client's choice.
    pub(crate) last_timestamp: Millis,
    /// The first offset of its open transaction.
    pub(crate) open_since: Option<i64>,
    recent: VecDeque<Receipt>,
}

/// What is needed to recognise a batch again and to repeat its acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    first_sequence: i32,
    last_sequence: i32,
    pub(crate) base_offset: i64,
    pub(crate) timestamp: Millis,
}

/// An attempt to open a transaction here that has not yet led to a write. It stops a later batch
/// from overtaking an earlier one that the coordinator turned away.
#[derive(Clone, Copy, Debug)]
struct FirstWrite {
    epoch: i16,
    lowest_sequence: i32,
    version_2: bool,
    since: Millis,
}

impl ProducerState {
    const UNKNOWN: Self = Self {
        epoch: -1,
        coordinator_epoch: -1,
        last_timestamp: -1,
        open_since: None,
        recent: VecDeque::new(),
    };

    pub(crate) fn last_sequence(&self) -> i32 {
        self.recent.back().map_or(-1, |receipt| receipt.last_sequence)
    }

    fn enter_epoch(&mut self, epoch: i16) {
        if self.epoch != epoch {
            self.epoch = epoch;
            self.recent.clear();
        }
    }
}

impl Producers {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (i64, &ProducerState)> {
        self.states.iter().map(|(&id, state)| (id, state))
    }

    /// The first offset and the producer id of the oldest open transaction.
    pub(crate) fn oldest_open(&self) -> Option<(i64, i64)> {
        self.open.iter().next().map(|(&offset, &id)| (offset, id))
    }

    /// Whether a replay of the log needs this batch to learn its producer's sequence or epoch.
    pub(super) fn depends_on(&self, batch: &BatchHeader) -> bool {
        self.states.get(&batch.producer_id).is_some_and(|state| match state.recent.back() {
            Some(last) => last.base_offset == batch.base_offset,
            None => {
                batch.attributes.has(Attributes::CONTROL) && batch.producer_epoch == state.epoch
            }
        })
    }

    pub(crate) fn has_open_transaction(&self, id: i64) -> bool {
        self.states.get(&id).is_some_and(|state| state.open_since.is_some())
    }

    /// Whether a transactional write must be verified with the coordinator, because it is the
    /// first of its transaction here.
    pub(crate) fn needs_verification(
        &mut self,
        producer: Producer,
        sequence: i32,
        version_2: bool,
        now: Millis,
    ) -> Result<bool, Refusal> {
        self.check_epoch(producer)?;
        let state = self.states.get(&producer.id);
        if state.is_some_and(|state| state.open_since.is_some() && state.epoch == producer.epoch) {
            return Ok(false);
        }
        let epoch = producer.epoch;
        let attempt = FirstWrite { epoch, lowest_sequence: sequence, version_2, since: now };
        let first = self.first_writes.entry(producer.id).or_insert(attempt);
        if epoch > first.epoch || (epoch == first.epoch && sequence < first.lowest_sequence) {
            first.epoch = epoch;
            first.lowest_sequence = sequence;
        }
        Ok(true)
    }

    /// The receipt of the batch that `batch` repeats. Only the numbers are compared.
    pub(super) fn find_repeat(&self, batch: &BatchHeader) -> Option<Receipt> {
        let state = self.states.get(&batch.producer_id)?;
        let sequences = (batch.base_sequence, batch.last_sequence());
        let same =
            |receipt: &&Receipt| (receipt.first_sequence, receipt.last_sequence) == sequences;
        state.recent.iter().find(same).copied().filter(|_| state.epoch == batch.producer_epoch)
    }

    pub(super) fn check_epoch(&self, producer: Producer) -> Result<(), Refusal> {
        let current = self.states.get(&producer.id).map_or(-1, |state| state.epoch);
        if producer.epoch < current {
            let Producer { id, epoch } = producer;
            let message = format!("producer {id} wrote with epoch {epoch} after epoch {current}");
            return Err(Refusal::new(ErrorCode::InvalidProducerEpoch, message));
        }
        Ok(())
    }

    /// Checks a client's batch that is not a repeat.
    pub(super) fn check_batch(&self, batch: &BatchHeader) -> Result<(), Refusal> {
        let Some(producer) = Producer::of(batch) else { return Ok(()) };
        self.check_epoch(producer)?;
        let (id, sent) = (producer.id, batch.base_sequence);
        if let Some(expected) = self.sequence_expected_instead(producer, sent) {
            let message = format!("producer {id} sent sequence {sent} where {expected} was due");
            return Err(Refusal::new(ErrorCode::OutOfOrderSequenceNumber, message));
        }
        if self.has_open_transaction(id) && !batch.attributes.has(Attributes::TRANSACTIONAL) {
            let message = format!("producer {id} wrote outside the transaction that it has open");
            return Err(Refusal::new(ErrorCode::InvalidTxnState, message));
        }
        Ok(())
    }

    /// The sequence number that the producer should have sent, unless `sent` is acceptable.
    fn sequence_expected_instead(&self, producer: Producer, sent: i32) -> Option<i32> {
        let state = self.states.get(&producer.id).filter(|state| state.epoch != -1);
        if let Some(first) = self.first_writes.get(&producer.id) {
            if first.version_2 && sent != 0 && state.is_none_or(|state| state.recent.is_empty()) {
                return Some(0);
            }
            if sent > first.lowest_sequence {
                return Some(first.lowest_sequence);
            }
        }
        // A producer of which nothing is known may start anywhere: its state may have expired.
        let expected = match state? {
            state if state.epoch == producer.epoch => next_sequence(state.last_sequence(), 1),
            _ => 0,
        };
        (sent != expected).then_some(expected)
    }

    pub(super) fn check_marker(&self, marker: &Marker) -> Result<(), ErrorCode> {
        let producer = Producer { id: marker.producer_id, epoch: marker.producer_epoch };
        self.check_epoch(producer).map_err(|refusal| refusal.error)?;
        let current = self.states.get(&producer.id).map_or(-1, |state| state.coordinator_epoch);
        if marker.coordinator_epoch < current {
            return Err(ErrorCode::TransactionCoordinatorFenced);
        }
        Ok(())
    }

    /// Takes note of a data batch that has been given its offset. Its producer ages from `timestamp`.
    pub(super) fn apply_batch(&mut self, batch: &BatchHeader, timestamp: Millis) {
        let Some(producer) = Producer::of(batch) else { return };
        let state = self.states.entry(producer.id).or_insert(ProducerState::UNKNOWN);
        state.enter_epoch(producer.epoch);
        state.last_timestamp = timestamp;
        debug_assert!(state.recent.len() <= REMEMBERED_BATCHES);
        if state.recent.len() == REMEMBERED_BATCHES {
            state.recent.pop_front();
        }
        state.recent.push_back(Receipt {
            first_sequence: batch.base_sequence,
            last_sequence: batch.last_sequence(),
            base_offset: batch.base_offset,
            timestamp: batch.max_timestamp,
        });
        if batch.attributes.has(Attributes::TRANSACTIONAL) {
            self.first_writes.remove(&producer.id);
            if state.open_since.is_none() {
                state.open_since = Some(batch.base_offset);
                let other = self.open.insert(batch.base_offset, producer.id);
                debug_assert_eq!(other, None, "two transactions begin at one offset");
            }
        }
    }

    /// Takes note of a marker, and gives the first offset of the transaction that it ends.
    pub(super) fn apply_marker(&mut self, marker: &Marker, timestamp: Millis) -> Option<i64> {
        // Under version 2, an attempt in the marker's own epoch belongs to the next transaction.
        let is_next = |first: &FirstWrite| first.version_2 && first.epoch == marker.producer_epoch;
        if !self.first_writes.get(&marker.producer_id).is_some_and(is_next) {
            self.first_writes.remove(&marker.producer_id);
        }
        let state = self.states.entry(marker.producer_id).or_insert(ProducerState::UNKNOWN);
        state.enter_epoch(marker.producer_epoch);
        state.coordinator_epoch = marker.coordinator_epoch;
        state.last_timestamp = timestamp;
        let first_offset = state.open_since.take()?;
        let opener = self.open.remove(&first_offset);
        debug_assert_eq!(opener, Some(marker.producer_id), "an open transaction was not indexed");
        Some(first_offset)
    }

    /// Forgets producers last seen at or before `cutoff`, and gives the oldest such time left.
    pub(super) fn expire(&mut self, cutoff: Millis) -> Option<Millis> {
        self.states.retain(|_, state| state.open_since.is_some() || state.last_timestamp > cutoff);
        self.first_writes.retain(|_, first| first.since > cutoff);
        let idle = self.states.values().filter(|state| state.open_since.is_none());
        let attempts = self.first_writes.values().map(|first| first.since);
        idle.map(|state| state.last_timestamp).chain(attempts).min()
    }

    /// Forgets a producer unless it has a transaction open, and says whether it did.
    pub(super) fn forget(&mut self, id: i64) -> bool {
        let idle = self.states.get(&id).is_some_and(|state| state.open_since.is_none());
        if idle {
            self.states.remove(&id);
            self.first_writes.remove(&id);
        }
        idle
    }

    /// Forgets a producer, even with a transaction open, so that the log can be replayed for it.
    pub(super) fn remove(&mut self, id: i64) {
        if let Some(first_offset) = self.states.remove(&id).and_then(|state| state.open_since) {
            self.open.remove(&first_offset);
        }
    }

    /// Drops what only the leader knew, and a follower could not learn from the log.
    pub(super) fn change_leader(&mut self) {
        self.first_writes.clear();
    }
}
