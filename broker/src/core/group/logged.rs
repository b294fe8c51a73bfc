//! A group's durable state, and the one way in which it changes.

use std::collections::BTreeMap;

use ktrial_wire::Marker;

use super::classic::Snapshot;
use super::consumer::{ConsumerGroup, Epoch, Holding, Matches, Partitions, Profile};
use super::offsets::{Offset, Offsets, Origin};
use super::record;
use crate::core::env::Env;
use crate::core::log::{ALREADY_CHECKED, InternalTopic};
use crate::core::types::{Producer, TopicPartition};

/// One record of a group. `None` is a tombstone.
#[derive(Debug)]
pub(super) enum Entry {
    Offset(TopicPartition, Option<Offset>),
    Snapshot(Option<Snapshot>),
    Epoch(Option<Epoch>),
    /// The tombstone of a record that Kafka no longer writes, but still clears.
    RetiredTopicList,
    Profile(String, Option<Profile>),
    TargetEpoch(Option<i32>),
    Target(String, Option<Partitions>),
    Holding(String, Option<Holding>),
    Matches(String, Option<Matches>),
}

/// The latest value of each of a group's keys.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Logged {
    pub(super) offsets: Offsets,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) consumer: ConsumerGroup,
}

impl Logged {
    /// Serves requests and recovery alike.
    pub(super) fn apply(&mut self, entry: Entry, origin: Origin) {
        let consumer = &mut self.consumer;
        match entry {
            Entry::Offset(partition, Some(offset)) => self.offsets.put(partition, offset, origin),
            Entry::Offset(partition, None) => self.offsets.remove(&partition),
            Entry::Snapshot(snapshot) => self.snapshot = snapshot,
            Entry::Epoch(epoch) => consumer.epoch = epoch,
            Entry::RetiredTopicList => {}
            Entry::Profile(member, profile) => set(&mut consumer.profiles, member, profile),
            Entry::TargetEpoch(epoch) => consumer.target_epoch = epoch.unwrap_or(0),
            Entry::Target(member, target) => set(&mut consumer.targets, member, target),
            Entry::Holding(member, holding) => set(&mut consumer.holdings, member, holding),
            Entry::Matches(pattern, matches) => set(&mut consumer.matches, pattern, matches),
        }
    }
}

fn set<V>(table: &mut BTreeMap<String, V>, key: String, value: Option<V>) {
    match value {
        Some(value) => table.insert(key, value),
        None => table.remove(&key),
    };
}

/// The groups that one partition of the log describes. One without a leader cannot be read.
pub(super) fn replay(env: &Env, shard: i32) -> BTreeMap<String, Logged> {
    let mut groups = BTreeMap::<String, Logged>::new();
    let mut awaiting_marker = BTreeMap::<i64, Vec<String>>::new();
    let shard = TopicPartition::new(InternalTopic::Offsets.name(), shard);
    let log = env.logs.partition(&shard).ok().filter(|log| log.leadership.leader().is_some());
    for batch in log.iter().flat_map(|log| log.batches()) {
        if let Some(Marker { producer_id, outcome, .. }) = Marker::from_batch(batch) {
            for id in awaiting_marker.remove(&producer_id).unwrap_or_default() {
                groups.entry(id).or_default().offsets.end_transaction(producer_id, outcome);
            }
            continue;
        }
        let producer_id = Producer::of(batch.header()).map(|producer| producer.id);
        for record in batch.records(ALREADY_CHECKED).unwrap_or_default() {
            match record::decode(record.key.unwrap_or_default(), record.value) {
                Ok((id, entry)) => {
                    if let Some(producer_id) = producer_id {
                        awaiting_marker.entry(producer_id).or_default().push(id.clone());
                    }
                    let origin = Origin { position: record.offset, producer_id };
                    groups.entry(id).or_default().apply(entry, origin);
                }
                Err(error) => tracing::warn!(%shard, %error, "skipping an unreadable record"),
            }
        }
    }
    groups.retain(|_, logged| *logged != Logged::default());
    groups
}
