//! Killing a worker between two of its writes to a sink, where no request to Kafka marks the moment.
//!
//! The worker is let run in slices that are shorter than a round trip to a database, and is frozen in
//! between while the sink is listed. So it can be killed straight after a write has shown, and then, in
//! its next lives, one slice earlier each time.

use std::thread::sleep;
use std::time::Duration;

use ktrial::{Api, Rule};
use nix::sys::signal::Signal;

use crate::run::Halt;
use crate::run::armed::Strike;
use crate::run::clock::Span;
use crate::run::supervisor::Supervisor;
use crate::schedule::FIRST_INSTANCE;

const KILLS: usize = 7;
const SHORTEST_SLICE: Duration = Duration::from_micros(50);
/// After this many, the slices grow, so that a worker with much to compute gets to its write.
const SHORTEST_SLICES: u32 = 15;
const SLICE_GROWTH: f64 = 1.15;
const MAX_SLICES: u32 = 80;
/// A worker that took longer than this to commit without faults does so on a timer.
const SHORTEST_COMMIT_TIMER: Duration = Duration::from_millis(900);
const LONGEST_COMMIT_TIMER: Duration = Duration::from_secs(10);

impl Supervisor<'_> {
    pub(super) fn kill_at_sink(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let (instance, mut fetch) = (strike.instance, strike.rule.clone());
        let (mut slices, mut has_met_a_write) = (MAX_SLICES, false);
        for kill in 1..=KILLS {
            self.signal(instance, Signal::SIGSTOP);
            self.read_sinks()?;
            fetch.release()?;
            fetch.remove()?;
            let written_at = self.run_in_slices(instance, slices, |_| false)?;
            if written_at.is_none() {
                self.let_timer_commit(instance)?;
            }
            has_met_a_write |= written_at.is_some();
            self.kill(instance, "the worker was killed")?;
            // The first life had a head start on its records, so only the later ones are alike.
            if kill > 1 {
                slices = written_at.unwrap_or(slices) - 1;
            }
            if kill == KILLS || slices == 0 || !has_met_a_write || instance != self.main {
                self.start_again(instance)?;
                break;
            }
            match self.start_and_hold_fetch(instance)? {
                Some(held) => fetch = held,
                None => break,
            }
        }
        Ok(has_met_a_write)
    }

    /// Says in which slice the sink changed, if it did before the last was over or `is_enough`.
    fn run_in_slices(
        &mut self,
        instance: usize,
        slices: u32,
        is_enough: impl Fn(&Self) -> bool,
    ) -> Result<Option<u32>, Halt> {
        for slice in 1..=slices {
            let growth = SLICE_GROWTH.powf(slice.saturating_sub(SHORTEST_SLICES).into());
            self.signal(instance, Signal::SIGCONT);
            sleep(SHORTEST_SLICE.mul_f64(growth));
            self.signal(instance, Signal::SIGSTOP);
            if self.read_sinks()? {
                return Ok(Some(slice));
            }
            if self.has_exited(instance) || is_enough(self) {
                break;
            }
        }
        Ok(None)
    }

    /// A commit on a timer can get ahead of a write only if the timer runs out just before that write.
    fn let_timer_commit(&mut self, instance: usize) -> Result<(), Halt> {
        let timer = self.profile.startup.real + self.profile.longest_gap.real;
        if !self.profile.commits_offsets || self.profile.longest_gap.real < SHORTEST_COMMIT_TIMER {
            return Ok(());
        }
        self.wait_until(Span::of_timers(timer.min(LONGEST_COMMIT_TIMER)), |_| false)?;
        let since = self.wire.steps.len();
        self.run_in_slices(instance, SHORTEST_SLICES, |run| {
            run.wire.steps[since..].iter().any(|step| step.trigger.api == Api::OffsetCommit)
        })?;
        Ok(())
    }

    /// Gives the rule that holds the new process's first records, unless it had none left to fetch.
    fn start_and_hold_fetch(&mut self, instance: usize) -> Result<Option<ktrial::Fault>, Halt> {
        let rule = Rule::hold().api(Api::Fetch).nonempty().listener(instance - FIRST_INSTANCE);
        let (held, since) = (self.cluster().add_fault(rule)?, self.wire.steps.len());
        self.start(instance)?;
        let is_held = |run: &Self| {
            run.wire.steps[since..]
                .iter()
                .any(|step| step.trigger.api == Api::Fetch && step.is_struck)
        };
        self.wait_until(self.longest_fault(), |run| {
            is_held(run) || run.has_exited(instance) || run.is_polling(instance) && run.is_resting()
        })?;
        if is_held(self) {
            return Ok(Some(held));
        }
        // It may have caught a fetch just now.
        held.release()?;
        Ok(held.remove().map(|()| None)?)
    }
}
