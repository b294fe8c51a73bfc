//! The phases of a classic rebalance: all members join, the leader assigns, all members sync.

use std::mem;

use bytes::Bytes;
use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedMap;

use super::{ClassicGroup, Member, Phase, choose_protocol};
use crate::core::group::effects::{Effects, Timer};
use crate::core::group::member::{Generation, Reply};

impl ClassicGroup {
    /// Starts a rebalance, or moves on the one under way, now that the members have changed.
    pub(in crate::core::group) fn rebalance(&mut self, effects: &mut Effects<'_>) {
        match self.phase {
            Phase::Empty => {
                let delay_ms = effects.env.settings.group_initial_delay_ms;
                let spare_ms = (self.rebalance_timeout_ms() - delay_ms).max(0);
                self.enter(effects, Phase::Gathering { grew: false, spare_ms });
                effects.set_timer(Timer::JoinPhase, delay_ms);
            }
            Phase::Syncing | Phase::Stable => {
                if self.phase == Phase::Syncing {
                    for member in self.members.values_mut() {
                        member.logged.assignment = Bytes::new();
                    }
                    self.answer_syncs(effects, Err(ErrorCode::RebalanceInProgress));
                }
                self.unsynced.clear();
                effects.timers.cancel(&Timer::SyncPhase);
                self.enter(effects, Phase::Joining);
                effects.set_timer(Timer::JoinPhase, self.rebalance_timeout_ms());
            }
            Phase::Gathering { .. } | Phase::Joining => {}
        }
        if self.phase == Phase::Joining && self.have_all_joined() {
            self.start_generation(effects);
        }
    }

    /// Goes on from where it last stopped, so that a whole rebalance looks at each member only twice.
    pub(super) fn have_all_joined(&mut self) -> bool {
        if !self.pending_members.is_empty() {
            return false;
        }
        let later = self.members.iter_from(&self.last_awaited).map(|(id, member)| (id, member));
        let absent = later.chain(&self.members).find(|(_, member)| member.join.is_none());
        absent.inspect(|(id, _)| self.last_awaited.clone_from(id)).is_none()
    }

    pub(in crate::core::group) fn join_phase_over(&mut self, effects: &mut Effects<'_>) {
        match self.phase {
            Phase::Gathering { grew: true, spare_ms } if spare_ms > 0 => {
                let delay_ms = effects.env.settings.group_initial_delay_ms.min(spare_ms);
                self.phase = Phase::Gathering { grew: false, spare_ms: spare_ms - delay_ms };
                effects.set_timer(Timer::JoinPhase, delay_ms);
            }
            _ => self.start_generation(effects),
        }
    }

    pub(in crate::core::group) fn sync_phase_over(&mut self, effects: &mut Effects<'_>) {
        let late = mem::take(&mut self.unsynced);
        for id in &late {
            tracing::info!(group = effects.id, member = id, "a group member did not sync in time");
            self.remove(effects, id);
        }
        if !late.is_empty() {
            self.rebalance(effects);
        }
    }

    /// Ends the join phase. Static members that missed it keep their places; others lose theirs.
    pub(super) fn start_generation(&mut self, effects: &mut Effects<'_>) {
        effects.timers.cancel(&Timer::JoinPhase);
        let is_late = |member: &Member| member.join.is_none() && member.instance_id().is_none();
        for id in self.ids_where(is_late) {
            tracing::info!(
                group = effects.id,
                member = id,
                "a group member did not rejoin in time"
            );
            self.remove(effects, &id);
        }
        let joined = self.ids_where(|member| member.join.is_some());
        if joined.is_empty() && !self.members.is_empty() {
            // Nobody is here to lead, so wait until a member joins or all the sessions end.
            return effects.set_timer(Timer::JoinPhase, self.rebalance_timeout_ms().max(1));
        }
        self.leader =
            self.leader.take().filter(|id| joined.contains(id)).or(joined.first().cloned());
        self.generation = self.generation.wrapping_add(1);
        self.protocol = choose_protocol(self.protocols());
        self.topics = self.read_topics();
        tracing::debug!(group = effects.id, generation = self.generation, "a generation began");
        if self.members.is_empty() {
            self.enter(effects, Phase::Empty);
            return self.save(effects);
        }
        debug_assert!(
            self.leader.as_ref().is_some_and(|id| self.members.contains_key(id)),
            "a generation with members needs one of them to lead it"
        );
        self.enter(effects, Phase::Syncing);
        self.unsynced = self.members.keys().cloned().collect();
        for id in self.unsynced.clone() {
            self.answer_join(effects, &id);
        }
        effects.set_timer(Timer::SyncPhase, self.rebalance_timeout_ms());
    }

    /// Logs the leader's assignments and hands them out.
    pub(super) fn distribute(
        &mut self,
        effects: &mut Effects<'_>,
        assignments: &SortedMap<&str, &[u8]>,
    ) {
        for (id, member) in self.members.iter_mut() {
            let assignment = assignments.get(id.as_str()).copied().unwrap_or_default();
            member.logged.assignment = Bytes::copy_from_slice(assignment);
        }
        let snapshot = self.snapshot();
        if let Err(error) = effects.check_storable(&snapshot) {
            tracing::warn!(group = effects.id, %error, "an assignment cannot be stored");
            self.answer_syncs(effects, Err(error));
            return self.rebalance(effects);
        }
        effects.record(snapshot);
        self.answer_syncs(effects, Ok(()));
        self.enter(effects, Phase::Stable);
    }

    pub(super) fn generation_for(&self, id: &str) -> Generation {
        let describe = |(id, member): (&String, &Member)| {
            (id.clone(), member.instance_id().map(str::to_owned), member.metadata(self.protocol()))
        };
        let members = self.is_leader(id).then(|| self.members.iter().map(describe).collect());
        Generation {
            number: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            members: members.unwrap_or_default(),
            skip_assignment: false,
        }
    }

    fn answer_join(&mut self, effects: &mut Effects<'_>, id: &str) {
        let generation = self.generation_for(id);
        let Some(member) = self.members.get_mut(id) else { return };
        effects
            .replies
            .extend(member.join.take().map(|request| Reply::join(request, id, Ok(generation))));
        member.is_new = false;
        member.extend_session(effects, id);
    }

    fn answer_syncs(&mut self, effects: &mut Effects<'_>, outcome: Result<(), ErrorCode>) {
        for (id, member) in &self.members {
            if let Some(request) = member.sync {
                let synced = outcome.map(|()| self.synced(member.logged.assignment.clone()));
                effects.replies.push_back(Reply::Sync(request, synced));
                member.extend_session(effects, id);
            }
        }
        for member in self.members.values_mut() {
            member.sync = None;
        }
    }

    fn enter(&mut self, effects: &Effects<'_>, phase: Phase) {
        self.phase = phase;
        self.changed_at = effects.env.now;
    }

    /// The group waits as long as its most patient member.
    fn rebalance_timeout_ms(&self) -> i32 {
        self.members().map(|(_, logged)| logged.details.rebalance_timeout_ms).fold(0, i32::max)
    }

    fn ids_where(&self, test: impl Fn(&Member) -> bool) -> Vec<String> {
        self.members.iter().filter(|(_, member)| test(member)).map(|(id, _)| id.clone()).collect()
    }
}
