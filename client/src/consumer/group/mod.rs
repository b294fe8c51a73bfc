//! Membership of a consumer group, under either protocol.

mod assignors;
mod classic;
mod embedded;
mod incremental;

use std::sync::Arc;

use ktrial_wire::{ErrorCode as Code, StrBytes};
use tokio::time::{Instant, sleep_until};

pub(crate) use self::embedded::decode_assignment;
use super::{GroupProtocol, Shared};
use crate::net::{Api, Backoff, Channel, Coordinator, text};
use crate::{Error, TopicPartition, lock};

/// A change in the partitions that a member reads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rebalance {
    /// These partitions, possibly none, were added. No message of theirs has been delivered yet.
    Assigned(Vec<TopicPartition>),
    /// These partitions go to other members at the next poll. This is the time to commit them.
    Revoked(Vec<TopicPartition>),
    /// The member was put out of its group, and others may be reading these partitions already.
    /// It is too late to commit them. The next poll joins again.
    Lost(Vec<TopicPartition>),
}

/// A consumer's standing in its group, which brokers check before they accept its offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupMetadata {
    pub(crate) group: Arc<str>,
    pub(crate) generation: i32,
    pub(crate) member_id: StrBytes,
    pub(crate) instance_id: Option<StrBytes>,
}

impl GroupMetadata {
    /// Stands for someone who is not a member. Nothing then stops a zombie from committing offsets
    /// but the fencing of its transactional id.
    pub fn outsider(group: impl Into<Arc<str>>) -> Self {
        Self { group: group.into(), generation: -1, member_id: StrBytes::new(), instance_id: None }
    }

    /// The group's id.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The member's id.
    pub fn member_id(&self) -> &str {
        &self.member_id
    }

    /// The group's generation, or under [`GroupProtocol::Consumer`] the member's epoch.
    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub(crate) fn coordinator(&self) -> Coordinator {
        Coordinator::Group(self.group.clone())
    }
}

#[derive(Debug)]
pub(super) enum Subscription {
    Topics(Vec<Arc<str>>),
    Pattern(String),
}

const EVICTED: &[Code] = &[Code::UnknownMemberId, Code::IllegalGeneration, Code::FencedMemberEpoch];

/// What the two protocols have in common.
#[derive(Debug)]
pub(super) struct Member {
    shared: Arc<Shared>,
    group: Arc<str>,
    subscription: Subscription,
}

impl Member {
    pub(super) fn new(shared: Arc<Shared>, group: Arc<str>, subscription: Subscription) -> Self {
        Self { shared, group, subscription }
    }

    pub(super) async fn run(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        loop {
            // Joining only after the application has heard of an eviction keeps it from committing
            // the work of its old partitions under its new membership.
            self.application_caught_up().await;
            let failure = tokio::select! {
                biased;
                Err(error) = self.take_part() => Some(error),
                () = self.poll_overdue() => None,
            };
            tracing::info!(group = &*self.group, ?failure, "no longer a member");
            let is_fatal = failure.as_ref().is_some_and(|error| !error.is_any(EVICTED));
            {
                let mut state = lock(&self.shared.state);
                state.lose_membership();
                state.fatal = failure.clone().filter(|_| is_fatal);
            }
            self.shared.wake_application.notify_one();
            match failure {
                Some(_) if is_fatal => return,
                Some(error) if error.is(Code::UnknownMemberId) => self.set_id(StrBytes::new()),
                Some(_) => {}
                None => _ = self.leave().await,
            }
            backoff.pause(self.shared.cluster.client()).await;
        }
    }

    /// Joins, and stays a member for as long as it can.
    async fn take_part(&self) -> Result<std::convert::Infallible, Error> {
        match self.shared.settings.protocol {
            GroupProtocol::Range | GroupProtocol::CooperativeSticky => {
                classic::take_part(self).await
            }
            GroupProtocol::Consumer => incremental::take_part(self).await,
        }
    }

    pub(super) async fn leave(&self) -> Result<(), Error> {
        let id = std::mem::take(&mut lock(&self.shared.state).member_id);
        let left = match self.shared.settings.protocol {
            _ if id.is_empty() => Ok(()),
            GroupProtocol::Range | GroupProtocol::CooperativeSticky => {
                classic::leave(self, id).await
            }
            GroupProtocol::Consumer => incremental::leave(self, id).await,
        };
        match left {
            Err(error) if error.is_any(&[Code::UnknownMemberId, Code::GroupIdNotFound]) => Ok(()),
            left => left,
        }
    }

    async fn poll_overdue(&self) {
        let limit = self.shared.settings.max_poll_interval;
        loop {
            let now = Instant::now();
            let deadline = lock(&self.shared.state).idle_since.unwrap_or(now) + limit;
            if deadline <= now {
                return;
            }
            sleep_until(deadline).await;
        }
    }

    async fn application_caught_up(&self) {
        while !lock(&self.shared.state).caught_up {
            self.shared.wake_member.notified().await;
        }
    }

    fn announce(&self, change: Rebalance) {
        tracing::info!(group = &*self.group, ?change, "rebalancing");
        lock(&self.shared.state).announce(change);
        self.shared.wake_application.notify_one();
    }

    /// Resolves once the application has let go of the partitions.
    async fn revoke(&self, partitions: Vec<TopicPartition>) {
        self.announce(Rebalance::Revoked(partitions));
        self.application_caught_up().await;
        let released = std::mem::take(&mut lock(&self.shared.state).released);
        if self.shared.settings.auto_commit.is_some()
            && let Err(error) = self.shared.commit(&released).await
        {
            tracing::warn!(%error, "cannot commit the offsets of revoked partitions");
        }
    }

    fn id(&self) -> StrBytes {
        lock(&self.shared.state).member_id.clone()
    }

    fn set_id(&self, id: StrBytes) {
        lock(&self.shared.state).member_id = id;
    }

    fn instance_id(&self) -> Option<StrBytes> {
        self.shared.settings.instance_id.as_deref().map(text)
    }

    fn topics(&self) -> &[Arc<str>] {
        match &self.subscription {
            Subscription::Topics(topics) => topics,
            Subscription::Pattern(_) => &[],
        }
    }

    fn enter_generation(&self, generation: i32) {
        let (group, member_id, instance_id) = (self.group.clone(), self.id(), self.instance_id());
        let mut state = lock(&self.shared.state);
        state.membership = Some(GroupMetadata { group, generation, member_id, instance_id });
        state.in_group = true;
    }

    fn coordinator(&self) -> Coordinator {
        Coordinator::Group(self.group.clone())
    }

    /// Asks the coordinator for as long as it takes to get an answer that retrying cannot change.
    async fn ask<R: Api>(&self, request: R) -> Result<R::Response, Error> {
        let (cluster, coordinator) = (&self.shared.cluster, self.coordinator());
        loop {
            let attempt =
                || cluster.ask_coordinator(&coordinator, Channel::Membership, request.clone());
            match cluster.retry(attempt).await {
                Err(error) if error.is_retriable() => {
                    tracing::warn!(%error, "the group's coordinator is away")
                }
                answer => return answer,
            }
        }
    }
}
