//! When retention and compaction run, and how far each may go.

use ktrial_wire::ErrorCode;

use super::change::{Change, Changes, PartitionChange};
use super::compaction::compact;
use super::segments::Segment;
use super::{InternalTopic, LogEvent, Logs, Partition, find_mut};
use crate::core::settings::{Settings, TopicSettings};
use crate::core::timers::{Scan, earliest};
use crate::core::types::{Millis, TopicPartition};

/// Kafka's periodic scans. Each runs only when it may have something to do.
#[derive(Debug)]
pub(super) struct Scans {
    /// A producer's age is that of its records' timestamps, so expiring producers on time would
    /// forget at once one that writes old records.
    pub(super) producers: Scan,
    pub(super) retention: Scan,
    pub(super) compaction: Scan,
}

/// Does one kind of cleaning to a partition, and says when there will next be any to do.
type Cleanup = fn(&mut Partition, &TopicSettings, Millis, &mut Changes) -> Option<Millis>;

impl Scans {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            producers: Scan::every(settings.producer_check_interval_ms),
            retention: Scan::every(settings.retention_check_interval_ms),
            compaction: Scan::every(settings.cleaner_interval_ms),
        }
    }

    pub(super) fn topic_changed(&mut self, settings: &TopicSettings, now: Millis) {
        if settings.cleanup.delete {
            self.retention.request(now);
        }
        if settings.cleanup.compact {
            self.compaction.request(now);
        }
    }
}

impl Logs {
    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        let Scans { producers, retention, compaction } = &self.scans;
        let scan = earliest([producers, retention, compaction].map(Scan::due));
        earliest([scan, self.lag_deadlines.next_deadline()])
    }

    pub(crate) fn fire_due(&mut self, settings: &Settings, now: Millis) {
        self.shrink_in_sync_sets(now);
        if self.scans.producers.is_due(now) {
            let lifetime = settings.producer_expiration_ms;
            let oldest = self.expire_producers(now.saturating_sub(lifetime));
            self.scans.producers.finish(now, oldest.map(|seen| seen.saturating_add(lifetime)));
        }
        if self.scans.retention.is_due(now) {
            let next = self.clean_where(|_| true, apply_retention, now);
            self.scans.retention.finish(now, next);
        }
        if self.scans.compaction.is_due(now) {
            let next = self.clean_where(|_| settings.has_cleaner, compact_if_dirty, now);
            self.scans.compaction.finish(now, next);
        }
    }

    /// Forgets producers last seen at or before `cutoff`, and gives the oldest such time left.
    pub(crate) fn expire_producers(&mut self, cutoff: Millis) -> Option<Millis> {
        self.changes.push(|| Change::ProducersExpired { cutoff });
        earliest(self.partitions_mut().map(|log| log.producers.expire(cutoff)))
    }

    /// Applies a topic's policy as if each batch were a closed segment.
    pub(crate) fn clean_topic(&mut self, name: &str, now: Millis) -> Result<(), ErrorCode> {
        self.topic(name)?;
        self.clean_where(|topic| topic == name, clean_by_batch, now);
        self.scans.compaction.request(now);
        Ok(())
    }

    /// Drops a partition's records below `offset`, and gives the offset at which it then starts.
    pub(crate) fn delete_records(
        &mut self,
        id: &TopicPartition,
        offset: i64,
    ) -> Result<i64, ErrorCode> {
        let (log, _) = find_mut(&mut self.topics, id)?;
        let before = log.footprint();
        start_at(log, offset, &mut self.changes);
        let after = log.footprint();
        self.stored_bytes -= before.bytes - after.bytes;
        if before != after {
            self.events.push_back(LogEvent::Cleaned(id.clone()));
        }
        Ok(after.start_offset)
    }

    fn clean_where(
        &mut self,
        select: impl Fn(&str) -> bool,
        cleanup: Cleanup,
        now: Millis,
    ) -> Option<Millis> {
        let mut next = None;
        for topic in self.topics.values_mut().filter(|topic| select(&topic.name)) {
            for log in &mut topic.partitions {
                let before = log.footprint();
                next = earliest([next, cleanup(log, &topic.settings, now, &mut self.changes)]);
                let after = log.footprint();
                self.stored_bytes = self.stored_bytes + after.bytes - before.bytes;
                if before != after {
                    self.events.push_back(LogEvent::Cleaned(log.id.clone()));
                }
            }
        }
        debug_assert_eq!(
            self.stored_bytes,
            self.partitions().map(|log| log.footprint().bytes).sum::<usize>()
        );
        next
    }
}

