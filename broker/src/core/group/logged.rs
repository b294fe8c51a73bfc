//! A group's durable state, and the one way in which it changes.

use ktrial_wire::Marker;
use ktrial_wire::sorted::SortedMap;

use super::consumer::ConsumerGroup;
use super::offsets::{Offsets, Origin};
use super::record::{self, GroupRecord};
use super::snapshot::Snapshot;
use crate::core::env::Env;
use crate::core::log::{InternalTopic, stored_records};
use crate::core::types::{Producer, TopicPartition};

/// The latest value of each of a group's keys.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Logged {
    pub(super) offsets: Offsets,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) consumer: ConsumerGroup,
}

impl Logged {
    /// Serves requests and recovery alike.
    pub(super) fn apply(&mut self, record: GroupRecord, origin: Origin) {
        let consumer = &mut self.consumer;
        match record {
            GroupRecord::Offset(partition, Some(offset)) => {
                self.offsets.put(partition, offset, origin)
            }
            GroupRecord::Offset(partition, None) => self.offsets.remove(&partition),
            GroupRecord::Snapshot(snapshot) => self.snapshot = snapshot,
            GroupRecord::Epoch(epoch) => consumer.epoch = epoch,
            GroupRecord::RetiredTopicList => {}
            GroupRecord::MemberMetadata(id, member) => consumer.set_member(id, member),
            GroupRecord::TargetEpoch(epoch) => consumer.target_epoch = epoch.unwrap_or(0),
            GroupRecord::Target(id, target) => consumer.set_target(id, target),
            GroupRecord::CurrentAssignment(id, current) => consumer.set_assignment(id, current),
            GroupRecord::ResolvedRegex(pattern, Some(resolved)) => {
                consumer.resolved_regexes.insert(pattern, resolved);
            }
            GroupRecord::ResolvedRegex(pattern, None) => {
                consumer.resolved_regexes.remove(&pattern);
            }
        }
    }
}

/// The groups that one partition of the log describes up to offset `end`. One without a leader
/// cannot be read.
pub(super) fn replay(env: &Env, index: i32, end: i64) -> SortedMap<String, Logged> {
    let mut groups = SortedMap::<String, Logged>::new();
    let mut awaiting_marker = SortedMap::<i64, Vec<String>>::new();
    let partition = TopicPartition::new(InternalTopic::Offsets.name(), index);
    let log = env.logs.partition(&partition).ok().filter(|log| log.leadership.leader().is_some());
    let batches = log.iter().flat_map(|log| log.batches());
    for batch in batches.take_while(|batch| batch.header().base_offset < end) {
        if let Some(Marker { producer_id, outcome, .. }) = Marker::from_batch(batch) {
            for id in awaiting_marker.remove(&producer_id).unwrap_or_default() {
                groups.entry(id).or_default().offsets.end_transaction(producer_id, outcome);
            }
            continue;
        }
        let producer_id = Producer::of(batch.header()).map(|producer| producer.id);
        for stored in stored_records(batch) {
            match record::decode(stored.key.unwrap_or_default(), stored.value) {
                Ok((id, record)) => {
                    if let Some(producer_id) = producer_id {
                        awaiting_marker.entry(producer_id).or_default().push(id.clone());
                    }
                    let origin = Origin { position: stored.offset, producer_id };
                    groups.entry(id).or_default().apply(record, origin);
                }
                // As in Kafka, an administrator's client may write anything to this topic.
                Err(error) => tracing::warn!(%partition, %error, "skipping an unreadable record"),
            }
        }
    }
    groups.retain(|_, logged| *logged != Logged::default());
    groups
}
