//! One partition: its batches, and what is derived from them.

mod snapshot;

use std::cell::RefCell;
use std::ops::Range;

use ktrial_wire::sorted::SortedSet;
use ktrial_wire::{Attributes, Batch, ErrorCode, Marker, Outcome, Record};

pub(crate) use self::snapshot::PartitionSnapshot;
use super::aborted::{AbortedIndex, AbortedTxn};
use super::batches::Batches;
use super::counts::RecordCounts;
use super::leadership::Leadership;
use super::producers::Producers;
use super::replicas::Extent;
use super::segments::{Segment, Segments};
use super::skew::Skews;
use super::stored::stored_records;
use crate::core::settings::TopicSettings;
use crate::core::types::{BrokerId, Isolation, Millis, TopicPartition};

#[derive(Debug)]
pub(crate) struct Partition {
    pub(crate) id: TopicPartition,
    pub(crate) leadership: Leadership,
    pub(crate) producers: Producers,
    batches: Batches,
    aborted: AbortedIndex,
    pub(super) counts: RefCell<RecordCounts>,
    start_offset: i64,
    end_offset: i64,
    high_watermark: i64,
    /// The offsets of each transaction whose marker is not yet below the high watermark.
    unreplicated_transactions: Vec<Range<i64>>,
    pub(super) segments: Segments,
    pub(super) skews: Skews,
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
    /// The next batch, and how many of its bytes fill the rest of the allowance.
    pub(crate) partial: Option<(Batch, usize)>,
    /// The size of the whole batches and the partial one.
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
            counts: RefCell::default(),
            start_offset: 0,
            end_offset: 0,
            high_watermark: 0,
            unreplicated_transactions: Vec::new(),
            segments: Segments::default(),
            skews: Skews::default(),
            compacted_to: 0,
            next_horizon: None,
        }
    }

    pub(crate) fn start_offset(&self) -> i64 {
        self.start_offset
    }

    /// The next offset to be written.
    pub(crate) fn end_offset(&self) -> i64 {
        self.end_offset
    }

    /// The offset below which records are committed: enough replicas have them to be read.
    pub(crate) fn high_watermark(&self) -> i64 {
        self.high_watermark
    }

    /// The offset below which every transaction has ended, with a marker that is committed.
    pub(crate) fn stable_offset(&self) -> i64 {
        let ending = self.unreplicated_transactions.iter();
        let ending = ending.map(|offsets| self.first_kept(offsets.start));
        ending.fold(self.first_open_offset().min(self.high_watermark), i64::min)
    }

    /// The offset below which every transaction has a marker.
    fn first_open_offset(&self) -> i64 {
        self.producers.oldest_open().map_or(self.end_offset, |(first, _)| self.first_kept(first))
    }

    /// If the log now starts inside a transaction, Kafka gives the start of that batch.
    fn first_kept(&self, first_offset: i64) -> i64 {
        if first_offset >= self.start_offset {
            return first_offset;
        }
        self.batches().next().map_or(self.end_offset, |batch| batch.header().base_offset)
    }

    /// What the leader has.
    pub(crate) fn extent(&self) -> Extent {
        Extent {
            end_offset: self.end_offset,
            high_watermark: self.high_watermark,
            stable_offset: self.stable_offset(),
        }
    }

    /// What the replica on `broker` has.
    pub(crate) fn extent_on(&self, broker: BrokerId) -> Extent {
        self.leadership.replicas().extent_of(broker).unwrap_or_else(|| self.extent())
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
        self.segments.push(Segment::of(&batch, &self.skews, now), settings);
        self.end_offset = header.last_offset() + 1;
        if !header.attributes.has(Attributes::CONTROL) {
            self.producers.apply_batch(&header, self.skews.timestamp_of(&header));
        } else if let Some(marker) = Marker::from_batch(&batch)
            && let Some(first_offset) = self.producers.apply_marker(&marker, header.max_timestamp)
        {
            self.unreplicated_transactions.push(first_offset..self.end_offset);
            if marker.outcome == Outcome::Abort {
                self.aborted.push(AbortedTxn {
                    producer_id: marker.producer_id,
                    first_offset,
                    last_offset: header.base_offset,
                    stable_offset: self.first_open_offset(),
                });
            }
        }
        self.batches.push(batch, settings.index_interval_bytes);
        self.advance_high_watermark(settings);
        debug_assert!(
            was_stable <= Some(self.stable_offset()),
            "{} hid what it had shown",
            self.id
        );
        self.assert_offsets_in_order();
    }

    pub(super) fn advance_high_watermark(&mut self, settings: &TopicSettings) {
        let replicas = self.leadership.replicas();
        if let Some(offset) = replicas.replicated_to(self.end_offset, settings.min_in_sync_replicas)
        {
            debug_assert!(offset >= self.high_watermark, "{} lost a committed record", self.id);
            self.high_watermark = offset;
            self.unreplicated_transactions.retain(|offsets| offsets.end > offset);
        }
    }

    /// Drops what lies at or beyond `offset`, and all that was derived from it.
    pub(super) fn truncate(&mut self, offset: i64) {
        let tail = self.batches.range(offset..self.end_offset);
        let writers: SortedSet<_> = tail.map(|batch| batch.header().producer_id).collect();
        self.end_offset = offset;
        self.high_watermark = self.high_watermark.min(offset);
        self.compacted_to = self.compacted_to.min(offset);
        self.batches.truncate(offset);
        self.aborted.truncate(offset);
        self.counts = RefCell::default();
        self.unreplicated_transactions.retain(|offsets| offsets.end <= offset);
        self.segments.truncate(offset);
        self.segments.resize(|offsets| self.batches.size_of(offsets));
        self.replay_producers(&writers);
        self.leadership.truncate(offset);
        let extent = self.extent();
        self.leadership.replicas_mut().truncate(extent);
        self.assert_offsets_in_order();
    }

    /// Learns some producers' state from the log alone.
    fn replay_producers(&mut self, ids: &SortedSet<i64>) {
        ids.iter().for_each(|&id| self.producers.remove(id));
        let batches = self.batches.range(self.start_offset..self.end_offset);
        for batch in batches.filter(|batch| ids.contains(&batch.header().producer_id)) {
            if !batch.header().attributes.has(Attributes::CONTROL) {
                self.producers.apply_batch(batch.header(), self.skews.timestamp_of(batch.header()));
            } else if let Some(marker) = Marker::from_batch(batch) {
                self.producers.apply_marker(&marker, batch.header().max_timestamp);
            }
        }
    }

    /// Drops what lies below `offset`. Producers are remembered all the same.
    pub(super) fn start_at(&mut self, offset: i64) {
        if offset > self.start_offset {
            self.start_offset = offset;
            self.end_offset = self.end_offset.max(offset);
            self.high_watermark = self.high_watermark.max(offset);
            self.batches.drop_before(offset);
            self.aborted.drop_before(offset);
            self.counts.get_mut().drop_before(offset);
            self.segments.drop_before(offset);
            self.skews.drop_before(offset);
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
        self.counts = RefCell::default();
        self.segments.resize(|offsets| self.batches.size_of(offsets));
        self.compacted_to = end;
        self.next_horizon = compacted.next_horizon;
        self.assert_offsets_in_order();
    }

    fn assert_offsets_in_order(&self) {
        debug_assert!(
            (self.start_offset..=self.end_offset).contains(&self.high_watermark),
            "the high watermark of {} is outside its log",
            self.id
        );
    }

    pub(crate) fn size_of(&self, offsets: Range<i64>) -> usize {
        self.batches.size_of(offsets)
    }

    pub(super) fn footprint(&self) -> Footprint {
        Footprint { bytes: self.size_of(0..self.end_offset), start_offset: self.start_offset }
    }

    /// Every batch, markers and aborted ones included.
    pub(crate) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.batches.range(self.start_offset..self.end_offset)
    }

    /// Serves a fetch from a replica that has `extent`.
    ///
    /// Kafka finds the end of a fetch through a sparse index, so it also lists transactions that
    /// begin up to an index interval later. Clients must cope with those, so they are listed here.
    pub(crate) fn read(
        &self,
        offset: i64,
        isolation: Isolation,
        extent: Extent,
        allowance: Allowance,
    ) -> Result<Excerpt, ErrorCode> {
        if !(self.start_offset..=extent.end_offset).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        let mut excerpt = Excerpt::default();
        let mut size = 0;
        for batch in
            self.batches.range(offset..extent.visible_end(isolation)).take(allowance.batches)
        {
            if size + batch.size() > allowance.bytes && !(size == 0 && allowance.at_least_one) {
                if size == 0 {
                    return Ok(excerpt);
                }
                let room = allowance.bytes.saturating_sub(size);
                excerpt.partial = (room > 0).then(|| (batch.clone(), room));
                size += room;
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

    /// The batch that holds `offset`, or else the next.
    pub(super) fn batch_at(&self, offset: i64) -> Option<&Batch> {
        self.batches.range(offset..self.end_offset).next()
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
        let mut candidates = self.batches.reaching(timestamp);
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
        self.locate(self.batches.newest_timestamp()?)
    }
}
