//! Classic requests to a consumer group, from members that have not been upgraded yet.
//!
//! Such a member's generation is its epoch. It moves towards its target each time that it joins,
//! and is told to rebalance when it should.

use std::collections::BTreeSet;

use bytes::Bytes;
use ktrial_wire::ErrorCode;

use super::{ConsumerGroup, Legacy, Owned, Profile, Progress, named};
use crate::core::group::embedded::{Assignment, CONSUMER, Subscription};
use crate::core::group::member::{Claim, Enrolment, Generation, Join, Reply, Sync, Synced};
use crate::core::group::turn::{Duty, Timer, Turn};

impl Legacy {
    /// The name and metadata of the member's favourite protocol, the only one that is used.
    fn protocol(&self) -> (String, Bytes) {
        self.protocols.0.first().cloned().unwrap_or_default()
    }
}

impl Profile {
    pub(super) fn of_classic_member(
        enrolment: Enrolment,
        topics: BTreeSet<String>,
        rack: Option<String>,
    ) -> Self {
        let Enrolment { instance_id, client, rebalance_timeout_ms, session_timeout_ms, protocols } =
            enrolment;
        let legacy = Some(Legacy { session_timeout_ms, protocols });
        Self { instance_id, rack, client, topics, rebalance_timeout_ms, legacy, ..Self::default() }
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
    fn legacy_member(&self, claim: Claim<'_>) -> Result<&Legacy, ErrorCode> {
        let legacy = self.identify(claim)?.legacy.as_ref().ok_or(ErrorCode::UnknownMemberId)?;
        self.check_epoch(claim.member_id, claim.generation).map(|()| legacy)
    }

    fn check_protocols(&self, join: &Join<'_>) -> Result<(), ErrorCode> {
        let others =
            self.profiles.values().filter_map(|other| Some(&other.legacy.as_ref()?.protocols));
        match join.protocol_type != CONSUMER
            || join.enrolment.protocols.shared_with(others).is_empty()
        {
            true => Err(ErrorCode::InconsistentGroupProtocol),
            false => Ok(()),
        }
    }
}

impl Turn<'_> {
    pub(in crate::core::group) fn legacy_join(&mut self, join: Join<'_>) -> Result<(), ErrorCode> {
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
        if !is_new && join.enrolment.instance_id.is_some() {
            group.identify(join.claim())?;
        }
        let (protocol, metadata) = join.enrolment.protocols.0.first().cloned().unwrap_or_default();
        let subscription =
            Subscription::decode(&metadata).or(Err(ErrorCode::UnknownServerError))?;
        let number = self.seat_legacy_member(id, join.enrolment, subscription);
        let (protocol_type, protocol) = (Some(CONSUMER.to_owned()), Some(protocol));
        let generation = Generation { number, protocol_type, protocol, ..Generation::default() };
        self.effects.replies.push_back(Reply::join(join.request, id, Ok(generation)));
        Ok(())
    }

    /// Does for a classic member what a heartbeat does for others, and gives its generation.
    fn seat_legacy_member(
        &mut self,
        id: &str,
        enrolment: Enrolment,
        subscription: Subscription,
    ) -> i32 {
        let Enrolment { session_timeout_ms, rebalance_timeout_ms, .. } = enrolment;
        let (group, old_epoch) = (self.consumer(), self.consumer().epoch());
        let holder = group.holder_of(enrolment.instance_id.as_deref());
        let was_modern = holder.is_some_and(|(_, old)| old.legacy.is_none());
        let predecessor = holder.map(|(old_id, _)| old_id.clone()).filter(|old_id| old_id != id);
        if let Some(old_id) = &predecessor {
            self.succeed(old_id, id);
        }
        let mut profile =
            Profile::of_classic_member(enrolment, subscription.topics, subscription.rack);
        if let Some(old) = self.consumer().profiles.get(id) {
            profile.inherit(old);
        }
        let rematch = self.is_rematch_due("");
        let resubscribed = self.update_profile(id, profile);
        let owned = Owned::from_names(subscription.owned, &self.effects.env.logs);
        self.effects.cancel_timers_of(id);
        if was_modern && self.can_downgrade_without(&BTreeSet::new()) {
            return self.downgrade_for(id, (!resubscribed).then_some(&owned), old_epoch);
        }
        self.update_targets(predecessor.filter(|old| old != id).map(|_| id));
        self.reconcile(id, Some(&owned));
        self.effects.extend_session(id, session_timeout_ms);
        self.effects.set_timer(Timer::Overdue(id.to_owned(), Duty::Sync), rebalance_timeout_ms);
        if rematch {
            self.rematch();
        }
        self.consumer().holding(id).epoch
    }

