//! The changes that the journal stores.
//!
//! A [`LogEvent`](super::LogEvent) only says where to look. A change holds all that it takes to
//! make it again, as of the moment when it was made.

use std::sync::Arc;

use ktrial_wire::Batch;
use uuid::Uuid;

use super::leadership::Leadership;
use super::{Logs, Partition, PartitionSnapshot, Producers, Topic};
use crate::core::metadata::MetadataRecord;
use crate::core::settings::Overrides;
use crate::core::types::{Millis, TopicPartition};

#[derive(Debug)]
pub(crate) enum Change {
    Metadata(MetadataRecord),
    /// It is new, or has new partitions or settings.
    Topic(TopicRecord),
    TopicDeleted(Arc<str>),
    Partition(TopicPartition, PartitionChange),
    ProducersExpired {
        cutoff: Millis,
    },
    ProducerForgotten(i64),
}

#[derive(Debug)]
pub(crate) struct TopicRecord {
    pub(crate) name: Arc<str>,
    pub(crate) id: Uuid,
    pub(crate) partitions: i32,
    pub(crate) replicas: i16,
    pub(crate) overrides: Overrides,
}

#[derive(Debug)]
pub(crate) enum PartitionChange {
    Appended(Batch),
    Position { start_offset: i64, leader_epoch: i32 },
    Truncated { end_offset: i64 },
    Compacted { end_offset: i64, delete_horizon: Millis },
    Replication { leadership: Box<Leadership>, high_watermark: i64 },
    Producers(Producers),
    Snapshot(Box<PartitionSnapshot>),
}

/// The changes that the journal has yet to take. A cluster without one keeps none.
#[derive(Debug, Default)]
pub(super) struct Changes(Option<Vec<Change>>);

impl Changes {
    pub(super) fn push(&mut self, change: impl FnOnce() -> Change) {
        if let Some(changes) = &mut self.0 {
            changes.push(change());
        }
    }

    pub(super) fn push_for(
        &mut self,
        log: &Partition,
        change: impl FnOnce(&Partition) -> PartitionChange,
    ) {
        self.push(|| Change::Partition(log.id.clone(), change(log)));
    }
}

impl Change {
    pub(super) fn topic(topic: &Topic) -> Self {
        Self::Topic(TopicRecord {
            name: topic.name.clone(),
            id: topic.id,
            partitions: topic.partitions.len() as i32,
            replicas: topic.partition(0).map_or(1, |log| log.leadership.replicas().len() as i16),
            overrides: topic.overrides.clone(),
        })
    }
}

impl PartitionChange {
    pub(super) fn position(log: &Partition) -> Self {
        Self::Position { start_offset: log.start_offset(), leader_epoch: log.leadership.epoch() }
    }

    pub(super) fn replication(log: &Partition) -> Self {
        let leadership = Box::new(log.leadership.without_epoch_starts());
        Self::Replication { leadership, high_watermark: log.high_watermark() }
    }
}

impl Logs {
    /// The changes since the last call. None are kept until the first.
    pub(crate) fn take_changes(&mut self) -> Vec<Change> {
        self.changes.0.replace(Vec::new()).unwrap_or_default()
    }

    /// The changes that make every topic, with nothing in it.
    pub(crate) fn topics_as_changes(&self) -> impl Iterator<Item = Change> {
        self.topics().map(Change::topic)
    }
}

impl Partition {
    /// The fewest changes that make this partition from a new one. Where a sole broker holds an
    /// untouched partition, there are none.
    pub(crate) fn as_changes(&self, brokers: usize) -> impl Iterator<Item = Change> {
        let rest = if self.end_offset() > 0 || self.leadership.epoch() > 0 {
            vec![
                PartitionChange::Snapshot(Box::new(self.snapshot())),
                PartitionChange::Producers(self.producers.clone()),
            ]
        } else {
            Vec::from_iter((brokers > 1).then(|| PartitionChange::replication(self)))
        };
        let batches = self.batches().cloned().map(PartitionChange::Appended);
        batches.chain(rest).map(|change| Change::Partition(self.id.clone(), change))
    }
}
