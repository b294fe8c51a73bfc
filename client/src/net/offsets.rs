//! The requests about offsets that consumers and admins both make. Each is a single attempt.

use std::collections::BTreeMap;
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
/// Stands for a leader epoch that is not known.
pub(crate) const NO_EPOCH: i32 = -1;

/// An offset, with the leader epoch of the record before it. That epoch tells whoever starts from
/// the offset whether the log is still the one that was read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OffsetAndEpoch {
    pub(crate) offset: i64,
    pub(crate) leader_epoch: i32,
}

pub(crate) type Commits = BTreeMap<TopicPartition, OffsetAndEpoch>;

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
            let epoch = self.describe_leader(partition).map_or(NO_EPOCH, |leader| leader.epoch);
            (partition, entry.with_current_leader_epoch(epoch).with_timestamp(*timestamp))
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_isolation_level(isolation as i8)
            .with_topics(by_topic(partitions, |name, partitions| {
                ListOffsetsTopic::default().with_name(name).with_partitions(partitions)
            }));
        let response = self.ask(leader, Channel::Control, request).await?;
        let found = response.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|answer| {
                (TopicPartition::new(topic.name.as_str(), answer.partition_index), answer.offset)
            })
        });
        Ok(found.filter(|&(_, offset)| offset >= 0).collect())
    }

    /// A group's offsets for the given partitions, or all of them.
    ///
    /// With `stable`, it fails retriably while an open transaction may yet change one.
    pub(crate) async fn fetch_offsets(
        &self,
        group: &Arc<str>,
        partitions: Option<&[TopicPartition]>,
        stable: bool,
    ) -> Result<Commits, Error> {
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
        let found = response.groups.iter().flat_map(|group| &group.topics).flat_map(|topic| {
            topic.partitions.iter().map(|answer| {
                let partition = TopicPartition::new(topic.name.as_str(), answer.partition_index);
                let (offset, leader_epoch) =
                    (answer.committed_offset, answer.committed_leader_epoch);
                (partition, OffsetAndEpoch { offset, leader_epoch })
            })
        });
        Ok(found.filter(|(_, commit)| commit.offset >= 0).collect())
    }

    pub(crate) async fn commit_offsets(
        &self,
        member: &GroupMetadata,
        offsets: &Commits,
    ) -> Result<(), Error> {
        if offsets.is_empty() {
            return Ok(());
        }
        let partitions = offsets.iter().map(|(partition, commit)| {
            let entry = OffsetCommitRequestPartition::default()
                .with_committed_offset(commit.offset)
                .with_committed_leader_epoch(commit.leader_epoch);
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
