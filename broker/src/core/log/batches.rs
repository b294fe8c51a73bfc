//! A partition's batches, found by offset and measured in bytes.

use std::collections::VecDeque;
use std::ops::Range;

use ktrial_wire::Batch;

use super::stored_as_fields;
use crate::core::types::Millis;

#[derive(Debug, Default)]
pub(super) struct Batches {
    stored: VecDeque<Stored>,
    /// The position after the last batch.
    end_position: u64,
    /// The position of the last batch in the sparse index that Kafka would keep.
    last_indexed: u64,
    first_indexed: Option<u64>,
}

#[derive(Debug)]
struct Stored {
    /// Where the batch would start if the log were one file.
    position: u64,
    /// The greatest timestamp of this batch and those before it.
    newest_timestamp: Millis,
    indexed: bool,
    batch: Batch,
}

/// The index that Kafka would keep, as the journal stores it.
#[derive(Debug)]
pub(super) struct SparseIndex {
    start_position: u64,
    first_indexed: Option<u64>,
    last_indexed: u64,
    /// The base offsets of the batches in it.
    offsets: Vec<i64>,
}

stored_as_fields!(SparseIndex { start_position, first_indexed, last_indexed, offsets });

impl Batches {
    pub(super) fn push(&mut self, batch: Batch, index_interval: usize) {
        debug_assert!(
            self.stored
                .back()
                .is_none_or(|last| last.batch.header().last_offset() < batch.header().base_offset),
            "batches must be in the order of their offsets, with none overlapping"
        );
        let position = self.end_position;
        let indexed = position - self.last_indexed > index_interval as u64;
        if indexed {
            self.last_indexed = position;
            self.first_indexed.get_or_insert(position);
        }
        self.end_position += batch.size() as u64;
        let newest_timestamp =
            self.newest_timestamp().unwrap_or(Millis::MIN).max(batch.header().max_timestamp);
        self.stored.push_back(Stored { position, newest_timestamp, indexed, batch });
    }

    /// Drops the batches that end before `offset`.
    pub(super) fn drop_before(&mut self, offset: i64) {
        self.stored.drain(..self.index_of(offset));
        if self.stored.capacity() > 4 * self.stored.len() {
            self.stored.shrink_to(2 * self.stored.len());
        }
        let mut newest = Millis::MIN;
        for stored in &mut self.stored {
            newest = newest.max(stored.batch.header().max_timestamp);
            if std::mem::replace(&mut stored.newest_timestamp, newest) == newest {
                break;
            }
        }
    }

    /// Drops the batches that end at or beyond `offset`.
    pub(super) fn truncate(&mut self, offset: i64) {
        self.end_position = self.position_of(offset);
        self.stored.truncate(self.index_of(offset));
        self.first_indexed = self.first_indexed.filter(|&first| first < self.end_position);
        let last = self.stored.iter().rfind(|stored| stored.indexed);
        self.last_indexed = last.map_or(self.last_indexed.min(self.end_position), |it| it.position);
    }

    pub(super) fn replace_before(
        &mut self,
        offset: i64,
        batches: Vec<Batch>,
        index_interval: usize,
    ) {
        let rest = self.stored.split_off(self.index_of(offset));
        *self = Self::default();
        for batch in batches.into_iter().chain(rest.into_iter().map(|stored| stored.batch)) {
            self.push(batch, index_interval);
        }
    }

    /// The batches from the one that holds `offsets.start` to the last that ends inside `offsets`.
    pub(super) fn range(&self, offsets: Range<i64>) -> impl Iterator<Item = &Batch> {
        let start = self.index_of(offsets.start);
        self.stored.range(start..self.index_of(offsets.end).max(start)).map(|stored| &stored.batch)
    }

    /// The batches that have a timestamp of at least `timestamp`.
    pub(super) fn reaching(&self, timestamp: Millis) -> impl Iterator<Item = &Batch> {
        let first = self.stored.partition_point(|stored| stored.newest_timestamp < timestamp);
        let batches = self.stored.range(first..).map(|stored| &stored.batch);
        batches.filter(move |batch| batch.header().max_timestamp >= timestamp)
    }

    pub(super) fn newest_timestamp(&self) -> Option<Millis> {
        self.stored.back().map(|last| last.newest_timestamp)
    }

    /// The size of [`range`](Self::range).
    pub(super) fn size_of(&self, offsets: Range<i64>) -> usize {
        self.position_of(offsets.end).saturating_sub(self.position_of(offsets.start)) as usize
    }

    /// The first indexed batch that starts at least `bytes` after the one that holds `offset`.
    pub(super) fn indexed_beyond(&self, offset: i64, bytes: usize) -> Option<&Batch> {
        let position = self.position_of(offset).saturating_add(bytes as u64);
        // Kafka's binary search never compares its first entry, and so passes over an exact match.
        let position = position.saturating_add((self.first_indexed == Some(position)).into());
        let index = self.stored.partition_point(|stored| stored.position < position);
        self.stored.range(index..).find(|stored| stored.indexed).map(|stored| &stored.batch)
    }

    pub(super) fn sparse_index(&self) -> SparseIndex {
        let indexed = self.stored.iter().filter(|stored| stored.indexed);
        SparseIndex {
            start_position: self.position_of(0),
            first_indexed: self.first_indexed,
            last_indexed: self.last_indexed,
            offsets: indexed.map(|stored| stored.batch.header().base_offset).collect(),
        }
    }

    /// `None` if the index does not fit the batches.
    pub(super) fn restore_sparse_index(&mut self, index: SparseIndex) -> Option<()> {
        self.end_position = index.start_position;
        for stored in &mut self.stored {
            stored.position = self.end_position;
            stored.indexed =
                index.offsets.binary_search(&stored.batch.header().base_offset).is_ok();
            self.end_position += stored.batch.size() as u64;
        }
        (self.first_indexed, self.last_indexed) = (index.first_indexed, index.last_indexed);
        (self.last_indexed <= self.end_position).then_some(())
    }

    fn index_of(&self, offset: i64) -> usize {
        self.stored.partition_point(|stored| stored.batch.header().last_offset() < offset)
    }

    fn position_of(&self, offset: i64) -> u64 {
        self.stored.get(self.index_of(offset)).map_or(self.end_position, |stored| stored.position)
    }
}
