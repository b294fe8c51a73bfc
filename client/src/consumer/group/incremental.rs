//! The `consumer` group protocol of KIP-848: heartbeats say what a member owns, and their answers
//! what it should own.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use ktrial_wire::messages::ConsumerGroupHeartbeatRequest;
use ktrial_wire::messages::consumer_group_heartbeat_request::TopicPartitions;
use ktrial_wire::messages::consumer_group_heartbeat_response::Assignment;
use ktrial_wire::{ErrorCode as Code, StrBytes};
use tokio::time::sleep;
use uuid::Uuid;

use super::{Member, Rebalance, Subscription};
use crate::net::{Api, duration, millis, text};
use crate::partition::partitions_of;
use crate::{Error, TopicPartition};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const LEAVING_FOR_A_SUCCESSOR: i32 = -2;

/// Partitions with their topic's id, which tells a topic from an earlier one of the same name.
type Partitions = BTreeSet<(TopicPartition, Uuid)>;

pub(super) async fn take_part(member: &Member) -> Result<Infallible, Error> {
    if member.id().is_empty() {
        let id = Uuid::from_u128(member.shared.cluster.client().random().u128(..));
        member.set_id(text(&id.to_string()));
    }
    let mut epoch = JOINING;
    let mut target = Assignment::default();
    let mut owned = Partitions::new();
    // Resolves to the partitions that the application has let go of.
    let mut revocation: Option<BoxFuture<'_, Partitions>> = None;
    loop {
        let answer = match member.ask(heartbeat(member, epoch, &owned)).await {
            // A member whose whole group has been deleted can start it again.
            Err(error) if error.is(Code::GroupIdNotFound) && epoch != JOINING => {
                return Err(Error::broker(
                    ConsumerGroupHeartbeatRequest::NAME,
                    Code::UnknownMemberId,
                    None,
                ));
            }
            answer => answer?,
        };
        let has_just_joined = std::mem::replace(&mut epoch, answer.member_epoch) == JOINING;
        member.enter_generation(epoch);
        target = answer.assignment.unwrap_or(target);

        if revocation.is_none() {
            let wanted = name(member, &target, &owned).await;
            let (revoked, added) = (&owned - &wanted, &wanted - &owned);
            if !revoked.is_empty() {
                revocation = Some(member.revoke(without_ids(&revoked)).map(|()| revoked).boxed());
            } else if !added.is_empty() || has_just_joined {
                member.announce(Rebalance::Assigned(without_ids(&added)));
                owned = wanted;
                continue;
            }
        }
        let interval = duration(answer.heartbeat_interval_ms).max(Duration::from_millis(1));
        tokio::select! {
            biased;
            Some(revoked) = OptionFuture::from(revocation.as_mut()) => {
                owned = &owned - &revoked;
                revocation = None;
            }
            () = sleep(interval) => {}
        }
    }
}

pub(super) async fn leave(member: &Member, id: StrBytes) -> Result<(), Error> {
    let instance_id = member.instance_id();
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(&member.group))
        .with_member_id(id)
        .with_member_epoch(if instance_id.is_some() { LEAVING_FOR_A_SUCCESSOR } else { LEAVING })
        .with_instance_id(instance_id);
    member.shared.cluster.coordinate(&member.coordinator(), request).await.map(drop)
}

/// Every heartbeat is complete, and so is every answer: neither side misses what a lost one said.
fn heartbeat(member: &Member, epoch: i32, owned: &Partitions) -> ConsumerGroupHeartbeatRequest {
    let settings = &member.shared.settings;
    let mut by_id = BTreeMap::<Uuid, Vec<i32>>::new();
    for (partition, id) in owned {
        by_id.entry(*id).or_default().push(partition.partition);
    }
    let owned = by_id
        .into_iter()
        .map(|(id, numbers)| TopicPartitions::default().with_topic_id(id).with_partitions(numbers));
    let pattern = match &member.subscription {
        Subscription::Topics(_) => None,
        Subscription::Pattern(pattern) => Some(text(pattern)),
    };
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(&member.group))
        .with_member_id(member.id())
        .with_member_epoch(epoch)
        .with_instance_id(member.instance_id())
        .with_rebalance_timeout_ms(millis(settings.max_poll_interval))
        .with_subscribed_topic_names(Some(
            member.topics().iter().map(|topic| text(topic)).collect(),
        ))
        .with_subscribed_topic_regex(pattern)
        .with_server_assignor(settings.server_assignor.as_deref().map(text))
        .with_topic_partitions(Some(owned.collect()))
}

/// Names the assignment's topics. One that the metadata lacks so far waits for a later heartbeat.
async fn name(member: &Member, assignment: &Assignment, owned: &Partitions) -> Partitions {
    let cluster = &member.shared.cluster;
    let known: BTreeMap<_, _> =
        owned.iter().map(|(partition, id)| (*id, &partition.topic)).collect();
    let name_of = |id| known.get(&id).map(|&name| name.clone()).or_else(|| cluster.topic_name(id));
    let topics = &assignment.topic_partitions;
    if topics.iter().any(|topic| name_of(topic.topic_id).is_none()) {
        let refreshed = match &member.subscription {
            Subscription::Topics(topics) => cluster.refresh(topics, false).await,
            Subscription::Pattern(_) => cluster.refresh_all().await.map(drop),
        };
        if let Err(error) = refreshed {
            tracing::debug!(%error, "cannot name the assigned topics");
        }
    }
    let named = topics.iter().filter_map(|topic| {
        let partitions = partitions_of(&name_of(topic.topic_id)?, topic.partitions.iter().copied());
        Some(partitions.map(|partition| (partition, topic.topic_id)))
    });
    named.flatten().collect()
}

fn without_ids(partitions: &Partitions) -> Vec<TopicPartition> {
    partitions.iter().map(|(partition, _)| partition.clone()).collect()
}
