//! Hazards that last until the worker acts, or has outlasted its own timers.

use std::time::Duration;

use ktrial::{Api, Rule};

use crate::hazard::is_commit;
use crate::run::Halt;
use crate::run::armed::Strike;
use crate::run::clock::Span;
use crate::run::supervisor::Supervisor;

/// A program that tries this often is taken to try for ever.
const MOST_ATTEMPTS: u64 = 30;

impl Supervisor<'_> {
    pub(super) fn stall_then_kill(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        self.let_commit(strike.instance)?;
        self.crash(strike, Strike::discard)
    }

    /// The other partitions go on taking writes, so later records are acknowledged before earlier ones.
    pub(super) fn partition_down(&mut self, strike: Strike<'_>, error: &str) -> Result<(), Halt> {
        let down = strike.request.partitions.first().map(|(topic, partition)| {
            let rule = Rule::error(error).api(Api::Produce).topic(topic).partition(*partition);
            self.cluster().add_fault(rule.until_removed())
        });
        let down = down.transpose()?;
        strike.rule.release_with_error(error)?;
        self.let_commit(strike.instance)?;
        self.crash(strike, Strike::discard)?;
        Ok(down.map_or(Ok(()), ktrial::Fault::remove)?)
    }

    /// Gives the worker's own timers their turn, since one of them may commit what is not written.
    /// Its first commit may be a rightful one, so the wait ends early only with nothing left to commit.
    fn let_commit(&mut self, instance: usize) -> Result<(), Halt> {
        self.wait_until(self.pace().rhythm, |run| {
            run.progress.is_all_drained() || run.has_exited(instance)
        })?;
        Ok(())
    }

    /// Waits until the worker gives the request up: it exits, aborts, starts afresh or writes on.
    pub(super) fn outlast(&mut self, strike: Strike<'_>, longest: Span) -> Result<(), Halt> {
        let (since, stalled) = (self.wire.steps.len(), strike.request.api);
        let gives_up = |api| match api {
            _ if api == stalled => false,
            // Other requests of the same transaction may have been on their way.
            Api::TxnOffsetCommit => false,
            Api::Produce => is_commit(stalled),
            Api::InitProducerId | Api::EndTxn => true,
            _ => false,
        };
        self.wait_until(longest, |run| {
            let mut later = run.wire.steps[since..].iter();
            run.has_exited(strike.instance)
                || later.any(|step| gives_up(step.trigger.api) || step.is_abort)
        })?;
        Ok(())
    }

    /// Keeps the rule in force until the client stops retrying, or has outlasted its own timeouts.
    pub(super) fn outlast_retries(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        // A client's back-off grows to a second by default.
        let pause = self.pace().rhythm + Span::of_timers(Duration::from_secs(1));
        self.keep_failing(strike, pause, u64::MAX)
    }

    /// The same for the program's own attempts. It ends before a growing back-off could look like a hang.
    pub(super) fn outlast_attempts(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        self.keep_failing(strike, Span::of_timers(self.longest_fault().real / 8), MOST_ATTEMPTS)
    }

    fn keep_failing(&mut self, strike: Strike<'_>, pause: Span, most: u64) -> Result<(), Halt> {
        let (began, longest) = (self.times.now, self.longest_fault());
        while !self.since(began).exceeds(longest) && !self.has_exited(strike.instance) {
            let hits = strike.rule.hits();
            let goes_on = |run: &Self| strike.rule.hits() > hits || run.has_exited(strike.instance);
            if hits >= most || !self.wait_until(pause, goes_on)? {
                break;
            }
        }
        Ok(())
    }
}
