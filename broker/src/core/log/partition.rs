//! One partition: its batches, and what is derived from them.

use std::ops::Range;

use ktrial_wire::sorted::SortedSet;
use ktrial_wire::{Attributes, Batch, ErrorCode, Marker, Outcome, Record};

use super::aborted::{AbortedIndex, AbortedTxn};
use super::batches::Batches;
use super::leadership::Leadership;
use super::producers::Producers;
use super::segments::{Segment, Segments};
use super::stored::stored_records;
use crate::core::settings::TopicSettings;
use crate::core::types::{Isolation, Millis, TopicPartition};

#[derive(Debug)]
pub(crate) struct Partition {
    pub(crate) id: TopicPartition,
    pub(crate) leadership: Leadership,
    pub(crate) producers: Producers,
    batches: Batches,
    aborted: AbortedIndex,
    start_offset: i64,
    end_offset: i64,
    pub(super) segments: Segments,
    /// The offset below which it has been compacted.
    pub(crate) compacted_to: i64,
    /// When compaction may next remove a tombstone or marker.
    pub(super) next_horizon: Option<Millis>,
}

/// What a fetch gets from one partition.
#[derive(Clone, Debug, Default)]
pub(crate) struct Excerpt {
    pub(crate) batches: Vec<Batch>,
    /// Only a read-committed fetch gets this list.
    pub(crate) aborted: Option<Vec<AbortedTxn>>,
    /// How much of the fetch's allowance is used. Kafka fills it with part of the next batch.
    pub(crate) charged_bytes: usize,
}

/// How much a fetch may get from one partition.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub(crate) bytes: usize,
    pub(crate) batches: usize,
    /// Whether the first batch is served even if it is too large, so that the reader makes progress.
    pub(crate) at_least_one: bool,
}

/// A record found by its timestamp.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Located {
    pub(crate) offset: i64,
    pub(crate) timestamp: Millis,
    pub(crate) leader_epoch: i32,
}

/// What compaction leaves of the batches below some offset.
#[derive(Default)]
pub(super) struct Compacted {
    pub(super) batches: Vec<Batch>,
    /// The offsets of the markers whose transactions have no batch left.
    pub(super) spent_markers: SortedSet<i64>,
    /// When the next tombstone or spent marker may go.
    pub(super) next_horizon: Option<Millis>,
}

/// What cleaning may change about a partition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Footprint {
    pub(super) bytes: usize,
    pub(super) start_offset: i64,
}

impl Partition {
    pub(super) fn new(id: TopicPartition, leadership: Leadership) -> Self {
        Self {
            id,
            leadership,
            producers: Producers::default(),
            batches: Batches::default(),
            aborted: AbortedIndex::default(),
            start_offset: 0,
            end_offset: 0,
            segments: Segments::default(),
            compacted_to: 0,
            next_horizon: None,
        }
    }

    pub(crate) fn start_offset(&self) -> i64 {
        self.start_offset
    }

    /// The next offset to be written. It is also the high watermark, as replicas never lag.
    pub(crate) fn end_offset(&self) -> i64 {
        self.end_offset
    }

    /// The offset below which every transaction has ended.
    pub(crate) fn stable_offset(&self) -> i64 {
        let Some((first_offset, _)) = self.producers.oldest_open() else { return self.end_offset };
        // If the log now starts inside the transaction, Kafka gives the start of that batch.
        let first_kept =
            || self.batches().next().map_or(self.end_offset, |batch| batch.header().base_offset);
        if first_offset < self.start_offset { first_kept() } else { first_offset }
    }

    pub(crate) fn visible_end(&self, isolation: Isolation) -> i64 {
        match isolation {
            Isolation::Uncommitted => self.end_offset,
            Isolation::Committed => self.stable_offset(),
        }
    }

