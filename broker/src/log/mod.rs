//! Every topic's partitions, and the only ways to change them.

mod aborted;
mod batches;
mod intake;
mod leadership;
mod partition;
mod producers;
mod topic;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ktrial_wire::{Batch, ErrorCode, Marker};
use uuid::Uuid;

pub(crate) use intake::{Inspected, Rejection};
use leadership::Leadership;
pub(crate) use leadership::NO_EPOCH;
pub(crate) use partition::{ALREADY_CHECKED, Allowance, Excerpt, Located, Partition};
pub(crate) use topic::{InternalTopic, Topic, check_topic_name};

use crate::brokers::Brokers;
use crate::refusal::Refusal;
use crate::settings::{Overrides, Settings, TimestampType, TopicSettings};
use crate::timers::earliest;
use crate::types::{BrokerId, Millis, Producer, TopicPartition};

/// A change to the logs, for those who follow them.
#[derive(Clone, Debug)]
pub(crate) enum LogEvent {
    TopicCreated,
    TopicDeleted { name: Arc<str>, partitions: i32 },
    Appended(TopicPartition, Batch),
    LeaderChanged(TopicPartition),
}

/// Where a client's batch is stored, now or by an earlier request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub(crate) base_offset: i64,
    /// The broker's timestamp. For a repeat, Kafka gives the batch's timestamp, whoever set it.
    pub(crate) append_time: Option<Millis>,
}

#[derive(Debug)]
pub(crate) struct Logs {
    topics: BTreeMap<Arc<str>, Topic>,
    names_by_id: BTreeMap<Uuid, Arc<str>>,
    names_by_collision_key: BTreeMap<String, Arc<str>>,
    partition_count: usize,
    events: VecDeque<LogEvent>,
    /// Producers expire by a periodic scan, as in Kafka. Their age is that of their records'
    /// timestamps, so expiring them on time would forget at once a producer of old records.
    next_producer_scan: Option<Millis>,
    producer_scan_interval: Millis,
}

