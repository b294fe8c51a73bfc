//! Hazards that kill, freeze or replace a process.

use std::time::Duration;

use ktrial::Api;
use nix::sys::signal::Signal;

use crate::hazard::is_write;
use crate::run::Halt;
use crate::run::armed::Strike;
use crate::run::clock::Span;
use crate::run::rest::Output;
use crate::run::supervisor::{Instance, Supervisor};

/// What Kubernetes leaves between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(30);

impl Supervisor<'_> {
    /// `settle` says what becomes of the request, once its sender is dead.
    pub(super) fn crash<'s>(
        &mut self,
        strike: Strike<'s>,
        settle: fn(Strike<'s>) -> ktrial::Result<()>,
    ) -> Result<(), Halt> {
        self.instance_mut(strike.instance).process = None;
        settle(strike)?;
        self.kill(strike.instance, "the worker was killed")?;
        self.start_again(strike.instance)
    }

    pub(super) fn lose_state(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        self.instance_mut(strike.instance).process = None;
        self.stage.wipe_local_state(strike.instance)?;
        self.note("its local disk was lost");
        self.crash(strike, Strike::release)
    }

    /// Only the main instance comes back.
    pub(super) fn start_again(&mut self, instance: usize) -> Result<(), Halt> {
        if instance == self.main { self.start(instance) } else { Ok(()) }
    }

    /// At a fetch, the signal comes between two requests, while the records are being processed.
    pub(super) fn terminate(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        let instance = strike.instance;
        if strike.request.api == Api::Fetch {
            strike.release()?;
            self.wait_for_a_write(Span::of_timers(self.profile.processing / 2))?;
        }
        self.note("the worker was sent SIGTERM");
        self.ask_to_exit(instance);
        if strike.request.api != Api::Fetch {
            let has_left = self.wait_until(self.pace().rhythm, |run| run.has_exited(instance))?;
            if has_left { strike.discard() } else { strike.release() }?;
        }
        let grace = GRACE.min(self.longest_fault().real);
        self.wait_until(Span::of_work(grace), |run| run.has_exited(instance))?;
        self.kill(instance, "the worker was shut down")?;
        self.start_again(instance)
    }

    /// At a fetch, the frozen instance has the records; otherwise its request waits with it.
    pub(super) fn zombie(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let zombie = strike.instance;
        self.signal(zombie, Signal::SIGSTOP);
        self.note(&format!("instance {zombie} was frozen"));
        if strike.request.api == Api::Fetch {
            strike.rule.release()?;
        }
        self.evict(zombie);
        let successor = self.start_another()?;
        let is_replaced = self.let_start(successor)?;
        if is_replaced {
            self.main = successor;
            self.let_work(successor)?;
        }
        strike.release()?;
        self.note(&format!("instance {zombie} was thawed"));
        self.signal(zombie, Signal::SIGCONT);
        if is_replaced {
            self.times.active = self.times.now;
            self.wait_until(self.longest_fault(), |run| {
                run.has_exited(zombie) || run.is_resting()
            })?;
            self.kill(zombie, &format!("instance {zombie} was removed"))?;
        }
        Ok(is_replaced)
    }

    pub(super) fn wait_for_a_write(&mut self, longest: Span) -> Result<(), Halt> {
        let since = self.wire.steps.len();
        self.wait_until(longest, |run| {
            run.wire.steps[since..].iter().any(|step| is_write(step.trigger.api))
        })?;
        Ok(())
    }

    /// Says whether a further instance gets to work. It does not if the first has a port or a lock
    /// that it needs.
    pub(super) fn let_start(&mut self, number: usize) -> Result<bool, Halt> {
        let is_at_work =
            |run: &Self| run.is_polling(number) || run.instance(number).activity.joins > 0;
        self.wait_until(self.pace().rhythm * 2, |run| is_at_work(run) || run.has_exited(number))?;
        // A client may connect in the background before its program fails to start.
        let Instance { activity, exit, .. } = self.instance(number);
        if is_at_work(self) || activity.steps > 0 && exit.is_none_or(|status| status.success()) {
            return Ok(true);
        }
        self.kill(number, &format!("instance {number} could not start"))?;
        Ok(false)
    }

    /// Waits until the work is done, or an instance has done as much of it as it can for now.
    pub(super) fn let_work(&mut self, instance: usize) -> Result<(), Halt> {
        self.times.active = self.times.now;
        self.wait_until(self.longest_fault(), |run| {
            let standing = run.standing();
            let is_done = standing.output == Output::Complete && standing.is_drained;
            is_done || run.is_resting() || run.has_exited(instance)
        })?;
        Ok(())
    }
}