    /// Downgrades the group because its last modern member has come back as a classic one. Unless
    /// it `owned` partitions under the same subscription, the group must rebalance.
    fn downgrade_for(&mut self, id: &str, owned: Option<&Owned>, generation: i32) -> i32 {
        if owned.is_some() {
            self.reconcile(id, owned);
        }
        let epoch = self.consumer().holding(id).epoch;
        self.downgrade(&BTreeSet::new(), generation);
        if owned.is_none() {
            self.unlogged.classic.rebalance(&mut self.effects);
        }
        epoch
    }

    pub(in crate::core::group) fn legacy_sync(&mut self, sync: &Sync<'_>) -> Result<(), ErrorCode> {
        let (group, id) = (self.consumer(), sync.claim.member_id);
        let legacy = group.legacy_member(sync.claim)?;
        let (protocol, subscription) = legacy.protocol();
        sync.check_protocol(Some(CONSUMER), Some(&protocol))?;
        // A member that must give up partitions learns which from this answer, before it rejoins.
        let holding = group.holding(id);
        if holding.epoch < group.epoch() && holding.progress != Progress::Revoking {
            return Err(self.demand_rejoin(id));
        }
        let synced = Synced {
            protocol_type: sync.protocol_type.map(str::to_owned),
            protocol: sync.protocol.map(str::to_owned),
            assignment: Assignment::encode(
                &named(&holding.assigned, &self.effects.env.logs),
                &subscription,
            ),
        };
        self.effects.extend_session(id, legacy.session_timeout_ms);
        self.effects.timers.cancel(&Timer::Overdue(id.to_owned(), Duty::Sync));
        self.effects.replies.push_back(Reply::Sync(sync.request, Ok(synced)));
        Ok(())
    }

    pub(in crate::core::group) fn legacy_heartbeat(
        &mut self,
        claim: Claim<'_>,
    ) -> Result<(), ErrorCode> {
        let (group, id) = (self.consumer(), claim.member_id);
        let session_timeout_ms = group.legacy_member(claim)?.session_timeout_ms;
        let can_move = match group.holding(id).progress {
            Progress::Settled => false,
            Progress::Revoking => true,
            Progress::Waiting => group.awaited_by(id).is_empty(),
        };
        let is_behind = claim.generation < group.epoch();
        self.effects.extend_session(id, session_timeout_ms);
        if can_move || is_behind { Err(self.demand_rejoin(id)) } else { Ok(()) }
    }

    /// LeaveGroup removes members of either protocol, since administrators use it too.
    pub(in crate::core::group) fn legacy_leave(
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
        self.expel(&found.iter().flatten().map(String::as_str).collect());
        found.into_iter().map(|found| found.map(drop)).collect()
    }

    /// The member's time to rejoin runs from when it is first told to.
    fn demand_rejoin(&mut self, id: &str) -> ErrorCode {
        let timer = Timer::Overdue(id.to_owned(), Duty::Join);
        if let Some(profile) = self.consumer().profiles.get(id)
            && !self.effects.timers.is_set(&timer)
        {
            self.effects.set_timer(timer, profile.rebalance_timeout_ms);
        }
        ErrorCode::RebalanceInProgress
    }
}
