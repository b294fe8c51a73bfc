//! The classic group protocol: all members join, their leader assigns, and all sync.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use ktrial_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ktrial_wire::messages::leave_group_request::MemberIdentity;
use ktrial_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use ktrial_wire::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use ktrial_wire::{ErrorCode as Code, StrBytes};
use tokio::time::sleep;

use super::assignors::{self, Counts};
use super::embedded::{
    decode_assignment, decode_subscription, encode_assignment, encode_subscription,
};
use super::{Member, Rebalance};
use crate::net::{millis, text};
use crate::{Error, GroupProtocol, TopicPartition};

const PROTOCOL_TYPE: &str = "consumer";

struct Session<'a> {
    member: &'a Member,
    is_cooperative: bool,
    generation: i32,
    owned: BTreeSet<TopicPartition>,
    /// Kept by the leader, which starts a rebalance if its assignment goes out of date.
    assigned_from: Option<MetadataSnapshot>,
}

/// The metadata that an assignment was made from.
struct MetadataSnapshot {
    topics: Vec<Arc<str>>,
    counts: Counts,
}

pub(super) async fn take_part(member: &Member) -> Result<Infallible, Error> {
    let is_cooperative = member.shared.settings.protocol == GroupProtocol::CooperativeSticky;
    let mut session = Session {
        member,
        is_cooperative,
        generation: -1,
        owned: BTreeSet::new(),
        assigned_from: None,
    };
    loop {
        let assigned = match session.rebalance().await {
            Err(error) if error.is(Code::RebalanceInProgress) || error.is_retriable() => continue,
            assigned => assigned?,
        };
        let added = assigned.difference(&session.owned).cloned().collect();
        let revoked: Vec<_> = session.owned.difference(&assigned).cloned().collect();
        let must_hand_on = !revoked.is_empty();
        session.revoke(revoked).await?;
        session.owned = assigned;
        member.announce(Rebalance::Assigned(added));
        if must_hand_on {
            continue;
        }
        session.await_rebalance().await?;
        if !is_cooperative {
            let all = std::mem::take(&mut session.owned);
            session.revoke(all.into_iter().collect()).await?;
        }
    }
}

pub(super) async fn leave(member: &Member, id: StrBytes) -> Result<(), Error> {
    if member.instance_id().is_some() {
        return Ok(()); // A static member's partitions wait for its successor.
    }
    let request = LeaveGroupRequest::default()
        .with_group_id(text(&member.group))
        .with_members(vec![MemberIdentity::default().with_member_id(id)]);
    member.shared.cluster.coordinate(&member.coordinator(), request).await.map(drop)
}

