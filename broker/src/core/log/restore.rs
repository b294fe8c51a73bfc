//! Putting back what the journal holds, and going on from there.

use ktrial_wire::Batch;

use super::cleaning::Scans;
use super::compaction::compact;
use super::replicas::Replicas;
use super::stored::is_decodable;
use super::{Logs, PartitionChange, find_mut};
use crate::core::brokers::Brokers;
use crate::core::settings::Settings;
use crate::core::types::{BrokerId, Millis, TopicPartition};

impl Logs {
    /// Makes a change again, at the time `now` when it was first made.
    ///
    /// It gives `None` for what ktrial cannot have written, so that a damaged journal is refused
    /// before it breaks an invariant of the log.
    pub(crate) fn restore(
        &mut self,
        id: &TopicPartition,
        change: PartitionChange,
        now: Millis,
    ) -> Option<()> {
        let (log, settings) = find_mut(&mut self.topics, id).ok()?;
        let before = log.footprint();
        match change {
            PartitionChange::Appended(batch) => return self.restore_batch(id, batch, now),
            PartitionChange::Position { start_offset, leader_epoch } => {
                log.start_at(start_offset);
                log.leadership.enter_epoch(leader_epoch, log.end_offset());
            }
            PartitionChange::Truncated { end_offset } => {
                (log.start_offset()..log.end_offset()).contains(&end_offset).then_some(())?;
                log.truncate(end_offset);
            }
            PartitionChange::Compacted { end_offset, delete_horizon } => {
                (0..=log.end_offset()).contains(&end_offset).then_some(())?;
                let compacted = compact(log, end_offset, now, delete_horizon);
                log.replace_below(end_offset, compacted, settings);
            }
            PartitionChange::Replication { leadership, high_watermark } => {
                log.restore_replication(*leadership, high_watermark)?;
            }
            PartitionChange::Producers(producers) => {
                producers.could_precede(log.end_offset()).then_some(())?;
                log.producers = producers;
            }
            PartitionChange::Snapshot(snapshot) => log.restore(*snapshot)?,
        }
        self.stored_bytes = self.stored_bytes + log.footprint().bytes - before.bytes;
        Some(())
    }

    fn restore_batch(&mut self, id: &TopicPartition, batch: Batch, now: Millis) -> Option<()> {
        let (log, _) = self.partition_mut(id).ok()?;
        let header = *batch.header();
        if header.base_offset < log.end_offset()
            || !(header.base_offset..i64::MAX).contains(&header.last_offset())
            || !is_decodable(&batch)
        {
            return None;
        }
        log.leadership.enter_epoch(header.leader_epoch, header.base_offset);
        self.store(id, batch, now).ok()
    }

    /// Gives a partition's whole log to other brokers, and elects the first.
    pub(crate) fn move_to(
        &mut self,
        id: &TopicPartition,
        replicas: Vec<BrokerId>,
        brokers: &Brokers,
        now: Millis,
    ) {
        let (Ok((log, _)), Some(&leader)) = (self.partition_mut(id), replicas.first()) else {
            return;
        };
        *log.leadership.replicas_mut() = Replicas::new(replicas, brokers);
        self.elect(id, leader, brokers, now);
    }

    /// Does what brokers do as they start: their scans begin afresh, and their replicas catch up.
    pub(crate) fn resume(&mut self, settings: &Settings, brokers: &Brokers, now: Millis) {
        self.scans = Scans::new(settings);
        self.unreplicated.clear();
        self.lag_deadlines = Default::default();
        let mut lagging = Vec::new();
        for topic in self.topics.values_mut() {
            for log in &mut topic.partitions {
                log.producers.change_leader();
                if log.end_offset() > 0 {
                    self.scans.producers.request(now);
                    self.scans.topic_changed(&topic.settings, now);
                }
                if !log.leadership.replicas().all_keep_up() {
                    lagging.push(log.id.clone());
                }
            }
        }
        for id in lagging {
            self.reconcile(&id, brokers, now);
        }
    }
}
