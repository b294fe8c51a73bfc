//! Telling the age of records whose producer's clock did not move when the cluster's did.
//!
//! Retention and the expiry of producers go by the timestamps in records. After the cluster's clock
//! has been advanced by a week, all that a real client writes would look a week old.

use ktrial_wire::BatchHeader;

use super::stored_as_fields;
use crate::core::types::Millis;

/// How far the writers of a partition's batches were behind the cluster's clock.
///
/// Each entry holds from its offset up to that of the next. It is empty until the clock is moved.
#[derive(Clone, Debug, Default)]
pub(super) struct Skews(Vec<(i64, Millis)>);

stored_as_fields!(Skews { 0 });

impl Skews {
    /// Notes a batch that is written `now`. Its writer is taken to follow whichever clock, the moved
    /// or the real one, is nearer to its timestamp.
    pub(super) fn note(&mut self, batch: &BatchHeader, now: Millis, moved_by: Millis) {
        let is_behind = (0..now.saturating_sub(moved_by / 2)).contains(&batch.max_timestamp);
        let skew = if is_behind { moved_by } else { 0 };
        self.0.truncate(self.0.partition_point(|(from, _)| *from < batch.base_offset));
        if skew != self.at(batch.base_offset) {
            self.0.push((batch.base_offset, skew));
        }
    }

    /// A batch's newest timestamp, as the cluster's clock would have had it.
    pub(super) fn timestamp_of(&self, batch: &BatchHeader) -> Millis {
        batch.max_timestamp.saturating_add(self.at(batch.last_offset()))
    }

    pub(super) fn drop_before(&mut self, offset: i64) {
        self.0.drain(..self.begun_by(offset).saturating_sub(1));
    }

    fn at(&self, offset: i64) -> Millis {
        self.0[..self.begun_by(offset)].last().map_or(0, |(_, skew)| *skew)
    }

    fn begun_by(&self, offset: i64) -> usize {
        self.0.partition_point(|(from, _)| *from <= offset)
    }
}