impl Session<'_> {
    fn assignor(&self) -> StrBytes {
        text(if self.is_cooperative { "cooperative-sticky" } else { "range" })
    }

    async fn rebalance(&mut self) -> Result<BTreeSet<TopicPartition>, Error> {
        let member = self.member;
        let joined = self.join().await?;
        self.generation = joined.generation_id;
        member.enter_generation(self.generation);
        self.assigned_from = None;
        let is_leader = joined.leader == joined.member_id;
        let assignments = if is_leader { self.lead(joined).await? } else { Vec::new() };
        let request = SyncGroupRequest::default()
            .with_group_id(text(&member.group))
            .with_generation_id(self.generation)
            .with_member_id(member.id())
            .with_group_instance_id(member.instance_id())
            .with_protocol_type(Some(text(PROTOCOL_TYPE)))
            .with_protocol_name(Some(self.assignor()))
            .with_assignments(assignments);
        decode_assignment(member.ask(request).await?.assignment)
    }

    async fn join(&self) -> Result<JoinGroupResponse, Error> {
        let (member, settings) = (self.member, &self.member.shared.settings);
        let subscription = encode_subscription(member.topics(), &self.owned, self.generation)?;
        let protocol = JoinGroupRequestProtocol::default().with_name(self.assignor());
        let request = JoinGroupRequest::default()
            .with_group_id(text(&member.group))
            .with_session_timeout_ms(millis(settings.session_timeout))
            .with_rebalance_timeout_ms(millis(settings.max_poll_interval))
            .with_group_instance_id(member.instance_id())
            .with_protocol_type(text(PROTOCOL_TYPE))
            .with_protocols(vec![protocol.with_metadata(subscription)]);
        loop {
            let joined = member.ask(request.clone().with_member_id(member.id())).await?;
            member.set_id(joined.member_id.clone());
            if joined.error_code != Code::MemberIdRequired.code() {
                return Ok(joined);
            }
        }
    }

    async fn lead(
        &mut self,
        joined: JoinGroupResponse,
    ) -> Result<Vec<SyncGroupRequestAssignment>, Error> {
        let mut members = joined.members;
        // Static members come first and by instance id, so that a restart does not change their share.
        members.sort_by_cached_key(|member| {
            (
                member.group_instance_id.is_none(),
                member.group_instance_id.clone(),
                member.member_id.clone(),
            )
        });
        let candidates = members.iter().map(|member| decode_subscription(member.metadata.clone()));
        let candidates = candidates.collect::<Result<Vec<_>, _>>()?;
        let topics: BTreeSet<_> =
            candidates.iter().flat_map(|candidate| &candidate.topics).cloned().collect();
        let topics: Vec<_> = topics.into_iter().collect();
        let counts = self.member.shared.cluster.retry(|| self.count_partitions(&topics)).await?;

        let assign =
            if self.is_cooperative { assignors::cooperative_sticky } else { assignors::range };
        let shares = if joined.skip_assignment { Vec::new() } else { assign(&candidates, &counts) };
        self.assigned_from = Some(MetadataSnapshot { topics, counts });
        let assignments = members.into_iter().zip(shares).map(|(member, share)| {
            let assignment = SyncGroupRequestAssignment::default().with_member_id(member.member_id);
            Ok(assignment.with_assignment(encode_assignment(&share)?))
        });
        assignments.collect()
    }

    /// Leaves out the topics that do not exist.
    async fn count_partitions(&self, topics: &[Arc<str>]) -> Result<Counts, Error> {
        let cluster = &self.member.shared.cluster;
        cluster.refresh(topics, false).await?;
        let mut counts = Counts::new();
        for topic in topics {
            match cluster.partition_count(topic) {
                Ok(count) => _ = counts.insert(topic.clone(), count),
                Err(error) if error.is_retriable() || !self.member.topics().contains(topic) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(counts)
    }

    /// Waits an interval and sends a heartbeat. Says whether the group is rebalancing.
    async fn heartbeat(&self) -> Result<bool, Error> {
        sleep(self.member.shared.settings.heartbeat_interval).await;
        let request = HeartbeatRequest::default()
            .with_group_id(text(&self.member.group))
            .with_generation_id(self.generation)
            .with_member_id(self.member.id())
            .with_group_instance_id(self.member.instance_id());
        match self.member.ask(request).await {
            Err(error) if error.is(Code::RebalanceInProgress) => Ok(true),
            answer => answer.map(|_| false),
        }
    }

    async fn await_rebalance(&mut self) -> Result<(), Error> {
        let assigned_from = self.assigned_from.take();
        let heartbeats = async {
            while !self.heartbeat().await? {}
            Ok(())
        };
        tokio::select! {
            biased;
            result = heartbeats => result,
            Some(()) = self.outdating_of(assigned_from) => Ok(()),
        }
    }

    /// Resolves when a topic has appeared, gone or grown, or at once with `None` for a follower.
    async fn outdating_of(&self, assigned_from: Option<MetadataSnapshot>) -> Option<()> {
        let MetadataSnapshot { topics, counts } = assigned_from?;
        let settings = &self.member.shared.settings;
        let awaits_a_topic = counts.len() < topics.len();
        let interval = if awaits_a_topic {
            settings.heartbeat_interval
        } else {
            settings.client.metadata_max_age
        };
        loop {
            sleep(interval).await;
            if self.count_partitions(&topics).await.is_ok_and(|latest| latest != counts) {
                return Some(());
            }
        }
    }

    /// Keeps the session alive while the application lets go of the partitions.
    async fn revoke(&self, partitions: Vec<TopicPartition>) -> Result<(), Error> {
        if partitions.is_empty() {
            return Ok(());
        }
        let heartbeats = async {
            loop {
                self.heartbeat().await?;
            }
        };
        tokio::select! {
            biased;
            () = self.member.revoke(partitions) => Ok(()),
            evicted = heartbeats => evicted,
        }
    }
}
