//! The requests about offsets that consumers and admins both make. Each is a single attempt.

use std::sync::Arc;

use ktrial_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ktrial_wire::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ktrial_wire::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use ktrial_wire::messages::{ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest};

use super::{Address, Channel, Cluster, Coordinator, text};
use crate::partition::{by_topic, numbers_by_topic};
use crate::{Error, GroupMetadata, Isolation, Offsets, TopicPartition};

/// The timestamps with which ListOffsets asks for the two ends of a log.
pub(crate) const EARLIEST: i64 = -2;
pub(crate) const LATEST: i64 = -1;

impl Cluster {
    /// The first offset at or after each timestamp. Partitions with no such record are left out.
    pub(crate) async fn list_offsets(
        &self,
        leader: &Address,
        timestamps: &[(TopicPartition, i64)],
        isolation: Isolation,
    ) -> Result<Offsets, Error> {
        let partitions = timestamps.iter().map(|(partition, timestamp)| {
            let entry = ListOffsetsPartition::default().with_partition_index(partition.partition);
            (partition, entry.with_timestamp(*timestamp))
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_isolation_level(isolation as i8)
            .with_topics(by_topic(partitions, |name, partitions| {
                ListOffsetsTopic::default().with_name(name).with_partitions(partitions)
            }));
        let response = self.ask(leader, Channel::Control, request).await?;
        Ok(existing(response.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|answer| (topic.name.as_str(), answer.partition_index, answer.offset))
        })))
    }

    /// A group's offsets for the given partitions, or all of them.
    ///
    /// With `stable`, it fails retriably while an open transaction may yet change one.
    pub(crate) async fn fetch_offsets(
        &self,
        group: &Arc<str>,
        partitions: Option<&[TopicPartition]>,
        stable: bool,
    ) -> Result<Offsets, Error> {
        let topics = partitions.map(|partitions| {
            numbers_by_topic(partitions, |name, numbers| {
                OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(numbers)
            })
        });
        let wanted = OffsetFetchRequestGroup::default().with_group_id(text(group));
        let request = OffsetFetchRequest::default()
            .with_groups(vec![wanted.with_topics(topics)])
            .with_require_stable(stable);
        let coordinator = Coordinator::Group(group.clone());
        let response = self.ask_coordinator(&coordinator, Channel::Control, request).await?;
        Ok(existing(response.groups.iter().flat_map(|group| &group.topics).flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions.map(|answer| {
                (topic.name.as_str(), answer.partition_index, answer.committed_offset)
            })
        })))
    }

    pub(crate) async fn commit_offsets(
        &self,
        member: &GroupMetadata,
        offsets: &Offsets,
    ) -> Result<(), Error> {
        if offsets.is_empty() {
            return Ok(());
        }
        let partitions = offsets.iter().map(|(partition, &offset)| {
            let entry = OffsetCommitRequestPartition::default().with_committed_offset(offset);
            (partition, entry.with_partition_index(partition.partition))
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(text(&member.group))
            .with_generation_id_or_member_epoch(member.generation)
            .with_member_id(member.member_id.clone())
            .with_group_instance_id(member.instance_id.clone())
            .with_topics(by_topic(partitions, |name, partitions| {
                OffsetCommitRequestTopic::default().with_name(name).with_partitions(partitions)
            }));
        self.ask_coordinator(&member.coordinator(), Channel::Control, request).await.map(drop)
    }
}

fn existing<'a>(offsets: impl Iterator<Item = (&'a str, i32, i64)>) -> Offsets {
    let existing = offsets.filter(|&(_, _, offset)| offset >= 0);
    existing.map(|(topic, number, offset)| (TopicPartition::new(topic, number), offset)).collect()
}
