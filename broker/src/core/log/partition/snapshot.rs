//! A partition's state as the journal stores it.

use std::ops::Range;

use super::Partition;
use crate::core::log::aborted::AbortedIndex;
use crate::core::log::batches::SparseIndex;
use crate::core::log::leadership::Leadership;
use crate::core::log::segments::Segments;
use crate::core::log::skew::Skews;
use crate::core::log::stored_as_fields;
use crate::core::types::Millis;

/// All of a partition but its batches and producers. The batches that are left cannot tell it,
/// since it also depends on those that have gone, and on the settings and the clock of their time.
#[derive(Debug)]
pub(crate) struct PartitionSnapshot {
    offsets: Range<i64>,
    high_watermark: i64,
    leadership: Leadership,
    unreplicated_transactions: Vec<Range<i64>>,
    aborted: AbortedIndex,
    index: SparseIndex,
    segments: Segments,
    skews: Skews,
    compacted_to: i64,
    next_horizon: Option<Millis>,
}

stored_as_fields!(PartitionSnapshot {
    offsets,
    high_watermark,
    leadership,
    unreplicated_transactions,
    aborted,
    index,
    segments,
    skews,
    compacted_to,
    next_horizon
});

impl Partition {
    pub(in crate::core::log) fn snapshot(&self) -> PartitionSnapshot {
        // Every field is named, so that a new one cannot be forgotten here.
        let Self {
            id: _,
            producers: _,
            counts: _,
            leadership,
            batches,
            aborted,
            start_offset,
            end_offset,
            high_watermark,
            unreplicated_transactions,
            segments,
            skews,
            compacted_to,
            next_horizon,
        } = self;
        PartitionSnapshot {
            offsets: *start_offset..*end_offset,
            high_watermark: *high_watermark,
            leadership: leadership.clone(),
            unreplicated_transactions: unreplicated_transactions.clone(),
            aborted: aborted.clone(),
            index: batches.sparse_index(),
            segments: segments.clone(),
            skews: skews.clone(),
            compacted_to: *compacted_to,
            next_horizon: *next_horizon,
        }
    }

    /// For a partition that has been given its batches. `None` if the snapshot does not fit them.
    pub(in crate::core::log) fn restore(&mut self, stored: PartitionSnapshot) -> Option<()> {
        let Range { start, end } = stored.offsets;
        let fits = (0..=stored.high_watermark).contains(&start)
            && end >= self.end_offset.max(stored.high_watermark)
            && self.size_of(0..start) == 0
            && stored.leadership.could_lead_to(end)
            && stored.aborted.could_precede(end);
        fits.then_some(())?;
        self.batches.restore_sparse_index(stored.index)?;
        (self.start_offset, self.end_offset) = (start, end);
        self.high_watermark = stored.high_watermark;
        self.leadership = stored.leadership;
        self.unreplicated_transactions = stored.unreplicated_transactions;
        self.aborted = stored.aborted;
        self.segments = stored.segments;
        self.skews = stored.skews;
        self.compacted_to = stored.compacted_to;
        self.next_horizon = stored.next_horizon;
        Some(())
    }

    pub(in crate::core::log) fn restore_replication(
        &mut self,
        leadership: Leadership,
        high_watermark: i64,
    ) -> Option<()> {
        let fits = (self.start_offset..=self.end_offset).contains(&high_watermark)
            && leadership.could_lead_to(self.end_offset);
        fits.then(|| {
            self.leadership.continue_as(leadership, self.end_offset);
            self.high_watermark = high_watermark;
            self.unreplicated_transactions.retain(|offsets| offsets.end > high_watermark);
        })
    }
}
