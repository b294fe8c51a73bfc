//! Every topic's partitions, and the only ways to change them.

mod aborted;
mod batches;
mod change;
mod cleaning;
mod compaction;
mod counts;
mod field;
mod intake;
mod leadership;
mod partition;
mod producers;
mod replicas;
mod replication;
mod restore;
mod segments;
mod skew;
mod stored;
mod topic;

use std::collections::VecDeque;
use std::sync::Arc;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{Batch, ErrorCode, Marker};
use uuid::Uuid;

use change::Changes;
pub(crate) use change::{Change, PartitionChange, TopicRecord};
use cleaning::Scans;
pub(crate) use field::{Field, stored_as_fields};
pub(crate) use intake::{DecompressionBudget, Inspected, Rejection};
use leadership::Leadership;
pub(crate) use leadership::NO_EPOCH;
pub(crate) use partition::{Allowance, Excerpt, Located, Partition, PartitionSnapshot};
pub(crate) use producers::Producers;
pub(crate) use replicas::Standing;
pub(crate) use replication::Truncation;
pub(crate) use stored::stored_records;
pub(crate) use topic::{InternalTopic, Topic, check_topic_name};

use crate::core::brokers::Brokers;
use crate::core::metadata::MetadataRecord;
use crate::core::refusal::Refusal;
use crate::core::settings::{Overrides, Settings, TimestampType, TopicSettings};
use crate::core::timers::Timers;
use crate::core::types::{BrokerId, Millis, Producer, TopicPartition};

/// A change to the logs, for those who follow them.
#[derive(Clone, Debug)]
pub(crate) enum LogEvent {
    /// It is new, or has new partitions or settings.
    TopicChanged(Arc<str>),
    TopicDeleted {
        name: Arc<str>,
        partitions: i32,
    },
    Appended(TopicPartition, Batch),
    /// Retention, compaction or a client has removed records.
    Cleaned(TopicPartition),
    /// A change of leader always follows.
    Truncated(Truncation),
    LeaderChanged(TopicPartition),
    /// The in-sync set or the high watermark may have changed, and not because of an append.
    ReplicasChanged(TopicPartition),
}

impl LogEvent {
    /// The partition that it changes, if it is about one alone.
    pub(crate) fn partition(&self) -> Option<&TopicPartition> {
        match self {
            Self::Appended(partition, _)
            | Self::Cleaned(partition)
            | Self::Truncated(Truncation { partition, .. })
            | Self::LeaderChanged(partition)
            | Self::ReplicasChanged(partition) => Some(partition),
            _ => None,
        }
    }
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
    topics: SortedMap<Arc<str>, Topic>,
    names_by_id: SortedMap<Uuid, Arc<str>>,
    names_by_collision_key: SortedMap<String, Arc<str>>,
    partition_count: usize,
    events: VecDeque<LogEvent>,
    changes: Changes,
    scans: Scans,
    /// The partitions that have records above their high watermarks.
    unreplicated: SortedSet<TopicPartition>,
    /// When a follower is to leave each partition's in-sync set.
    lag_deadlines: Timers<TopicPartition>,
    max_lag_ms: Millis,
    stored_bytes: usize,
    max_stored_bytes: usize,
    /// How far the cluster's clock has been advanced, and so is ahead of its clients' clocks.
    pub(crate) clock_moved_by: Millis,
}

impl Logs {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            topics: SortedMap::new(),
            names_by_id: SortedMap::new(),
            names_by_collision_key: SortedMap::new(),
            partition_count: 0,
            events: VecDeque::new(),
            changes: Changes::default(),
            scans: Scans::new(settings),
            unreplicated: SortedSet::new(),
            lag_deadlines: Timers::default(),
            max_lag_ms: settings.replica_max_lag_ms,
            stored_bytes: 0,
            max_stored_bytes: settings.max_stored_bytes,
            clock_moved_by: 0,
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

