//! Where Kafka would start a new file. Retention and compaction work on whole segments.

use std::collections::VecDeque;

use ktrial_wire::Batch;

use super::skew::Skews;
use super::stored_as_fields;
use crate::core::settings::TopicSettings;
use crate::core::types::Millis;

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    /// The offset after its last batch.
    pub(super) end_offset: i64,
    pub(super) bytes: usize,
    pub(super) first_timestamp: Millis,
    pub(super) newest_timestamp: Millis,
}

/// A partition's segments, oldest first. The last is the active one, which takes new batches.
#[derive(Clone, Debug, Default)]
pub(super) struct Segments(VecDeque<Segment>);

stored_as_fields!(Segment { end_offset, bytes, first_timestamp, newest_timestamp });
stored_as_fields!(Segments { 0 });

impl Segment {
    /// A segment of one batch. One without a timestamp counts as written `now`.
    pub(super) fn of(batch: &Batch, skews: &Skews, now: Millis) -> Self {
        let header = batch.header();
        let timestamp = if header.max_timestamp < 0 { now } else { skews.timestamp_of(header) };
        Self {
            end_offset: header.last_offset() + 1,
            bytes: batch.size(),
            first_timestamp: timestamp,
            newest_timestamp: timestamp,
        }
    }
}

impl Segments {
    pub(super) fn push(&mut self, next: Segment, settings: &TopicSettings) {
        let has_room = |active: &&mut Segment| {
            active.bytes + next.bytes <= settings.segment_bytes
                && next.first_timestamp - active.first_timestamp <= settings.segment_age_ms()
        };
        match self.0.back_mut().filter(has_room) {
            Some(active) => {
                active.end_offset = next.end_offset;
                active.bytes += next.bytes;
                active.newest_timestamp = active.newest_timestamp.max(next.newest_timestamp);
            }
            None => self.0.push_back(next),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Segment> + Clone {
        self.0.iter().copied()
    }

    /// All but the active one.
    pub(super) fn closed(&self) -> impl Iterator<Item = Segment> {
        self.iter().take(self.0.len().saturating_sub(1))
    }

    pub(super) fn drop_before(&mut self, offset: i64) {
        self.0.drain(..self.0.partition_point(|segment| segment.end_offset <= offset));
    }

    /// Has no segment end beyond `offset`. They must be resized next.
    pub(super) fn truncate(&mut self, offset: i64) {
        for segment in self.0.iter_mut().rev().take_while(|segment| segment.end_offset > offset) {
            segment.end_offset = offset;
        }
    }

    /// Takes each segment's size from `size_of`, after batches have gone, and drops the empty.
    pub(super) fn resize(&mut self, size_of: impl Fn(std::ops::Range<i64>) -> usize) {
        let mut start = 0;
        self.0.retain_mut(|segment| {
            segment.bytes = size_of(start..segment.end_offset);
            start = segment.end_offset;
            segment.bytes > 0
        });
    }
}