    /// The greatest leader epoch up to `epoch`, and the offset at which it ended.
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        self.leadership.end_of(epoch, self.end_offset)
    }

    /// Adds a batch that has been checked and given the end offset.
    pub(super) fn apply(&mut self, batch: Batch, settings: &TopicSettings, now: Millis) {
        let header = *batch.header();
        debug_assert!(header.base_offset >= self.end_offset, "{} reused an offset", self.id);
        let was_stable = cfg!(debug_assertions).then(|| self.stable_offset());
        self.segments.push(Segment::of(&batch, now), settings);
        self.end_offset = header.last_offset() + 1;
        if !header.attributes.has(Attributes::CONTROL) {
            self.producers.apply_batch(&header);
        } else if let Some(marker) = Marker::from_batch(&batch)
            && let Some(first_offset) = self.producers.apply_marker(&marker, header.max_timestamp)
            && marker.outcome == Outcome::Abort
        {
            self.aborted.push(AbortedTxn {
                producer_id: marker.producer_id,
                first_offset,
                last_offset: header.base_offset,
                stable_offset: self.stable_offset(),
            });
        }
        self.batches.push(batch, settings.index_interval_bytes);
        debug_assert!(
            was_stable <= Some(self.stable_offset()),
            "{} hid what it had shown",
            self.id
        );
        self.assert_offsets_in_order();
    }

    /// Drops what lies below `offset`. Producers are remembered all the same.
    pub(super) fn start_at(&mut self, offset: i64) {
        if offset > self.start_offset {
            self.start_offset = offset;
            self.end_offset = self.end_offset.max(offset);
            self.batches.drop_before(offset);
            self.aborted.drop_before(offset);
            self.segments.drop_before(offset);
            self.leadership.start_at(offset);
            self.assert_offsets_in_order();
        }
    }

    pub(super) fn replace_below(
        &mut self,
        end: i64,
        compacted: Compacted,
        settings: &TopicSettings,
    ) {
        self.batches.replace_before(end, compacted.batches, settings.index_interval_bytes);
        self.aborted.drop_ended_at(&compacted.spent_markers);
        self.segments.resize(|offsets| self.batches.size_of(offsets));
        self.compacted_to = end;
        self.next_horizon = compacted.next_horizon;
        self.assert_offsets_in_order();
    }

    /// The stable offset has no lower bound here: it lies below the start of the log when that start
    /// falls inside a batch of an open transaction.
    fn assert_offsets_in_order(&self) {
        debug_assert!(self.start_offset <= self.end_offset, "{} starts past its end", self.id);
        debug_assert!(
            self.stable_offset() <= self.end_offset,
            "{} is stable past its end",
            self.id
        );
    }

    pub(super) fn size_of(&self, offsets: Range<i64>) -> usize {
        self.batches.size_of(offsets)
    }

    pub(super) fn footprint(&self) -> Footprint {
        Footprint { bytes: self.size_of(0..self.end_offset), start_offset: self.start_offset }
    }

    /// Every batch, markers and aborted ones included.
    pub(crate) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.batches.range(self.start_offset..self.end_offset)
    }

    /// How many bytes a fetch from `offset` could get.
    pub(crate) fn readable_bytes(&self, offset: i64, isolation: Isolation) -> usize {
        self.batches.size_of(offset..self.visible_end(isolation))
    }

    /// Serves a fetch.
    ///
    /// Kafka finds the end of a fetch through a sparse index, so it also lists transactions that
    /// begin up to an index interval later. Clients must cope with those, so they are listed here.
    pub(crate) fn read(
        &self,
        offset: i64,
        isolation: Isolation,
        allowance: Allowance,
    ) -> Result<Excerpt, ErrorCode> {
        if !(self.start_offset..=self.end_offset).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        let mut excerpt = Excerpt::default();
        let mut size = 0;
        for batch in self.batches.range(offset..self.visible_end(isolation)).take(allowance.batches)
        {
            if size + batch.size() > allowance.bytes && !(size == 0 && allowance.at_least_one) {
                if size == 0 {
                    return Ok(excerpt);
                }
                size = size.max(allowance.bytes);
                break;
            }
            size += batch.size();
            excerpt.batches.push(batch.clone());
        }
        excerpt.charged_bytes = size;
        excerpt.aborted = (isolation == Isolation::Committed).then(|| {
            if excerpt.batches.is_empty() {
                return Vec::new();
            }
            let unlisted = self.batches.indexed_beyond(offset, size);
            let end = unlisted.map_or(self.end_offset, |batch| batch.header().last_offset());
            self.aborted.overlapping(offset..end)
        });
        Ok(excerpt)
    }

    /// The data batches in `offsets` that are not aborted. Those of open transactions are included.
    pub(crate) fn deliverable_batches(&self, offsets: Range<i64>) -> impl Iterator<Item = &Batch> {
        let offsets = offsets.start.max(self.start_offset)..offsets.end;
        let mut upcoming = self.aborted.overlapping(offsets.clone());
        upcoming.sort_by_key(|txn| std::cmp::Reverse(txn.first_offset));
        let mut aborting = SortedSet::new();
        self.batches.range(offsets).filter(move |batch| {
            let header = batch.header();
            while let Some(txn) = upcoming.pop_if(|txn| txn.first_offset <= header.last_offset()) {
                aborting.insert(txn.producer_id);
            }
            if header.attributes.has(Attributes::CONTROL) {
                aborting.remove(&header.producer_id);
                return false;
            }
            !aborting.contains(&header.producer_id)
        })
    }

    /// How many records a read-committed consumer gets from `offset` on.
    pub(crate) fn count_deliverable(&self, offset: i64) -> u64 {
        let offset = offset.max(self.start_offset);
        let count = |batch: &Batch| match batch.header() {
            header if header.base_offset >= offset => header.record_count as u64,
            _ => {
                let records = stored_records(batch);
                records.iter().filter(|record| record.offset >= offset).count() as u64
            }
        };
        self.deliverable_batches(offset..self.stable_offset()).map(count).sum()
    }

    /// What a read-committed consumer gets from `offset` on.
    pub(crate) fn committed_records(&self, offset: i64) -> impl Iterator<Item = Record> {
        let offset = offset.max(self.start_offset);
        self.deliverable_batches(offset..self.stable_offset())
            .flat_map(stored_records)
            .filter(move |record| record.offset >= offset)
    }

    /// The first record, or marker, with a timestamp of at least `timestamp`.
    pub(crate) fn locate(&self, timestamp: Millis) -> Option<Located> {
        let mut candidates =
            self.batches().filter(|batch| batch.header().max_timestamp >= timestamp);
        candidates.find_map(|batch| {
            let Record { offset, timestamp, .. } =
                stored_records(batch).into_iter().find(|record| {
                    record.timestamp >= timestamp && record.offset >= self.start_offset
                })?;
            Some(Located { offset, timestamp, leader_epoch: batch.header().leader_epoch })
        })
    }

    /// The first record, or marker, with the greatest timestamp.
    pub(crate) fn locate_newest(&self) -> Option<Located> {
        let newest = self.batches().map(|batch| batch.header().max_timestamp).max()?;
        self.locate(newest)
    }
}
