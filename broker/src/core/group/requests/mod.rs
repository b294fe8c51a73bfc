//! What each request and timer does to a group, under the protocol that the group uses.

mod classic_members;
mod consumer_heartbeat;
mod migration;
mod offsets;
mod pattern;

use ktrial_wire::{ErrorCode, Marker};

pub(crate) use consumer_heartbeat::Heartbeat;

use super::effects::Timer;
use super::member::{Claim, Join, Reply, Sync};
use super::turn::Turn;

impl Turn<'_> {
    /// Serves JoinGroup. Unless it is refused, the answer comes as a [`Reply`].
    pub(crate) fn join(&mut self, join: Join<'_>) -> Result<(), ErrorCode> {
        if !self.consumer().members.is_empty() {
            return self.classic_member_join(join);
        }
        if !self.unlogged.exists || self.is_consumer_group() {
            if !join.member_id.is_empty() {
                let unknown =
                    Reply::join(join.request, join.member_id, Err(ErrorCode::UnknownMemberId));
                self.effects.replies.push_back(unknown);
                return Ok(());
            }
            self.erase_membership();
            self.create();
            self.unlogged.classic.save(&mut self.effects);
        }
        self.unlogged.classic.join(&mut self.effects, join);
        Ok(())
    }

    /// Serves SyncGroup. Unless it is refused, the answer comes as a [`Reply`].
    pub(crate) fn sync(&mut self, sync: &Sync<'_>) -> Result<(), ErrorCode> {
        match self.is_consumer_group() {
            true => self.classic_member_sync(sync),
            false => self.unlogged.classic.sync(&mut self.effects, sync),
        }
    }

    pub(crate) fn heartbeat(&mut self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        match self.is_consumer_group() {
            true => self.classic_member_heartbeat(claim),
            false => self.unlogged.classic.heartbeat(&mut self.effects, claim),
        }
    }

    /// Serves LeaveGroup, with an outcome for each leaver.
    pub(crate) fn leave(&mut self, leavers: &[Claim<'_>]) -> Vec<Result<(), ErrorCode>> {
        match self.is_consumer_group() {
            true => self.classic_member_leave(leavers),
            false => self.unlogged.classic.leave(&mut self.effects, leavers),
        }
    }

    pub(super) fn evict(&mut self, member_id: &str) -> bool {
        match self.is_consumer_group() {
            true => self.remove_members(&[member_id].into()),
            false => self.unlogged.classic.evict(&mut self.effects, member_id),
        }
    }

    /// Starts the timers of a group that has just been loaded.
    pub(super) fn resume(&mut self) {
        match self.is_consumer_group() {
            true => self.resume_consumers(),
            false => self.unlogged.classic.resume(&mut self.effects),
        }
    }

    pub(super) fn end_transaction(&mut self, marker: &Marker) {
        self.effects.end_transaction(marker);
    }

    /// Fires the timers that are due, those set in this turn included, and logs what was recorded.
    pub(super) fn finish(mut self) -> Result<(), ErrorCode> {
        while let Some(timer) = self.effects.timers.pop_due(self.effects.env.now) {
            self.fire(timer);
        }
        self.sweep_if_due();
        self.effects.flush()
    }

    fn fire(&mut self, timer: Timer) {
        let classic = &mut self.unlogged.classic;
        match timer {
            Timer::JoinPhase => classic.join_phase_over(&mut self.effects),
            Timer::SyncPhase => classic.sync_phase_over(&mut self.effects),
            // A member that waits for an answer cannot send heartbeats.
            Timer::Session(member_id) if classic.is_awaiting_reply(&member_id) => {}
            Timer::Session(ref member_id) | Timer::Overdue(ref member_id, _) => {
                if self.evict(member_id) {
                    tracing::info!(group = self.effects.id, ?timer, "a group member timed out");
                }
            }
        }
    }
}
