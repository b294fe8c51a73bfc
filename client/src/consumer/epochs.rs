//! The leader epochs in which the records that a consumer has fetched were written.

use crate::net::{NO_EPOCH, OffsetAndEpoch};

/// Each epoch with the first offset that was read in it, in the order of their offsets.
#[derive(Debug, Default)]
pub(super) struct Epochs(Vec<(i64, i32)>);

impl Epochs {
    /// Notes that the records from `offset` on are of `epoch`.
    pub(super) fn enter(&mut self, offset: i64, epoch: i32) {
        if epoch != self.last() {
            self.0.push((offset, epoch));
        }
    }

    pub(super) fn extend(&mut self, later: Self) {
        for (offset, epoch) in later.0 {
            self.enter(offset, epoch);
        }
    }

    pub(super) fn last(&self) -> i32 {
        self.0.last().map_or(NO_EPOCH, |&(_, epoch)| epoch)
    }

    /// The epoch of the record before `offset`.
    pub(super) fn before(&self, offset: i64) -> i32 {
        self.0.iter().rfind(|&&(start, _)| start < offset).map_or(NO_EPOCH, |&(_, epoch)| epoch)
    }

    /// The first offset at which these records may differ from a leader's, given the end of the
    /// newest epoch that the leader has and that is no newer than [`last`](Self::last).
    pub(super) fn divergence(&self, leaders_end: OffsetAndEpoch) -> i64 {
        let unknown_to_it = self.0.iter().find(|&&(_, epoch)| epoch > leaders_end.leader_epoch);
        unknown_to_it.map_or(leaders_end.offset, |&(start, _)| start.min(leaders_end.offset))
    }

    pub(super) fn truncate(&mut self, offset: i64) {
        self.0.retain(|&(start, _)| start < offset);
    }
}
