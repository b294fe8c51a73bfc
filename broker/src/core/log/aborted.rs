//! The index that tells read-committed consumers which records to skip.

use std::collections::VecDeque;
use std::ops::Range;

use ktrial_wire::sorted::SortedSet;

use super::stored_as_fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AbortedTxn {
    pub(crate) producer_id: i64,
    pub(crate) first_offset: i64,
    /// The offset of the abort marker.
    pub(crate) last_offset: i64,
    /// The stable offset just after the abort. No transaction aborted later began below it.
    pub(crate) stable_offset: i64,
}

/// Aborted transactions in the order of their markers.
#[derive(Clone, Debug, Default)]
pub(super) struct AbortedIndex(VecDeque<AbortedTxn>);

stored_as_fields!(AbortedTxn { producer_id, first_offset, last_offset, stable_offset });
stored_as_fields!(AbortedIndex { 0 });

impl AbortedIndex {
    /// Whether this index, which has been read back, can be that of a log that ends at `end_offset`.
    pub(super) fn could_precede(&self, end_offset: i64) -> bool {
        let markers = self.0.iter().map(|txn| txn.last_offset);
        markers.chain([end_offset]).is_sorted_by(|earlier, later| earlier < later)
    }

    pub(super) fn push(&mut self, txn: AbortedTxn) {
        debug_assert!(txn.first_offset < txn.last_offset, "a marker follows its transaction");
        // The searches below depend on this order.
        debug_assert!(self.0.back().is_none_or(|last| last.last_offset < txn.last_offset));
        self.0.push_back(txn);
    }

    pub(super) fn drop_before(&mut self, offset: i64) {
        self.0.drain(..self.0.partition_point(|txn| txn.last_offset < offset));
    }

    pub(super) fn truncate(&mut self, offset: i64) {
        self.0.truncate(self.0.partition_point(|txn| txn.last_offset < offset));
    }

    pub(super) fn drop_ended_at(&mut self, markers: &SortedSet<i64>) {
        self.0.retain(|txn| !markers.contains(&txn.last_offset));
    }

    pub(super) fn overlapping(&self, offsets: Range<i64>) -> Vec<AbortedTxn> {
        let ended_before = self.0.partition_point(|txn| txn.last_offset < offsets.start);
        let mut found = Vec::new();
        for txn in self.0.range(ended_before..) {
            if txn.first_offset < offsets.end {
                found.push(*txn);
            }
            if txn.stable_offset >= offsets.end {
                break;
            }
        }
        found
    }
}
