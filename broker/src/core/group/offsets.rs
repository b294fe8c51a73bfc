//! A group's offsets: those committed, and those that open transactions would commit.

use ktrial_wire::Outcome;
use ktrial_wire::sorted::SortedMap;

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

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Offsets {
    committed: Table,
    pending_by_producer: SortedMap<i64, Table>,
}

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
        let tables = self.pending_by_producer.iter();
        tables.filter_map(|(&producer_id, table)| Some((producer_id, &table.get(partition)?.1)))
    }

    pub(crate) fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending_for(partition).next().is_some()
    }

    pub(super) fn producers(&self) -> impl Iterator<Item = i64> {
        self.pending_by_producer.keys().copied()
    }

    /// The partition of every offset, committed or pending.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.committed.keys().chain(self.pending_by_producer.values().flat_map(Table::keys))
    }

    pub(super) fn of_topic(&self, topic: &str) -> impl Iterator<Item = &TopicPartition> {
        self.partitions().filter(move |partition| &*partition.topic == topic)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.partitions().next().is_none()
    }

    pub(super) fn put(&mut self, partition: TopicPartition, offset: Offset, origin: Origin) {
        let table = match origin.producer_id {
            Some(producer_id) => self.pending_by_producer.entry(producer_id).or_default(),
            None => &mut self.committed,
        };
        table.insert(partition, (origin.position, offset));
    }

    /// Removes a partition's pending offsets too, so that no later commit brings one back.
    pub(super) fn remove(&mut self, partition: &TopicPartition) {
        self.committed.remove(partition);
        self.pending_by_producer.retain(|_, table| {
            table.remove(partition);
            !table.is_empty()
        });
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, outcome: Outcome) {
        let pending = self.pending_by_producer.remove(&producer_id);
        for (partition, new) in pending.filter(|_| outcome == Outcome::Commit).unwrap_or_default() {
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
