//! Hazards that last until the worker acts, or has outlasted its own timers.

use std::time::Duration;

use ktrial::Api;

use crate::hazard::is_commit;
use crate::run::Halt;
use crate::run::armed::Strike;
use crate::run::clock::Span;
use crate::run::supervisor::Supervisor;

impl Supervisor<'_> {
    /// Gives the worker's own timers their turn, since one of them may commit what is not written.
    pub(super) fn stall_then_kill(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        let (since, rhythm) = (self.wire.steps.len(), self.pace().rhythm);
        let offsets = self.progress.offsets.clone();
        self.wait_until(rhythm, |run| {
            let has_committed =
                run.wire.steps[since..].iter().any(|it| is_commit(it.trigger.api) && it.succeeded);
            has_committed && run.progress.offsets != offsets || run.has_exited(strike.instance)
        })?;
        self.crash(strike, Strike::discard)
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
        let (began, longest) = (self.times.now, self.longest_fault());
        // A client's back-off grows to a second by default.
        let pause = self.pace().rhythm + Span::of_timers(Duration::from_secs(1));
        while !self.since(began).exceeds(longest) && !self.has_exited(strike.instance) {
            let hits = strike.rule.hits();
            if !self.wait_until(pause, |_| strike.rule.hits() > hits)? {
                break;
            }
        }
        Ok(())
    }
}
