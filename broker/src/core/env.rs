//! What the coordinators work on: the time, the settings, the brokers and the logs.

use ktrial_wire::{Attributes, BatchBuilder, ErrorCode};

use crate::core::acl::Authorizer;
use crate::core::brokers::Brokers;
use crate::core::ids::Ids;
use crate::core::log::{InternalTopic, Logs, Partition};
use crate::core::propagation::Propagation;
use crate::core::quotas::Quotas;
use crate::core::security::SecurityProtocol;
use crate::core::settings::Settings;
use crate::core::types::{BrokerId, Millis, Producer, TopicPartition};
use crate::core::users::Users;

/// The coordinators' environment: everything in a cluster apart from their own memory.
#[derive(Debug)]
pub(crate) struct Env {
    /// When the request or timer being served happens.
    pub(crate) now: Millis,
    pub(crate) settings: Settings,
    pub(crate) brokers: Brokers,
    pub(crate) protocol: SecurityProtocol,
    pub(crate) users: Users,
    pub(crate) logs: Logs,
    pub(crate) propagation: Propagation,
    pub(crate) ids: Ids,
    pub(crate) authorizer: Authorizer,
    pub(crate) quotas: Quotas,
}

impl Env {
    pub(crate) fn state_partition_count(&self, topic: InternalTopic) -> i32 {
        match topic {
            InternalTopic::Offsets => self.settings.offsets_log_partitions,
            InternalTopic::Transactions => self.settings.transaction_log_partitions,
        }
    }

    /// Which partition of `topic` holds the state of a group or transactional id.
    pub(crate) fn partition_for(&self, topic: InternalTopic, key: &str) -> i32 {
        java_hash(key).checked_abs().unwrap_or(0) % self.state_partition_count(topic)
    }

    /// The partition that holds that state. Its leader is the key's coordinator, and its leader
    /// epoch is the coordinator's epoch.
    pub(crate) fn state_partition(
        &self,
        topic: InternalTopic,
        key: &str,
    ) -> Result<&Partition, ErrorCode> {
        let index = self.partition_for(topic, key);
        let partition = self.logs.topic(topic.name()).and_then(|topic| topic.partition(index));
        partition.or(Err(ErrorCode::CoordinatorNotAvailable))
    }

    pub(crate) fn coordinator(
        &self,
        topic: InternalTopic,
        key: &str,
    ) -> Result<BrokerId, ErrorCode> {
        self.state_partition(topic, key)?
            .leadership
            .leader()
            .ok_or(ErrorCode::CoordinatorNotAvailable)
    }

    /// Whether `broker` coordinates a group or transactional id, and has loaded its state.
    pub(crate) fn check_coordinator(
        &self,
        topic: InternalTopic,
        key: &str,
        broker: BrokerId,
    ) -> Result<(), ErrorCode> {
        match self.state_partition(topic, key) {
            Ok(log) if log.leadership.leader() == Some(broker) => self.check_loaded(log),
            _ => Err(ErrorCode::NotCoordinator),
        }
    }

    /// Whether `broker` has loaded every partition of `topic` that it leads.
    pub(crate) fn check_all_loaded(
        &self,
        topic: InternalTopic,
        broker: BrokerId,
    ) -> Result<(), ErrorCode> {
        let logs = self.logs.topic(topic.name()).into_iter().flat_map(|topic| &topic.partitions);
        let mut led = logs.filter(|log| log.leadership.leader() == Some(broker));
        led.try_for_each(|log| self.check_loaded(log))
    }

    /// A log is replayed at once. Only clients are told that this takes a while.
    fn check_loaded(&self, log: &Partition) -> Result<(), ErrorCode> {
        match log.leadership.moved_at() {
            Some(moved) if self.now.saturating_sub(moved) < self.settings.coordinator_load_ms => {
                Err(ErrorCode::CoordinatorLoadInProgress)
            }
            _ => Ok(()),
        }
    }

    /// The log that holds the state of a group or transactional id, if enough of it is in sync.
    pub(crate) fn writable_state_partition(
        &self,
        topic: InternalTopic,
        key: &str,
    ) -> Result<&Partition, ErrorCode> {
        let log = self.state_partition(topic, key)?;
        self.logs.check_in_sync(&log.id).or(Err(ErrorCode::CoordinatorNotAvailable))?;
        Ok(log)
    }

    /// Appends a coordinator's keys and values as one batch, in `transaction` if one is given, and
    /// gives the first one's offset. A value of `None` is a tombstone.
    pub(crate) fn append_records<B: AsRef<[u8]>>(
        &mut self,
        partition: &TopicPartition,
        records: impl IntoIterator<Item = (B, Option<B>)>,
        transaction: Option<Producer>,
    ) -> Result<i64, ErrorCode> {
        let mut builder = BatchBuilder::new();
        for (key, value) in records {
            builder.push(self.now, Some(key.as_ref()), value.as_ref().map(B::as_ref), &[]);
        }
        let batch = builder.finish(|header| {
            if let Some(producer) = transaction {
                header.attributes.set(Attributes::TRANSACTIONAL, true);
                header.producer_id = producer.id;
                header.producer_epoch = producer.epoch;
                header.base_sequence = 0;
            }
        });
        self.logs.append_unsequenced(partition, batch, self.now)
    }
}

/// Java's `String.hashCode`, by which Kafka places ids.
pub(crate) fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}
