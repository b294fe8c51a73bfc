//! Putting back what the journal holds.
//!
//! Each step gives `None` for what ktrial cannot have written, so that a damaged journal is refused
//! before it breaks an invariant of the log.

use ktrial_wire::Batch;

use super::stored::is_decodable;
use super::{Logs, Producers, find_mut};
use crate::core::types::{Millis, TopicPartition};

impl Logs {
    pub(crate) fn restore_batch(
        &mut self,
        id: &TopicPartition,
        batch: Batch,
        now: Millis,
    ) -> Option<()> {
        let (log, settings) = find_mut(&mut self.topics, id).ok()?;
        let header = *batch.header();
        if header.base_offset < log.end_offset()
            || !(header.base_offset..i64::MAX).contains(&header.last_offset())
            || !is_decodable(&batch)
        {
            return None;
        }
        log.leadership.enter_epoch(header.leader_epoch, header.base_offset);
        self.stored_bytes += batch.size();
        log.apply(batch, settings, now);
        self.scans.producers.request(now);
        self.scans.topic_changed(settings, now);
        Some(())
    }

    pub(crate) fn restore_position(
        &mut self,
        id: &TopicPartition,
        start: i64,
        epoch: i32,
    ) -> Option<()> {
        self.delete_records(id, start).ok()?;
        let (log, _) = self.partition_mut(id).ok()?;
        let end = log.end_offset();
        log.leadership.enter_epoch(epoch, end);
        Some(())
    }

    pub(crate) fn restore_producers(
        &mut self,
        id: &TopicPartition,
        producers: Producers,
    ) -> Option<()> {
        let (log, _) = self.partition_mut(id).ok()?;
        if !producers.could_precede(log.end_offset()) {
            return None;
        }
        log.producers = producers;
        Some(())
    }
}
