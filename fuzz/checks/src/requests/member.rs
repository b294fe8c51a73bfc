//! A group member that sends what it is told to, in either group protocol.

use arbitrary::Arbitrary;
use ktrial::Cluster;
use ktrial_raw_client::{GroupMember, Partition, text};
use ktrial_wire::messages::consumer_group_heartbeat_request::TopicPartitions;
use ktrial_wire::messages::leave_group_request::MemberIdentity;
use ktrial_wire::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DescribeGroupsRequest,
    JoinGroupRequest, LeaveGroupRequest,
};

use super::{Slip, call, pick};
use crate::link::{Link, NoAnswer};
use crate::stage::{COMPACTED, GROUP, ORDERS};

const JOIN_VERSION: i16 = 9;

#[derive(Arbitrary, Debug)]
pub(super) enum MemberStep {
    Join { afresh: bool, is_static: bool },
    Sync(Slip),
    Heartbeat(Slip),
    Leave,
    JoinKip848 { subscription: u8, is_static: bool },
    HeartbeatKip848 { epoch: Slip, acknowledges: bool },
    LeaveKip848,
    Commit { generation: Slip, offset: u8 },
    Describe,
}

impl MemberStep {
    pub(super) const USUAL: [Self; 7] = [
        Self::Describe,
        Self::Heartbeat(Slip::NONE),
        Self::HeartbeatKip848 { epoch: Slip::NONE, acknowledges: true },
        Self::Join { afresh: false, is_static: true },
        Self::Sync(Slip::NONE),
        Self::Commit { generation: Slip::NONE, offset: 0 },
        Self::JoinKip848 { subscription: 0, is_static: false },
    ];
}

pub(super) struct Member {
    pub(super) identity: GroupMember,
    is_static: bool,
    assigned: Vec<TopicPartitions>,
    /// The connection on which its JoinGroup waits for the others.
    joining: Option<Link>,
}

impl Default for Member {
    fn default() -> Self {
        let identity = GroupMember::new(GROUP);
        Self { identity, is_static: false, assigned: Vec::new(), joining: None }
    }
}

impl Member {
    pub(super) async fn play(&mut self, cluster: &Cluster, step: MemberStep) -> Option<()> {
        let right = self.identity.generation;
        let slipped = |slip: Slip| slip.apply(right.into(), i32::MAX.into()) as i32;
        if let MemberStep::Join { is_static, .. } | MemberStep::JoinKip848 { is_static, .. } = step
        {
            self.is_static = is_static;
        }
        let (id, instance) = (self.identity.id.clone(), self.is_static.then(|| text("instance")));
        let beat = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(id.clone())
            .with_instance_id(instance.clone());
        match step {
            MemberStep::Join { afresh, .. } => {
                let request = self
                    .identity
                    .join_request(10_000, 30_000)
                    .with_member_id(if afresh { text("") } else { id })
                    .with_group_instance_id(instance);
                self.joining.insert(Link::open(cluster, "fuzz")).send(&request, JOIN_VERSION).await;
            }
            MemberStep::Sync(generation) => {
                let request = self
                    .identity
                    .sync_request()
                    .with_group_instance_id(instance)
                    .with_generation_id(slipped(generation));
                call(cluster, &request, 3).await?;
            }
            MemberStep::Heartbeat(generation) => {
                let request =
                    self.identity.heartbeat_request().with_generation_id(slipped(generation));
                call(cluster, &request, 4).await?;
            }
            MemberStep::Leave => {
                let member =
                    MemberIdentity::default().with_member_id(id).with_group_instance_id(instance);
                let request = LeaveGroupRequest::default()
                    .with_group_id(text(GROUP))
                    .with_members(vec![member]);
                call(cluster, &request, 5).await?;
            }
            MemberStep::JoinKip848 { subscription, .. } => {
                self.identity.id = text(&format!("member-{}", subscription / 64));
                let topics = pick(&[&[ORDERS][..], &[ORDERS, COMPACTED], &[]], subscription);
                let request = beat
                    .with_member_id(self.identity.id.clone())
                    .with_rebalance_timeout_ms(30_000)
                    .with_subscribed_topic_names(Some(topics.iter().map(|it| text(it)).collect()))
                    .with_subscribed_topic_regex(topics.is_empty().then(|| text("t.*")))
                    .with_server_assignor(pick(&[None, Some("range")], subscription).map(text))
                    .with_topic_partitions(Some(Vec::new()));
                self.beat(cluster, &request).await?;
            }
            MemberStep::HeartbeatKip848 { epoch, acknowledges } => {
                let owned = acknowledges.then(|| self.assigned.clone());
                let request = beat.with_member_epoch(slipped(epoch)).with_topic_partitions(owned);
                self.beat(cluster, &request).await?;
            }
            MemberStep::LeaveKip848 => {
                let epoch = if self.is_static { -2 } else { -1 };
                self.beat(cluster, &beat.with_member_epoch(epoch)).await?;
            }
            MemberStep::Commit { generation, offset } => {
                let request = self
                    .identity
                    .commit_request(&Partition::new(ORDERS, 0), offset.into())
                    .with_generation_id_or_member_epoch(slipped(generation));
                call(cluster, &request, 9).await?;
            }
            MemberStep::Describe => {
                let groups = vec![text(GROUP)];
                call(cluster, &DescribeGroupsRequest::default().with_groups(groups.clone()), 5)
                    .await;
                let request = ConsumerGroupDescribeRequest::default().with_group_ids(groups);
                call(cluster, &request, 1).await?;
            }
        }
        Some(())
    }

    pub(super) async fn hear_join(&mut self) {
        let Some(link) = &mut self.joining else { return };
        match link.receive::<JoinGroupRequest>(JOIN_VERSION).await {
            Err(NoAnswer::Yet) => return,
            Err(NoAnswer::Closed) => {}
            Ok(joined) => {
                self.identity.id = joined.member_id;
                self.identity.generation = joined.generation_id;
            }
        }
        self.joining = None;
    }

    async fn beat(
        &mut self,
        cluster: &Cluster,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Option<()> {
        let answer = call(cluster, request, 1).await.filter(|answer| answer.error_code == 0)?;
        self.identity.generation = answer.member_epoch;
        let assigned = answer.assignment?.topic_partitions.into_iter().map(|topic| {
            TopicPartitions::default()
                .with_topic_id(topic.topic_id)
                .with_partitions(topic.partitions)
        });
        self.assigned = assigned.collect();
        Some(())
    }
}
