//! The archive's batches, and what became of each.

use std::sync::Arc;

use bytes::Bytes;
use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{Batch, Marker, Outcome};

use super::needs::Needs;
use crate::core::types::TopicPartition;
use crate::history::event::{Event, EventKind, Read, Removal};
use crate::history::weight::weight;

/// A batch no larger than this is kept whole, since its digests would save next to nothing.
const SMALL_BATCH_BYTES: usize = 256;

/// What stands for the records of a batch, under the name of each [`Digest`](super::Digest).
pub(crate) type Digests = [(Arc<str>, Batch)];

#[derive(Clone, Debug)]
pub(crate) struct ArchivedBatch {
    /// It shares its records with the log. If it has digests, it has only its header.
    pub(crate) stored: Arc<Event>,
    pub(crate) digests: Option<Arc<Digests>>,
    /// That of its marker, if the archive has taken one.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) is_from_client: bool,
    /// Whether such a fetch brought it to a client, before any of its records was removed.
    pub(crate) was_read_committed: bool,
    pub(crate) was_read_uncommitted: bool,
    must_stay_whole: bool,
}

#[derive(Debug, Default)]
pub(super) struct Logs {
    batches: Vec<ArchivedBatch>,
    by_topic: SortedMap<Arc<str>, SortedMap<i32, Log>>,
    bytes: usize,
}

#[derive(Debug, Default)]
struct Log {
    /// The last offset of each batch, and its index among those of all logs.
    batches: Vec<(i64, usize)>,
    /// The indexes of the batches that wait for a marker, by their producer's id.
    unmarked: SortedMap<i64, Vec<usize>>,
    /// The offset after all that the archive has taken, markers and coordinators' records included.
    end_offset: i64,
    /// No record at or beyond this offset has been removed.
    intact_from: i64,
    was_fetched: bool,
}

impl Logs {
    pub(super) fn batches(&self) -> &[ArchivedBatch] {
        &self.batches
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn end_offset(&self, partition: &TopicPartition) -> i64 {
        let log = self.by_topic.get(&partition.topic).and_then(|logs| logs.get(&partition.index));
        log.map_or(0, |log| log.end_offset)
    }

    pub(super) fn extend_to(&mut self, partition: &TopicPartition, end_offset: i64) {
        let (log, _) = self.log(partition);
        log.end_offset = log.end_offset.max(end_offset);
    }

    pub(super) fn batch(&mut self, event: &Arc<Event>, partition: &TopicPartition, batch: &Batch) {
        let (index, header) = (self.batches.len(), batch.header());
        let (log, _) = self.log(partition);
        log.batches.push((header.last_offset(), index));
        if header.is_in_transaction() {
            log.unmarked.entry(header.producer_id).or_default().push(index);
        }
        self.bytes += weight(&event.kind);
        self.batches.push(ArchivedBatch {
            stored: event.clone(),
            digests: None,
            outcome: None,
            is_from_client: false,
            was_read_committed: false,
            was_read_uncommitted: false,
            must_stay_whole: false,
        });
    }

    pub(super) fn marker(&mut self, partition: &TopicPartition, marker: &Marker) {
        let (log, batches) = self.log(partition);
        for index in log.unmarked.remove(&marker.producer_id).unwrap_or_default() {
            batches[index].outcome = Some(marker.outcome);
        }
    }

    pub(super) fn sent_by_client(&mut self, event: u64) {
        if let Ok(index) = self.batches.binary_search_by_key(&event, |it| it.stored.number) {
            self.batches[index].is_from_client = true;
        }
    }

    pub(super) fn keep_whole(&mut self, partition: &TopicPartition, offset: i64) {
        let (log, batches) = self.log(partition);
        if let Some(&(_, index)) = log.batches.get(log.batches_below(offset)) {
            batches[index].must_stay_whole = true;
        }
    }

    /// Says whether the fetch has to be kept: as the sign that the log was read at all, or because
    /// it matters whether it came before a removal or after.
    pub(super) fn read(&mut self, read: &Read, committed_only: bool) -> bool {
        let (log, batches) = self.log(&read.partition);
        if !std::mem::replace(&mut log.was_fetched, true) || read.first < log.intact_from {
            return true;
        }
        let served = log.batches_below(read.first)..log.batches_below(read.last + 1);
        for &(_, index) in &log.batches[served] {
            batches[index].was_read_committed |= committed_only;
            batches[index].was_read_uncommitted |= !committed_only;
        }
        false
    }

    pub(super) fn remove_records(&mut self, removal: &Removal, needs: &Needs) {
        let (log, _) = self.log(&removal.partition);
        let end = removal.compacted.last().map_or(removal.start_offset, |gap| gap.end);
        let first = log.batches_below(log.intact_from);
        log.intact_from = log.intact_from.max(end);
        let removed = log.batches[first..log.batches_below(log.intact_from)].to_vec();
        for (_, index) in removed {
            self.digest(index, needs);
        }
    }

    pub(super) fn delete_topic(&mut self, name: &str, needs: &Needs) {
        let logs = self.by_topic.remove(name).unwrap_or_default().into_values();
        for (_, index) in logs.flat_map(|log| log.batches) {
            self.digest(index, needs);
        }
    }

    /// Lets go of records that the log no longer shares.
    fn digest(&mut self, index: usize, needs: &Needs) {
        let archived = &mut self.batches[index];
        let Event { number, at, kind: EventKind::Stored(partition, batch) } = &*archived.stored
        else {
            return;
        };
        if archived.must_stay_whole || batch.size() <= SMALL_BATCH_BYTES {
            return;
        }
        let Some(mut digests) = needs.digests_of(&partition.topic, batch) else { return };
        let mut bytes = 0;
        for next in 0..digests.len() {
            match digests[..next].iter().find(|(_, earlier)| *earlier == digests[next].1) {
                Some((_, same)) => digests[next].1 = same.clone(),
                None => bytes += digests[next].1.size(),
            }
        }
        let Some(saved) = batch.body().len().checked_sub(bytes) else { return };
        let kind = EventKind::Stored(partition.clone(), Batch::new(*batch.header(), Bytes::new()));
        archived.stored = Arc::new(Event { number: *number, at: *at, kind });
        archived.digests = Some(digests.into());
        self.bytes -= saved;
    }

    fn log(&mut self, partition: &TopicPartition) -> (&mut Log, &mut [ArchivedBatch]) {
        let logs = self.by_topic.entry(partition.topic.clone()).or_default();
        (logs.entry(partition.index).or_default(), &mut self.batches)
    }
}

impl Log {
    /// How many batches end below `offset`.
    fn batches_below(&self, offset: i64) -> usize {
        self.batches.partition_point(|&(last_offset, _)| last_offset < offset)
    }
}
