//! ConsumerGroupHeartbeat, by which members join, follow their targets and leave.

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedSet;

use super::pattern;
use crate::core::acl::Requester;
use crate::core::group::consumer::{
    ConsumerGroup, CurrentAssignment, Epoch, MemberMetadata, MemberState, Owned, Partitions,
};
use crate::core::group::effects::{RebalanceStep, Timer};
use crate::core::group::member::{Claim, Client};
use crate::core::group::record::GroupRecord;
use crate::core::group::turn::Turn;
use crate::core::refusal::Refusal;

/// A heartbeat. What is `None` has not changed since the last one.
#[derive(Debug)]
pub(crate) struct Heartbeat<'a> {
    pub(crate) claim: Claim<'a>,
    pub(crate) client: Client,
    pub(crate) requester: Requester<'a>,
    pub(crate) rack: Option<&'a str>,
    pub(crate) rebalance_timeout_ms: Option<i32>,
    pub(crate) topics: Option<SortedSet<String>>,
    pub(crate) pattern: Option<&'a str>,
    pub(crate) assignor: Option<&'a str>,
    pub(crate) owned: Option<Owned>,
}

impl Heartbeat<'_> {
    /// The epoch with which a member joins.
    pub(crate) const JOIN: i32 = 0;
    /// The epoch with which it leaves.
    pub(crate) const LEAVE: i32 = -1;
    /// The epoch with which a static member leaves its partitions to its successor.
    pub(crate) const LEAVE_STATIC: i32 = -2;

    fn update(&self, old: &MemberMetadata) -> MemberMetadata {
        let newest =
            |new: Option<&str>, old: &Option<String>| new.or(old.as_deref()).map(str::to_owned);
        MemberMetadata {
            instance_id: newest(self.claim.instance_id, &old.instance_id),
            rack: newest(self.rack, &old.rack),
            client: self.client.clone(),
            topics: self.topics.as_ref().unwrap_or(&old.topics).clone(),
            pattern: self.pattern.unwrap_or(&old.pattern).to_owned(),
            rebalance_timeout_ms: self.rebalance_timeout_ms.unwrap_or(old.rebalance_timeout_ms),
            assignor: newest(self.assignor, &old.assignor),
            classic: None,
        }
    }

    /// A member says everything when it starts and after an error, and is then told everything.
    fn is_complete(&self) -> bool {
        let subscribes = self.topics.is_some() || self.pattern.is_some();
        subscribes && self.rebalance_timeout_ms.is_some() && self.owned.is_some()
    }
}

impl ConsumerGroup {
    /// Checks a heartbeat, and gives the id of the static member that its sender replaces.
    fn admit(&self, beat: &Heartbeat<'_>, max_size: usize) -> Result<Option<String>, Refusal> {
        let Claim { member_id: id, instance_id, generation: epoch } = beat.claim;
        self.check_room_for(id, max_size)?;
        let joins = epoch == Heartbeat::JOIN;
        let predecessor = self.holder_of(instance_id.filter(|_| joins));
        if let Some((old_id, MemberMetadata { classic: None, .. })) = predecessor
            && self.assignment(old_id).epoch != Heartbeat::LEAVE_STATIC
        {
            let message = format!("member {old_id} has this instance id, and has not left");
            return Err(Refusal::new(ErrorCode::UnreleasedInstanceId, message));
        }
        if !joins {
            self.identify(beat.claim)?;
        }
        let current = self.assignment(id);
        if !(joins && instance_id.is_some() || current.recognises(epoch, beat.owned.as_ref())) {
            let message = format!(
                "the member's epoch is {}, not {epoch}; give up all partitions and join again",
                current.epoch
            );
            return Err(Refusal::new(ErrorCode::FencedMemberEpoch, message));
        }
        if let Some(pattern) =
            beat.pattern.filter(|pattern| !self.resolved_regexes.contains_key(*pattern))
        {
            pattern::compile(pattern)?;
        }
        Ok(predecessor.map(|(old_id, _)| old_id.clone()))
    }
}

