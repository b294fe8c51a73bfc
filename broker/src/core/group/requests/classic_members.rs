//! Classic requests to a consumer group, from members that have not been upgraded yet.
//!
//! Such a member's generation is its epoch. It moves towards its target each time that it joins,
//! and is told to rebalance when it should.

use bytes::Bytes;
use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedSet;

use crate::core::acl::Requester;
use crate::core::group::consumer::{
    ClassicMetadata, ConsumerGroup, MemberMetadata, MemberState, Owned, named,
};
use crate::core::group::effects::{RebalanceStep, Timer};
use crate::core::group::embedded::{Assignment, CONSUMER, Subscription};
use crate::core::group::member::{Claim, Generation, Join, JoinDetails, Reply, Sync, Synced};
use crate::core::group::turn::Turn;

impl ClassicMetadata {
    /// The name and metadata of the member's favourite protocol, the only one that is used.
    fn protocol(&self) -> (String, Bytes) {
        self.protocols.0.first().cloned().unwrap_or_default()
    }
}

impl MemberMetadata {
    pub(super) fn of_classic_member(
        details: JoinDetails,
        topics: SortedSet<String>,
        rack: Option<String>,
    ) -> Self {
        let JoinDetails {
            instance_id,
            client,
            rebalance_timeout_ms,
            session_timeout_ms,
            protocols,
        } = details;
        let classic = Some(ClassicMetadata { session_timeout_ms, protocols });
        Self { instance_id, rack, client, topics, rebalance_timeout_ms, classic, ..Self::default() }
    }

    /// Keeps from `old` what a JoinGroup has left unsaid.
    fn inherit(&mut self, old: &Self) {
        self.instance_id = self.instance_id.take().or_else(|| old.instance_id.clone());
        self.rack = self.rack.take().or_else(|| old.rack.clone());
        self.assignor.clone_from(&old.assignor);
        if self.rebalance_timeout_ms == -1 {
            self.rebalance_timeout_ms = old.rebalance_timeout_ms;
        }
    }
}

impl ConsumerGroup {
    fn classic_member(&self, claim: Claim<'_>) -> Result<&ClassicMetadata, ErrorCode> {
        let classic = self.identify(claim)?.classic.as_ref().ok_or(ErrorCode::UnknownMemberId)?;
        self.check_epoch(claim.member_id, claim.generation).map(|()| classic)
    }

    fn check_protocols(&self, join: &Join<'_>) -> Result<(), ErrorCode> {
        match join.protocol_type != CONSUMER || !self.roster().share_any(&join.details.protocols) {
            true => Err(ErrorCode::InconsistentGroupProtocol),
            false => Ok(()),
        }
    }
}

