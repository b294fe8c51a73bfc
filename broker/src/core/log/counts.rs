//! Counting what a read-committed consumer would get, without reading a batch twice.

use std::collections::VecDeque;

use ktrial_wire::Batch;

use super::{Partition, stored_records};

/// Running totals of the records in deliverable batches. They are brought up to date when someone
/// asks, so that writes do not pay for them.
#[derive(Debug, Default)]
pub(super) struct RecordCounts {
    /// The base offset of each batch, with the total of the batches before it.
    totals: VecDeque<(i64, u64)>,
    total: u64,
    /// The stable offset when they were last brought up to date.
    counted_to: i64,
}

impl RecordCounts {
    pub(super) fn drop_before(&mut self, offset: i64) {
        self.totals.drain(..self.index_of(offset));
    }

    fn index_of(&self, offset: i64) -> usize {
        self.totals.partition_point(|&(base_offset, _)| base_offset < offset)
    }
}

impl Partition {
    /// How many records a read-committed consumer gets from `offset` on.
    pub(crate) fn count_deliverable(&self, offset: i64) -> u64 {
        let offset = offset.max(self.start_offset());
        self.count_in_batches_from(offset) + self.count_in_batch_around(offset)
    }

    /// Whether it gets any. This looks inside a batch only if no later one settles it.
    pub(crate) fn has_deliverable(&self, offset: i64) -> bool {
        let offset = offset.max(self.start_offset());
        self.count_in_batches_from(offset) > 0 || self.count_in_batch_around(offset) > 0
    }

    fn count_in_batches_from(&self, offset: i64) -> u64 {
        let counts = &mut *self.counts.borrow_mut();
        let stable_offset = self.stable_offset();
        if counts.counted_to < stable_offset {
            for batch in self.deliverable_batches(counts.counted_to..stable_offset) {
                counts.totals.push_back((batch.header().base_offset, counts.total));
                counts.total += batch.header().record_count as u64;
            }
            counts.counted_to = stable_offset;
        }
        let first = counts.totals.get(counts.index_of(offset));
        first.map_or(0, |(_, earlier)| counts.total - earlier)
    }

    /// The records from `offset` on in a batch that starts before it.
    fn count_in_batch_around(&self, offset: i64) -> u64 {
        let around = self.batch_at(offset).filter(|batch| batch.header().base_offset < offset);
        let Some(end) = around.map(|batch| batch.header().last_offset() + 1) else { return 0 };
        let count = |batch: &Batch| {
            stored_records(batch).iter().filter(|record| record.offset >= offset).count() as u64
        };
        self.deliverable_batches(offset..end.min(self.stable_offset())).map(count).sum()
    }
}