impl Logs {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            topics: BTreeMap::new(),
            names_by_id: BTreeMap::new(),
            names_by_collision_key: BTreeMap::new(),
            partition_count: 0,
            events: VecDeque::new(),
            next_producer_scan: None,
            producer_scan_interval: settings.producer_check_interval_ms,
        }
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.values()
    }

    pub(crate) fn topic(&self, name: &str) -> Result<&Topic, ErrorCode> {
        self.topics.get(name).ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    pub(crate) fn topic_by_id(&self, id: Uuid) -> Result<&Topic, ErrorCode> {
        self.topic(self.names_by_id.get(&id).ok_or(ErrorCode::UnknownTopicId)?)
    }

    /// The topic whose name is `name`, or too like it.
    pub(crate) fn colliding_name(&self, name: &str) -> Option<&str> {
        self.names_by_collision_key.get(&topic::collision_key(name)).map(|name| &**name)
    }

    pub(crate) fn partition(&self, id: &TopicPartition) -> Result<&Partition, ErrorCode> {
        self.topic(&id.topic)?.partition(id.index)
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.topics().flat_map(|topic| &topic.partitions)
    }

    pub(crate) fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub(crate) fn next_event(&mut self) -> Option<LogEvent> {
        self.events.pop_front()
    }

    /// Adds a topic whose name is free, with one partition for each list of replicas.
    pub(crate) fn insert_topic(
        &mut self,
        (name, id): (&str, Uuid),
        (overrides, settings): (Overrides, TopicSettings),
        replicas: Vec<Vec<BrokerId>>,
        brokers: &Brokers,
    ) {
        let name: Arc<str> = name.into();
        let partition = |(index, replicas)| {
            let id = TopicPartition { topic: name.clone(), index };
            Partition::new(id, Leadership::new(replicas, brokers))
        };
        let partitions: Vec<_> = (0..).zip(replicas).map(partition).collect();
        self.partition_count += partitions.len();
        self.names_by_id.insert(id, name.clone());
        self.names_by_collision_key.insert(topic::collision_key(&name), name.clone());
        self.events.push_back(LogEvent::TopicCreated);
        self.topics.insert(name.clone(), Topic { name, id, overrides, settings, partitions });
    }

    pub(crate) fn delete_topic(&mut self, name: &str) {
        let Some(topic) = self.topics.remove(name) else { return };
        self.partition_count -= topic.partitions.len();
        self.names_by_id.remove(&topic.id);
        self.names_by_collision_key.remove(&topic::collision_key(name));
        let partitions = topic.partitions.len() as i32;
        self.events.push_back(LogEvent::TopicDeleted { name: topic.name, partitions });
    }

    /// Starts a new leader epoch, even if the leader stays the same.
    pub(crate) fn elect(&mut self, id: &TopicPartition, leader: Option<BrokerId>) {
        if let Ok((partition, _)) = self.partition_mut(id) {
            let end_offset = partition.end_offset();
            partition.leadership.elect(leader, end_offset);
            partition.producers.change_leader();
            self.events.push_back(LogEvent::LeaderChanged(id.clone()));
        }
    }

    /// Whether a transactional write must first be cleared with the transaction's coordinator.
    pub(crate) fn needs_clearance(
        &mut self,
        (id, sequence): (&TopicPartition, i32),
        producer: Producer,
        version_2: bool,
        now: Millis,
    ) -> Result<bool, Refusal> {
        self.schedule_producer_scan(now);
        self.partition_mut(id)?.0.producers.needs_clearance(producer, sequence, version_2, now)
    }

    /// Stores a client's batch, unless it repeats one that is stored.
    pub(crate) fn produce(
        &mut self,
        id: &TopicPartition,
        batch: Inspected,
        now: Millis,
    ) -> Result<Stored, Rejection> {
        let (partition, settings) = self.partition_mut(id)?;
        let batch = batch.admit(settings, now)?;
        if let Some(receipt) = partition.producers.find_repeat(batch.header()) {
            let append_time = Some(receipt.timestamp);
            return Ok(Stored { base_offset: receipt.base_offset, append_time });
        }
        partition.producers.check_batch(batch.header())?;
        let append_time = (settings.timestamp_type == TimestampType::LogAppend).then_some(now);
        Ok(Stored { base_offset: self.append(id, batch, now)?, append_time })
    }

    /// Stores a coordinator's batch, which has no sequence numbers, and gives its offset.
    pub(crate) fn append_unsequenced(
        &mut self,
        id: &TopicPartition,
        batch: Batch,
        now: Millis,
    ) -> Result<i64, ErrorCode> {
        if let Some(producer) = Producer::of(batch.header()) {
            self.partition(id)?.producers.check_epoch(producer).map_err(|refusal| refusal.error)?;
        }
        self.append(id, batch, now)
    }

    pub(crate) fn append_marker(
        &mut self,
        id: &TopicPartition,
        marker: &Marker,
        now: Millis,
    ) -> Result<i64, ErrorCode> {
        let (partition, settings) = self.partition_mut(id)?;
        partition.producers.check_marker(marker)?;
        let mut batch = marker.to_batch(now);
        if settings.timestamp_type == TimestampType::LogAppend {
            let flag = ktrial_wire::Attributes::LOG_APPEND_TIME;
            batch = batch.with_header(|header| header.attributes.set(flag, true));
        }
        self.append(id, batch, now)
    }

    fn append(
        &mut self,
        id: &TopicPartition,
        mut batch: Batch,
        now: Millis,
    ) -> Result<i64, ErrorCode> {
        let (partition, _) = self.partition_mut(id)?;
        partition.leadership.leader().ok_or(ErrorCode::NotLeaderOrFollower)?;
        let (id, offset) = (partition.id.clone(), partition.end_offset());
        batch.place(offset, partition.leadership.epoch());
        partition.apply(batch.clone());
        if Producer::of(batch.header()).is_some() {
            self.schedule_producer_scan(now);
        }
        self.events.push_back(LogEvent::Appended(id, batch));
        Ok(offset)
    }

    /// Makes every partition forget a producer, and says whether any did.
    pub(crate) fn forget_producer(&mut self, producer_id: i64) -> bool {
        self.partitions_mut()
            .fold(false, |any, partition| partition.producers.forget(producer_id) | any)
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        self.next_producer_scan
    }

    pub(crate) fn fire_due(&mut self, settings: &Settings, now: Millis) {
        if self.next_producer_scan.is_some_and(|scan| scan <= now) {
            let lifetime = settings.producer_expiration_ms;
            let cutoff = now.saturating_sub(lifetime);
            let oldest = earliest(self.partitions_mut().map(|p| p.producers.expire(cutoff)));
            let soonest = now.saturating_add(self.producer_scan_interval);
            self.next_producer_scan = oldest.map(|seen| seen.saturating_add(lifetime).max(soonest));
        }
    }

    fn schedule_producer_scan(&mut self, now: Millis) {
        let soonest = now.saturating_add(self.producer_scan_interval);
        self.next_producer_scan = earliest([self.next_producer_scan, Some(soonest)]);
    }

    fn partition_mut(
        &mut self,
        id: &TopicPartition,
    ) -> Result<(&mut Partition, &TopicSettings), ErrorCode> {
        let found = self.topics.get_mut(&id.topic).and_then(|topic| {
            let partition = topic.partitions.get_mut(usize::try_from(id.index).ok()?)?;
            Some((partition, &topic.settings))
        });
        found.ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.topics.values_mut().flat_map(|topic| &mut topic.partitions)
    }
}
