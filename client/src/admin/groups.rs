//! Consumer groups and their offsets.

use ktrial_wire::ErrorCode as Code;
use ktrial_wire::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, ListGroupsRequest,
};

use super::Admin;
use crate::consumer::decode_assignment;
use crate::net::{Api, Commits, Coordinator, NO_EPOCH, OffsetAndEpoch, text};
use crate::partition::partitions_of;
use crate::{Error, GroupMetadata, Offsets, TopicPartition};

/// A consumer group as its coordinator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Kafka's name for its state, such as `Stable` or `Empty`.
    pub state: String,
    /// The name of its assignor, such as `range`. It may be empty during a rebalance.
    pub assignor: String,
    /// Its members.
    pub members: Vec<MemberDescription>,
}

/// A member of a consumer group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberDescription {
    /// Its member id.
    pub member_id: String,
    /// Its instance id, if it is static.
    pub instance_id: Option<String>,
    /// Its client id.
    pub client_id: String,
    /// The partitions assigned to it.
    pub assignment: Vec<TopicPartition>,
}

impl Admin {
    /// The ids of all groups, in order.
    pub async fn list_groups(&self) -> Result<Vec<String>, Error> {
        let answers = self.ask_all(ListGroupsRequest::default()).await?;
        let groups = answers.iter().flat_map(|answer| &answer.groups);
        let mut ids: Vec<_> = groups.map(|group| group.group_id.to_string()).collect();
        ids.sort();
        Ok(ids)
    }

    /// Describes a group of either protocol. An unknown one gives `GROUP_ID_NOT_FOUND`.
    pub async fn describe_group(&self, group: &str) -> Result<GroupDescription, Error> {
        let described = match self.describe_incremental(group).await {
            Err(Error::Unsupported(_)) => self.describe_classic(group).await?,
            Err(error) if error.is_any(&[Code::GroupIdNotFound, Code::UnsupportedVersion]) => {
                self.describe_classic(group).await?
            }
            described => described?,
        };
        described.filter(|group| group.state != "Dead").ok_or_else(|| {
            Error::broker(DescribeGroupsRequest::NAME, Code::GroupIdNotFound, Some(group.into()))
        })
    }

    /// All the offsets that a group has committed. Those of open transactions do not count.
    pub async fn group_offsets(&self, group: &str) -> Result<Offsets, Error> {
        let group = group.into();
        let commits =
            self.cluster.retry(|| self.cluster.fetch_offsets(&group, None, false)).await?;
        Ok(commits.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect())
    }

    /// Commits offsets for a group, which must have no members.
    pub async fn set_group_offsets(&self, group: &str, offsets: &Offsets) -> Result<(), Error> {
        let outsider = GroupMetadata::outsider(group);
        let commits = Commits::from_iter(offsets.iter().map(|(partition, &offset)| {
            (partition.clone(), OffsetAndEpoch { offset, leader_epoch: NO_EPOCH })
        }));
        self.cluster.retry(|| self.cluster.commit_offsets(&outsider, &commits)).await
    }

    async fn describe_incremental(&self, group: &str) -> Result<Option<GroupDescription>, Error> {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(group)]);
        let mut answer =
            self.cluster.coordinate(&Coordinator::Group(group.into()), request).await?;
        let Some(group) = answer.groups.pop() else { return Ok(None) };
        let members = group.members.into_iter().map(|member| {
            let topics = member.assignment.topic_partitions.into_iter();
            MemberDescription {
                member_id: member.member_id.to_string(),
                instance_id: member.instance_id.map(|id| id.to_string()),
                client_id: member.client_id.to_string(),
                assignment: topics
                    .flat_map(|topic| partitions_of(&topic.topic_name, topic.partitions))
                    .collect(),
            }
        });
        let (state, assignor) = (group.group_state.to_string(), group.assignor_name.to_string());
        Ok(Some(GroupDescription { state, assignor, members: members.collect() }))
    }

    async fn describe_classic(&self, group: &str) -> Result<Option<GroupDescription>, Error> {
        let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
        let mut answer =
            self.cluster.coordinate(&Coordinator::Group(group.into()), request).await?;
        let Some(group) = answer.groups.pop() else { return Ok(None) };
        // Other kinds of group, such as Kafka Connect's, assign things that are not partitions.
        let of_consumers = &*group.protocol_type == "consumer";
        let members = group.members.into_iter().map(|member| {
            let assignment =
                if of_consumers { member.member_assignment } else { Default::default() };
            Ok(MemberDescription {
                member_id: member.member_id.to_string(),
                instance_id: member.group_instance_id.map(|id| id.to_string()),
                client_id: member.client_id.to_string(),
                assignment: decode_assignment(assignment)?.into_iter().collect(),
            })
        });
        let (state, assignor) = (group.group_state.to_string(), group.protocol_data.to_string());
        Ok(Some(GroupDescription {
            state,
            assignor,
            members: members.collect::<Result<_, Error>>()?,
        }))
    }
}