impl Turn<'_> {
    pub(super) fn classic_member_join(&mut self, join: Join<'_>) -> Result<(), ErrorCode> {
        let is_new = join.member_id.is_empty();
        let id = &if is_new {
            self.effects.env.ids.uuid().to_string()
        } else {
            join.member_id.to_owned()
        };
        let group = self.consumer();
        group.check_room_for(id, self.effects.env.settings.consumer_group_max_size)?;
        group.check_protocols(&join)?;
        if join.must_fetch_id() {
            self.effects.replies.push_back(Reply::join(
                join.request,
                id,
                Err(ErrorCode::MemberIdRequired),
            ));
            return Ok(());
        }
        if !is_new && join.details.instance_id.is_some() {
            group.identify(join.claim())?;
        }
        let (protocol, metadata) = join.details.protocols.0.first().cloned().unwrap_or_default();
        let subscription =
            Subscription::decode(&metadata).or(Err(ErrorCode::UnknownServerError))?;
        let number = self.admit_classic_member(id, join.details, subscription, join.requester);
        let (protocol_type, protocol) = (Some(CONSUMER.to_owned()), Some(protocol));
        let generation = Generation { number, protocol_type, protocol, ..Generation::default() };
        self.effects.replies.push_back(Reply::join(join.request, id, Ok(generation)));
        Ok(())
    }

    /// Does for a classic member what a heartbeat does for others, and gives its generation.
    fn admit_classic_member(
        &mut self,
        id: &str,
        details: JoinDetails,
        subscription: Subscription,
        requester: Requester<'_>,
    ) -> i32 {
        let JoinDetails { session_timeout_ms, rebalance_timeout_ms, .. } = details;
        let (group, old_epoch) = (self.consumer(), self.consumer().epoch());
        let holder = group.holder_of(details.instance_id.as_deref());
        let used_consumer_protocol = holder.is_some_and(|(_, old)| old.classic.is_none());
        let predecessor = holder.map(|(old_id, _)| old_id.clone()).filter(|old_id| old_id != id);
        if let Some(old_id) = &predecessor {
            self.replace_static_member(old_id, id);
        }
        let mut member =
            MemberMetadata::of_classic_member(details, subscription.topics, subscription.rack);
        if let Some(old) = self.consumer().members.get(id) {
            member.inherit(old);
        }
        let rematch = self.is_rematch_due("");
        let resubscribed = self.update_member(id, member);
        let owned = Owned::from_names(subscription.owned, &self.effects.env.logs);
        self.effects.cancel_timers_of(id);
        if used_consumer_protocol && self.can_downgrade_without(&SortedSet::new()) {
            return self.downgrade_for(id, (!resubscribed).then_some(&owned), old_epoch);
        }
        self.update_targets(id, predecessor.is_some());
        self.reconcile(id, Some(&owned));
        self.effects.extend_session(id, session_timeout_ms);
        self.effects
            .set_timer(Timer::Overdue(id.to_owned(), RebalanceStep::Sync), rebalance_timeout_ms);
        if rematch {
            self.rematch(requester);
        }
        self.consumer().assignment(id).epoch
    }

    /// Downgrades the group because its last member of the consumer protocol has come back as a
    /// classic one. The group must rebalance unless that member `owned` partitions under the same
    /// subscription.
    fn downgrade_for(&mut self, id: &str, owned: Option<&Owned>, generation: i32) -> i32 {
        if owned.is_some() {
            self.reconcile(id, owned);
        }
        let epoch = self.consumer().assignment(id).epoch;
        self.downgrade(&SortedSet::new(), generation);
        if owned.is_none() {
            self.unlogged.classic.rebalance(&mut self.effects);
        }
        epoch
    }

    pub(super) fn classic_member_sync(&mut self, sync: &Sync<'_>) -> Result<(), ErrorCode> {
        let (group, id) = (self.consumer(), sync.claim.member_id);
        let classic = group.classic_member(sync.claim)?;
        let (protocol, subscription) = classic.protocol();
        sync.check_protocol(Some(CONSUMER), Some(&protocol))?;
        // A member that must give up partitions learns which from this answer, before it rejoins.
        let current = group.assignment(id);
        if current.epoch < group.epoch() && current.state != MemberState::UnrevokedPartitions {
            return Err(self.demand_rejoin(id));
        }
        let synced = Synced {
            protocol_type: sync.protocol_type.map(str::to_owned),
            protocol: sync.protocol.map(str::to_owned),
            assignment: Assignment::encode(
                &named(&current.assigned, &self.effects.env.logs),
                &subscription,
            ),
        };
        self.effects.extend_session(id, classic.session_timeout_ms);
        self.effects.timers.cancel(&Timer::Overdue(id.to_owned(), RebalanceStep::Sync));
        self.effects.replies.push_back(Reply::Sync(sync.request, Ok(synced)));
        Ok(())
    }

    pub(super) fn classic_member_heartbeat(&mut self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        let (group, id) = (self.consumer(), claim.member_id);
        let session_timeout_ms = group.classic_member(claim)?.session_timeout_ms;
        let can_move = match group.assignment(id).state {
            MemberState::Stable => false,
            MemberState::UnrevokedPartitions => true,
            MemberState::UnreleasedPartitions => group.awaited_by(id).is_empty(),
        };
        let is_behind = claim.generation < group.epoch();
        self.effects.extend_session(id, session_timeout_ms);
        if can_move || is_behind { Err(self.demand_rejoin(id)) } else { Ok(()) }
    }

    /// LeaveGroup removes members of either protocol, since administrators use it too.
    pub(super) fn classic_member_leave(
        &mut self,
        leavers: &[Claim<'_>],
    ) -> Vec<Result<(), ErrorCode>> {
        let group = self.consumer();
        let find = |leaver: &Claim<'_>| match leaver.member_id {
            "" => group
                .holder_of(leaver.instance_id)
                .map(|(id, _)| id.clone())
                .ok_or(ErrorCode::UnknownMemberId),
            id => group.identify(*leaver).map(|_| id.to_owned()),
        };
        let found: Vec<_> = leavers.iter().map(find).collect();
        self.remove_members(&found.iter().flatten().map(String::as_str).collect());
        found.into_iter().map(|found| found.map(drop)).collect()
    }

    /// The member's time to rejoin runs from when it is first told to.
    fn demand_rejoin(&mut self, id: &str) -> ErrorCode {
        let timer = Timer::Overdue(id.to_owned(), RebalanceStep::Join);
        if let Some(member) = self.consumer().members.get(id)
            && !self.effects.timers.is_set(&timer)
        {
            self.effects.set_timer(timer, member.rebalance_timeout_ms);
        }
        ErrorCode::RebalanceInProgress
    }
}
