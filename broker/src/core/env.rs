//! What the coordinators work on: the time, the settings, the brokers and the logs.

use ktrial_wire::{Attributes, BatchBuilder, ErrorCode};

use crate::core::acl::Authorizer;
use crate::core::brokers::Brokers;
use crate::core::ids::Ids;
use crate::core::log::{InternalTopic, Logs, Partition};
use crate::core::settings::Settings;
use crate::core::types::{BrokerId, Millis, Producer, TopicPartition};

/// The coordinators' environment: everything in a cluster apart from their own memory.
#[derive(Debug)]
pub(crate) struct Env {
    /// When the request or timer being served happens.
    pub(crate) now: Millis,
    pub(crate) settings: Settings,
    pub(crate) brokers: Brokers,
    pub(crate) logs: Logs,
    pub(crate) ids: Ids,
    pub(crate) authorizer: Authorizer,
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

    /// Whether `broker` coordinates a group or transactional id.
    pub(crate) fn check_coordinator(
        &self,
        topic: InternalTopic,
        key: &str,
        broker: BrokerId,
    ) -> Result<(), ErrorCode> {
        match self.coordinator(topic, key) {
            Ok(coordinator) if coordinator == broker => Ok(()),
            _ => Err(ErrorCode::NotCoordinator),
        }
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
