//! A group's offsets: those committed, and those that open transactions would commit.

use std::sync::Arc;

use ktrial_wire::Outcome;
use ktrial_wire::sorted::{SortedMap, SortedSet};

use crate::core::types::{Millis, TopicPartition};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Offset {
    pub(crate) offset: i64,
    pub(crate) leader_epoch: i32,
    pub(crate) metadata: String,
    pub(crate) committed_at: Millis,
    /// Versions 2 to 4 of OffsetCommit may set this in place of the broker's retention.
    pub(crate) expires_at: Option<Millis>,
}

/// Each offset has the position of its record in the log.
type Table = SortedMap<TopicPartition, (i64, Offset)>;

#[derive(Debug, Default)]
pub(crate) struct Offsets {
    committed: Table,
    pending_by_producer: SortedMap<i64, Table>,
    /// The keys of the pending offsets, the other way round.
    pending_by_partition: SortedSet<(TopicPartition, i64)>,
    pub(super) unindexed: Unindexed,
}

/// What has changed since the coordinator last filed the group.
#[derive(Debug, Default)]
pub(super) struct Unindexed {
    /// The topics for which it may have gained its first offset, or lost its last.
    pub(super) topics: SortedSet<Arc<str>>,
    /// The producers whose transactions have come to hold offsets.
    pub(super) producers: SortedSet<i64>,
}

impl PartialEq for Offsets {
    fn eq(&self, other: &Self) -> bool {
        self.committed == other.committed && self.pending_by_producer == other.pending_by_producer
    }
}

impl Eq for Offsets {}

impl Offsets {
    pub(crate) fn get(&self, partition: &TopicPartition) -> Option<&Offset> {
        self.committed.get(partition).map(|(_, offset)| offset)
    }

    pub(crate) fn committed(&self) -> impl Iterator<Item = (&TopicPartition, &Offset)> {
        self.committed.iter().map(|(partition, (_, offset))| (partition, offset))
    }

    /// The offsets that open transactions have for a partition, each with its producer's id.
    pub(crate) fn pending_for(
        &self,
        partition: &TopicPartition,
    ) -> impl Iterator<Item = (i64, &Offset)> {
        let pending = self.pending_by_partition.iter_from(&(partition.clone(), i64::MIN));
        pending.take_while(move |(id, _)| id == partition).filter_map(|(id, producer_id)| {
            Some((*producer_id, &self.pending_by_producer.get(producer_id)?.get(id)?.1))
        })
    }

    pub(crate) fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending_for(partition).next().is_some()
    }

    /// The partition of every offset, committed or pending.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.committed.keys().chain(self.pending_by_producer.values().flat_map(Table::keys))
    }

    pub(super) fn of_topic(&self, topic: &str) -> impl Iterator<Item = &TopicPartition> {
        let first = TopicPartition::new(topic, i32::MIN);
        let is_of_topic = move |partition: &&TopicPartition| &*partition.topic == topic;
        let committed = self.committed.iter_from(&first).map(|(partition, _)| partition);
        let pending = self.pending_by_partition.iter_from(&(first, i64::MIN));
        let pending = pending.map(|(partition, _)| partition);
        committed.take_while(is_of_topic).chain(pending.take_while(is_of_topic))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.partitions().next().is_none()
    }

    pub(super) fn put(&mut self, partition: TopicPartition, offset: Offset, origin: Origin) {
        if !self.committed.contains_key(&partition) {
            self.unindexed.topics.insert(partition.topic.clone());
        }
        let table = match origin.producer_id {
            Some(producer_id) => {
                self.unindexed.producers.insert(producer_id);
                self.pending_by_partition.insert((partition.clone(), producer_id));
                self.pending_by_producer.entry(producer_id).or_default()
            }
            None => &mut self.committed,
        };
        table.insert(partition, (origin.position, offset));
    }

    /// Removes a partition's pending offsets too, so that no later commit brings one back.
    pub(super) fn remove(&mut self, partition: &TopicPartition) {
        self.committed.remove(partition);
        self.unindexed.topics.insert(partition.topic.clone());
        for producer_id in Vec::from_iter(self.pending_for(partition).map(|(id, _)| id)) {
            self.pending_by_partition.remove(&(partition.clone(), producer_id));
            let table = self.pending_by_producer.entry(producer_id).or_default();
            table.remove(partition);
            if table.is_empty() {
                self.pending_by_producer.remove(&producer_id);
            }
        }
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, outcome: Outcome) {
        self.unindexed.producers.remove(&producer_id);
        for (partition, new) in self.pending_by_producer.remove(&producer_id).unwrap_or_default() {
            self.pending_by_partition.remove(&(partition.clone(), producer_id));
            if outcome == Outcome::Abort {
                self.unindexed.topics.insert(partition.topic);
                continue;
            }
            // The later record wins, not the later marker, because that is what compaction keeps.
            if self.committed.get(&partition).is_none_or(|(position, _)| *position < new.0) {
                self.committed.insert(partition, new);
            }
        }
    }
}

/// Where a record is in the log, and whose transaction it is part of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Origin {
    pub(super) position: i64,
    pub(super) producer_id: Option<i64>,
}
