//! Hazards in which a second instance joins the worker's group for a while.

use std::time::Duration;

use ktrial::{Api, Rule};

use crate::run::Halt;
use crate::run::armed::Strike;
use crate::run::clock::Span;
use crate::run::supervisor::Supervisor;

/// Time for a client to hand fetched records to its program, and too little for most timers.
const HAND_OVER: Duration = Duration::from_millis(20);

impl Supervisor<'_> {
    /// The fetch waits until the group has settled, so that the two share the rest of the input.
    pub(super) fn second_instance(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let second = self.start_another()?;
        let has_joined = self.let_join(second)?;
        strike.release()?;
        if has_joined {
            self.share_work(strike.instance, second)?;
        }
        Ok(has_joined)
    }

    /// The fetch is answered just before the heartbeat that tells of the second instance, so that the
    /// worker has the records in hand when its partitions are revoked.
    pub(super) fn rebalance(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let (first, second) = (strike.instance, self.start_another()?);
        self.wait_until(self.pace().rhythm * 2, |run| {
            run.has_asked_to_join(second) || run.has_exited(second)
        })?;
        let hold = |api| Rule::hold().api(api).listener(strike.request.listener);
        let heartbeats = [
            self.cluster().add_fault(hold(Api::Heartbeat))?,
            self.cluster().add_fault(hold(Api::ConsumerGroupHeartbeat))?,
        ];
        let joins = self.instance(first).activity.joins;
        self.wait_until(self.rebalance_wait(), |run| {
            heartbeats.iter().any(|rule| rule.hits() > 0)
                || run.instance(first).activity.joins > joins
                || run.has_exited(first)
                || run.has_exited(second)
        })?;

        strike.release()?;
        self.wait_for_a_write(Span::of_work(HAND_OVER))?;
        for rule in &heartbeats {
            Strike { rule, ..strike }.release()?;
        }
        let has_joined = self.let_join(second)?;
        if has_joined {
            self.share_work(first, second)?;
        }
        Ok(has_joined)
    }

    /// Under the consumer group protocol, a heartbeat takes the place of JoinGroup.
    fn has_asked_to_join(&self, instance: usize) -> bool {
        let mut triggers = self.wire.steps.iter().map(|step| step.trigger);
        triggers.any(|it| it.instance == instance && it.api == Api::JoinGroup)
            || !self.instance(instance).activity.members.is_empty()
    }

    /// Says whether the new instance could start at all.
    fn let_join(&mut self, second: usize) -> Result<bool, Halt> {
        if !self.let_start(second)? {
            return Ok(false);
        }
        self.wait_until(self.rebalance_wait(), |run| {
            run.instance(second).activity.joins > 0
                || run.is_polling(second)
                || run.has_exited(second)
        })?;
        Ok(true)
    }

    fn share_work(&mut self, first: usize, second: usize) -> Result<(), Halt> {
        self.let_work(second)?;
        // An instance that has been fenced rightly stops for good, so it is the one to leave.
        let (older, newer) = (&self.instance(first).activity, &self.instance(second).activity);
        let is_replaced = older.is_fenced_member
            || !older.transactional_ids.is_disjoint(&newer.transactional_ids);
        let leaver = if is_replaced { std::mem::replace(&mut self.main, second) } else { second };
        self.stop(leaver, self.pace().rhythm, &format!("instance {leaver} left"))
    }
}