fn apply_retention(
    log: &mut Partition,
    settings: &TopicSettings,
    now: Millis,
    changes: &mut Changes,
) -> Option<Millis> {
    let retained = retained_from(log.segments.iter(), settings, now);
    start_at(log, retained.min(log.high_watermark()), changes);
    let oldest = log
        .segments
        .iter()
        .next()
        .filter(|oldest| oldest.end_offset <= log.high_watermark())
        .filter(|_| settings.cleanup.delete && settings.retention_ms >= 0)?;
    Some(oldest.newest_timestamp.saturating_add(settings.retention_ms).saturating_add(1))
}

fn compact_if_dirty(
    log: &mut Partition,
    settings: &TopicSettings,
    now: Millis,
    changes: &mut Changes,
) -> Option<Millis> {
    if !settings.cleanup.compact {
        return None;
    }
    let closed = || log.segments.closed();
    let end = cleanable_end(closed(), log, settings, now);
    let (dirty, all) = (log.size_of(log.compacted_to..end), log.size_of(0..end));
    let first_dirty = closed().find(|segment| segment.end_offset > log.compacted_to);
    let overdue = first_dirty
        .map(|segment| segment.first_timestamp.saturating_add(settings.max_compaction_lag_ms));
    let too_young = closed().find(|segment| segment.end_offset > end);
    let comes_of_age = too_young
        .map(|segment| segment.newest_timestamp.saturating_add(settings.min_compaction_lag_ms));
    if dirty as f64 > all as f64 * settings.min_dirty_ratio
        || earliest([overdue.filter(|_| dirty > 0), due_when_idle(log)])
            .is_some_and(|due| due <= now)
    {
        compact_to(log, end.max(log.compacted_to), settings, now, changes);
    }
    earliest([overdue, comes_of_age, due_when_idle(log)].map(|due| due.filter(|&due| due > now)))
}

/// Kafka leaves an idle log alone, however old its tombstones are. Here the internal topics are an
/// exception, so that their markers do not pile up in memory.
fn due_when_idle(log: &Partition) -> Option<Millis> {
    log.next_horizon.filter(|_| InternalTopic::named(&log.id.topic).is_some())
}

fn clean_by_batch(
    log: &mut Partition,
    settings: &TopicSettings,
    now: Millis,
    changes: &mut Changes,
) -> Option<Millis> {
    let segments: Vec<_> = log.batches().map(|batch| Segment::of(batch, &log.skews, now)).collect();
    let retained = retained_from(segments.iter().copied(), settings, now);
    start_at(log, retained.min(log.high_watermark()), changes);
    if settings.cleanup.compact {
        let end = cleanable_end(segments.into_iter(), log, settings, now);
        compact_to(log, end, settings, now, changes);
    }
    None
}

/// The end of the last segment that is too old, or that the log can lose and keep its size.
fn retained_from(
    segments: impl Iterator<Item = Segment> + Clone,
    settings: &TopicSettings,
    now: Millis,
) -> i64 {
    let mut left: usize = segments.clone().map(|segment| segment.bytes).sum();
    let expired = segments.take_while(|segment| {
        left -= segment.bytes;
        let too_old =
            (0..now.saturating_sub(segment.newest_timestamp)).contains(&settings.retention_ms);
        settings.cleanup.delete
            && (too_old || (0..=left as i64).contains(&settings.retention_bytes))
    });
    expired.last().map_or(0, |segment| segment.end_offset)
}

/// Compaction stops at the first segment that has an open transaction, or records that are too young.
fn cleanable_end(
    closed: impl Iterator<Item = Segment>,
    log: &Partition,
    settings: &TopicSettings,
    now: Millis,
) -> i64 {
    let lag = settings.min_compaction_lag_ms;
    let old_enough = closed
        .take_while(|segment| lag == 0 || now.saturating_sub(segment.newest_timestamp) >= lag);
    let stable_offset = log.stable_offset();
    let ends = old_enough.map(|segment| segment.end_offset);
    ends.take_while(|&end| end <= stable_offset).last().unwrap_or(0)
}

fn start_at(log: &mut Partition, offset: i64, changes: &mut Changes) {
    if offset > log.start_offset() {
        log.start_at(offset);
        changes.push_for(log, PartitionChange::position);
    }
}

fn compact_to(
    log: &mut Partition,
    end_offset: i64,
    settings: &TopicSettings,
    now: Millis,
    changes: &mut Changes,
) {
    let delete_horizon = now.saturating_add(settings.delete_retention_ms);
    let compacted = compact(log, end_offset, now, delete_horizon);
    log.replace_below(end_offset, compacted, settings);
    changes.push_for(log, |_| PartitionChange::Compacted { end_offset, delete_horizon });
}