impl Turn<'_> {
    /// Gives the member's epoch, and its partitions if it needs to be told them.
    pub(crate) fn consumer_heartbeat(
        &mut self,
        beat: &Heartbeat<'_>,
    ) -> Result<(i32, Option<Partitions>), Refusal> {
        let Claim { member_id: id, generation: epoch, .. } = beat.claim;
        let converted = match self.is_consumer_group() {
            true => None,
            false if epoch == Heartbeat::JOIN => Some(self.plan_upgrade()?),
            false => {
                let message = format!("there is no consumer group called {}", self.effects.id);
                return Err(Refusal::new(ErrorCode::GroupIdNotFound, message));
            }
        };
        if epoch < 0 {
            self.consumer_leave(beat.claim)?;
            return Ok((epoch, None));
        }
        let max_size = self.effects.env.settings.consumer_group_max_size;
        let predecessor = converted.as_ref().unwrap_or(self.consumer()).admit(beat, max_size)?;
        if let Some(converted) = converted {
            self.upgrade(converted);
        }
        if let Some(old_id) = &predecessor {
            self.replace_static_member(old_id, id);
        }
        let member =
            beat.update(self.consumer().members.get(id).unwrap_or(&MemberMetadata::default()));
        let rematch = self.is_rematch_due(&member.pattern);
        self.update_member(id, member);
        self.update_targets(id, predecessor.is_some_and(|old| old != id));
        let moved = self.reconcile(id, beat.owned.as_ref());
        self.effects.extend_session(id, self.effects.consumer_session_timeout_ms());
        let CurrentAssignment { epoch, assigned, .. } = self.consumer().assignment(id);
        let answer = (*epoch, (moved || beat.is_complete()).then(|| assigned.clone()));
        // Kafka matches patterns in the background, so the outcome shows at the next heartbeat.
        if rematch {
            self.rematch(beat.requester);
        }
        Ok(answer)
    }

    fn consumer_leave(&mut self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        let id = claim.member_id;
        self.consumer().identify(claim)?;
        if claim.generation == Heartbeat::LEAVE_STATIC {
            let current = self.consumer().assignment(id).clone();
            let away = CurrentAssignment {
                epoch: Heartbeat::LEAVE_STATIC,
                revoking: Partitions::new(),
                ..current
            };
            self.effects.record(GroupRecord::CurrentAssignment(id.to_owned(), Some(away)));
            self.effects.timers.cancel(&Timer::Overdue(id.to_owned(), RebalanceStep::Revoke));
        } else {
            self.remove_members(&[id].into());
        }
        Ok(())
    }

    /// Removes members, and says whether any of them was in the group.
    pub(super) fn remove_members(&mut self, ids: &SortedSet<&str>) -> bool {
        if !ids.iter().any(|id| self.consumer().members.contains_key(*id)) {
            return false;
        }
        if self.can_downgrade_without(ids) {
            self.downgrade(ids, self.consumer().epoch());
            self.unlogged.classic.rebalance(&mut self.effects);
            return true;
        }
        let patterns = ids.iter().filter_map(|id| self.remove_member(id)).map(|old| old.pattern);
        for pattern in patterns.collect::<SortedSet<_>>() {
            self.release_pattern(pattern);
        }
        self.refresh_epoch(true);
        true
    }

    pub(super) fn resume_consumers(&mut self) {
        for id in Vec::from_iter(self.consumer().members.keys().cloned()) {
            self.effects.extend_session(&id, self.effects.consumer_session_timeout_ms());
            self.time_revocation(&id);
        }
    }

    fn remove_member(&mut self, id: &str) -> Option<MemberMetadata> {
        let member = self.consumer().members.get(id)?.clone();
        self.effects.record(GroupRecord::CurrentAssignment(id.to_owned(), None));
        self.effects.record(GroupRecord::Target(id.to_owned(), None));
        self.effects.record(GroupRecord::MemberMetadata(id.to_owned(), None));
        self.effects.cancel_timers_of(id);
        Some(member)
    }

    /// Moves all that a static member has to its successor, which starts again from epoch 0.
    pub(super) fn replace_static_member(&mut self, old_id: &str, id: &str) {
        let target = self.consumer().target(old_id).clone();
        let current = CurrentAssignment {
            epoch: 0,
            previous_epoch: 0,
            ..self.consumer().assignment(old_id).clone()
        };
        let member = self.remove_member(old_id);
        self.effects.record(GroupRecord::MemberMetadata(id.to_owned(), member));
        self.effects.record(GroupRecord::Target(id.to_owned(), Some(target)));
        self.effects.record(GroupRecord::CurrentAssignment(id.to_owned(), Some(current)));
    }

    /// Records a member's metadata, and a new epoch if one is called for. Says whether the member's
    /// subscription has changed.
    pub(super) fn update_member(&mut self, id: &str, new: MemberMetadata) -> bool {
        let (group, blank) = (self.consumer(), MemberMetadata::default());
        let old = group.members.get(id).unwrap_or(&blank);
        let dropped = (old.pattern != new.pattern).then(|| old.pattern.clone());
        // A pattern that is new to the group counts once it has been matched.
        let is_known = new.pattern.is_empty() || group.resolved_regexes.contains_key(&new.pattern);
        let resubscribed = old.topics != new.topics || dropped.is_some() && is_known;
        if *old != new {
            self.effects.record(GroupRecord::MemberMetadata(id.to_owned(), Some(new)));
        }
        let forced = resubscribed || self.consumer().epoch() == 0;
        if let Some(pattern) = dropped {
            self.release_pattern(pattern);
        }
        if forced || self.unlogged.topic_changes_seen != Some(self.topics.changes) {
            self.refresh_epoch(forced);
        }
        resubscribed
    }

    /// Starts a new epoch if the group's topics have changed, or if `forced`.
    pub(super) fn refresh_epoch(&mut self, forced: bool) {
        let old = self.consumer().epoch.unwrap_or_default();
        let topics_hash = self.consumer().topics_hash(&self.effects.env.logs);
        if forced || topics_hash != old.topics_hash {
            let number = old.number.saturating_add(1);
            tracing::debug!(group = self.effects.id, epoch = number, "a group epoch began");
            self.effects.record(GroupRecord::Epoch(Some(Epoch { number, topics_hash })));
        }
        self.unlogged.topic_changes_seen = Some(self.topics.changes);
    }

    /// Computes targets at a request of `member`, if the epoch has none. Kafka logs that of a
    /// successor, which has a new member id, even if it is unchanged.
    pub(super) fn update_targets(&mut self, member: &str, is_successor: bool) {
        let (group, logs) = (self.consumer(), &self.effects.env.logs);
        let Epoch { number, topics_hash } = group.epoch.unwrap_or_default();
        if number <= group.target_epoch {
            return;
        }
        let is_only_change = number - 1 == group.target_epoch
            && self.unlogged.assigned_topics_hash == Some(topics_hash);
        let targets = is_only_change.then(|| group.make_room_for(member, logs)).flatten();
        let targets = targets.unwrap_or_else(|| group.assignor().assign(group, logs)).into_iter();
        let changed = targets.filter(|(id, new)| {
            is_successor && *id == member || group.targets.get(*id) != Some(new)
        });
        let entries = changed.map(|(id, target)| GroupRecord::Target(id.to_owned(), Some(target)));
        self.effects.record_all(entries.chain([GroupRecord::TargetEpoch(Some(number))]).collect());
        self.unlogged.assigned_topics_hash = Some(topics_hash);
    }

    /// Moves a member towards its target, and says whether its partitions changed.
    pub(super) fn reconcile(&mut self, id: &str, owned: Option<&Owned>) -> bool {
        let Some(next) = self.consumer().next_assignment(id, owned) else { return false };
        let moved = next.assigned != self.consumer().assignment(id).assigned;
        self.effects.record(GroupRecord::CurrentAssignment(id.to_owned(), Some(next)));
        self.time_revocation(id);
        moved
    }

    fn time_revocation(&mut self, id: &str) {
        let (group, timer) =
            (self.consumer(), Timer::Overdue(id.to_owned(), RebalanceStep::Revoke));
        match group.members.get(id) {
            Some(member)
                if member.classic.is_none()
                    && group.assignment(id).state == MemberState::UnrevokedPartitions =>
            {
                self.effects.set_timer(timer, member.rebalance_timeout_ms);
            }
            _ => self.effects.timers.cancel(&timer),
        }
    }
}