    /// The topic of a request that names it in early versions, and gives its id in later ones.
    pub(crate) fn find_topic(&self, name: &str, id: Uuid) -> Result<&Topic, ErrorCode> {
        if id.is_nil() { self.topic(name) } else { self.topic_by_id(id) }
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

    pub(crate) fn stored_bytes(&self) -> usize {
        self.stored_bytes
    }

    pub(crate) fn next_event(&mut self) -> Option<LogEvent> {
        self.events.pop_front()
    }

    /// Adds a topic whose name is free, with one partition for each list of replicas.
    pub(crate) fn insert_topic(
        &mut self,
        name: &str,
        id: Uuid,
        overrides: Overrides,
        settings: TopicSettings,
        replicas: Vec<Vec<BrokerId>>,
        brokers: &Brokers,
    ) {
        debug_assert!(!self.topics.contains_key(name), "topic {name} would be replaced");
        let name: Arc<str> = name.into();
        self.names_by_id.insert(id, name.clone());
        self.names_by_collision_key.insert(topic::collision_key(&name), name.clone());
        let topic = Topic { name: name.clone(), id, overrides, settings, partitions: Vec::new() };
        self.topics.insert(name.clone(), topic);
        self.add_partitions(&name, replicas, brokers);
    }

    pub(crate) fn add_partitions(
        &mut self,
        name: &str,
        replicas: Vec<Vec<BrokerId>>,
        brokers: &Brokers,
    ) {
        let Some(topic) = self.topics.get_mut(name) else { return };
        self.partition_count += replicas.len();
        let first_new = topic.partitions.len();
        topic.partitions.reserve(replicas.len());
        for replicas in replicas {
            let index = topic.partitions.len() as i32;
            let id = TopicPartition { topic: topic.name.clone(), index };
            topic.partitions.push(Partition::new(id, Leadership::new(replicas, brokers)));
        }
        self.changes.push(|| Change::topic(topic));
        if brokers.all().len() > 1 {
            for log in &topic.partitions[first_new..] {
                self.changes.push_for(log, PartitionChange::replication);
            }
        }
        self.events.push_back(LogEvent::TopicChanged(topic.name.clone()));
    }

    pub(crate) fn reconfigure(
        &mut self,
        name: &str,
        overrides: Overrides,
        settings: TopicSettings,
        now: Millis,
    ) {
        let Some(topic) = self.topics.get_mut(name) else { return };
        topic.overrides = overrides;
        topic.settings = settings;
        self.scans.topic_changed(&topic.settings, now);
        self.changes.push(|| Change::topic(topic));
        self.events.push_back(LogEvent::TopicChanged(topic.name.clone()));
    }

    /// The metadata log is not kept, so this only passes the record on to the journal.
    pub(crate) fn append_metadata(&mut self, record: MetadataRecord) {
        self.changes.push(|| Change::Metadata(record));
    }

    pub(crate) fn delete_topic(&mut self, name: &str) {
        let Some(topic) = self.topics.remove(name) else { return };
        self.partition_count -= topic.partitions.len();
        self.stored_bytes -=
            topic.partitions.iter().map(|log| log.footprint().bytes).sum::<usize>();
        for log in &topic.partitions {
            self.unreplicated.remove(&log.id);
            self.lag_deadlines.cancel(&log.id);
        }
        self.names_by_id.remove(&topic.id);
        self.names_by_collision_key.remove(&topic::collision_key(name));
        let partitions = topic.partitions.len() as i32;
        self.changes.push(|| Change::TopicDeleted(topic.name.clone()));
        self.events.push_back(LogEvent::TopicDeleted { name: topic.name, partitions });
    }

    /// Whether a transactional write must first be verified with the transaction's coordinator.
    pub(crate) fn needs_verification(
        &mut self,
        id: &TopicPartition,
        sequence: i32,
        producer: Producer,
        version_2: bool,
        now: Millis,
    ) -> Result<bool, Refusal> {
        self.scans.producers.request(now);
        let (partition, _) = self.partition_mut(id)?;
        partition.producers.needs_verification(producer, sequence, version_2, now)
    }

    /// Stores a client's batch, unless it repeats one that is stored.
    pub(crate) fn produce(
        &mut self,
        id: &TopicPartition,
        batch: Inspected,
        now: Millis,
    ) -> Result<Stored, Rejection> {
        let limit = self.max_stored_bytes;
        let room = limit.saturating_sub(self.stored_bytes);
        let (partition, settings) = self.partition_mut(id)?;
        let batch = batch.admit(settings, now)?;
        if let Some(receipt) = partition.producers.find_repeat(batch.header()) {
            let append_time = Some(receipt.timestamp);
            return Ok(Stored { base_offset: receipt.base_offset, append_time });
        }
        partition.producers.check_batch(batch.header())?;
        if batch.size() > room {
            let message =
                format!("the cluster holds at most {limit} bytes; raise ktrial.max.stored.bytes");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message).into());
        }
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
        if !partition.leadership.replicas().has_enough_in_sync(settings.min_in_sync_replicas) {
            return Err(ErrorCode::NotEnoughReplicas);
        }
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
        let partition = self.partition(id)?;
        partition.leadership.leader().ok_or(ErrorCode::NotLeaderOrFollower)?;
        let offset = partition.end_offset();
        batch.place(offset, partition.leadership.epoch());
        self.store(id, batch, now).map(|()| offset)
    }

    /// Adds a batch that has its offsets, for a request and for recovery alike.
    fn store(&mut self, id: &TopicPartition, batch: Batch, now: Millis) -> Result<(), ErrorCode> {
        let (partition, settings) = find_mut(&mut self.topics, id)?;
        let id = partition.id.clone();
        self.changes.push_for(partition, |_| PartitionChange::Appended(batch.clone()));
        partition.skews.note(batch.header(), now, self.clock_moved_by);
        partition.apply(batch.clone(), settings, now);
        let is_replicated = partition.high_watermark() == partition.end_offset();
        self.stored_bytes += batch.size();
        self.scans.topic_changed(settings, now);
        if Producer::of(batch.header()).is_some() {
            self.scans.producers.request(now);
        }
        if !is_replicated {
            self.track_lag(&id, now);
        }
        self.events.push_back(LogEvent::Appended(id, batch));
        Ok(())
    }

    /// Makes every partition forget a producer, and says whether any did.
    pub(crate) fn forget_producer(&mut self, producer_id: i64) -> bool {
        let mut forgotten = false;
        for partition in self.partitions_mut() {
            forgotten |= partition.producers.forget(producer_id);
        }
        if forgotten {
            self.changes.push(|| Change::ProducerForgotten(producer_id));
        }
        forgotten
    }

    fn partition_mut(
        &mut self,
        id: &TopicPartition,
    ) -> Result<(&mut Partition, &TopicSettings), ErrorCode> {
        find_mut(&mut self.topics, id)
    }

    fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.topics.values_mut().flat_map(|topic| &mut topic.partitions)
    }
}

fn find_mut<'a>(
    topics: &'a mut SortedMap<Arc<str>, Topic>,
    id: &TopicPartition,
) -> Result<(&'a mut Partition, &'a TopicSettings), ErrorCode> {
    let found = topics.get_mut(&id.topic).and_then(|topic| {
        let partition = topic.partitions.get_mut(usize::try_from(id.index).ok()?)?;
        Some((partition, &topic.settings))
    });
    found.ok_or(ErrorCode::UnknownTopicOrPartition)
}
