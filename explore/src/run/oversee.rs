//! Seeing one run through: starting the worker, and restarting it until the run is over.

use std::process::ExitStatus;
use std::time::Duration;

use super::armed::Armed;
use super::attempt::Attempt;
use super::ending::Ending;
use super::rest::{self, Decision, Output, Process, Standing, Transactions};
use super::supervisor::{LastRestart, Supervisor};
use super::{Halt, Purpose};
use crate::hazard::Variant;
use crate::process::describe_exit;

impl Supervisor<'_> {
    pub(super) fn see_through(mut self) -> Result<Attempt, Halt> {
        let ending = match self.supervise() {
            Err(Halt::TimedOut) => self.ending_at_timeout()?,
            // The first run is all that there is to show of an exploration that ends during it.
            Err(Halt::Cancelled) if self.purpose.earlier().is_none() => {
                Ending::Unfinished("was stopped before it had finished".to_owned())
            }
            ending => ending?,
        };
        self.conclude(ending)
    }

    fn supervise(&mut self) -> Result<Ending, Halt> {
        self.inspect_at_start()?;
        self.read_progress();
        loop {
            if self.inspected.is_hopeless() {
                return Ok(Ending::Unfinished("could not be judged".to_owned()));
            }
            // Besides at the beginning, an instance may have been killed before it became the main one.
            if self.instance(self.main).process.is_none() {
                self.start(self.main)?;
            }
            self.tick()?;
            if self.is_reading_due() {
                continue;
            }
            if let Some(ending) = self.ending_without_work() {
                return Ok(ending);
            }
            let (standing, habits, pace) = (self.standing(), self.habits(), self.pace());
            if standing.process == Process::Failed
                && self.context.has_company
                && !self.armed.iter().any(Armed::has_happened)
            {
                return Ok(Ending::CrowdedOut);
            }
            let decision = match self.purpose {
                Purpose::Learn(_) => rest::decide_without_faults(standing, habits, pace),
                Purpose::Test(_) => rest::decide(standing, habits, pace, false),
                Purpose::RepeatHang(_) => rest::decide(standing, habits, pace.hurried(), false),
                Purpose::Control(_) => rest::decide_for_control(standing, habits, pace),
                Purpose::Watch(_, least)
                    if self.times.now.real < least && standing.process == Process::Running =>
                {
                    Decision::Wait
                }
                Purpose::Repeat(_) | Purpose::Watch(..) => {
                    rest::decide(standing, habits, pace, true)
                }
            };
            let is_starved =
                || self.instance(self.main).process.as_ref().is_some_and(|it| it.is_starved());
            if decision != Decision::Wait && !standing.has_lasting_violation && is_starved() {
                // Its silence proves nothing. If this goes on, the time limit ends the run undecided.
                continue;
            }
            if self.inspect_for(decision)? {
                continue;
            }
            let exit = self.instance(self.main).exit;
            match decision {
                Decision::Wait => {}
                Decision::Restart => self.restart_after(exit)?,
                Decision::LastRestart { stood_still } => {
                    self.last_restart(stood_still.then_some(standing.stalled.real))?;
                }
                Decision::Finished => return Ok(Ending::Finished),
                Decision::Stuck => return Ok(Ending::Stuck(standing.stalled.real)),
                // A user who gives a time limit may know that the worker needs that long.
                Decision::GiveUp if exit.is_none() && self.context.options.timeout.is_some() => {}
                Decision::GiveUp => return Ok(Ending::Unfinished(excuse(exit, standing))),
            }
        }
    }

    fn restart_after(&mut self, exit: Option<ExitStatus>) -> Result<(), Halt> {
        self.restarts.fruitless += 1;
        self.kill(
            self.main,
            &format!("the worker {}", exit.map(describe_exit).unwrap_or_default()),
        )?;
        self.start(self.main)
    }

    fn last_restart(&mut self, stood_still: Option<Duration>) -> Result<(), Halt> {
        let achieved_before = self.progress.achieved;
        self.restarts.last = Some(LastRestart { stood_still, achieved_before });
        self.stop(
            self.main,
            self.pace().rhythm,
            "the worker was idle, and was restarted once more",
        )?;
        self.times.advanced = self.times.now;
        self.start(self.main)
    }

    /// Ends a run without faults that no wait could bring to anything.
    fn ending_without_work(&self) -> Option<Ending> {
        let is_resting = self.since(self.times.active).exceeds(self.pace().rhythm);
        if self.purpose.baseline().is_some() || !is_resting {
            return None;
        }
        if self.progress.has_security_mismatch && self.wire.steps.is_empty() {
            let ending = "has TLS or SASL settings that do not fit the cluster's";
            return Some(Ending::Unfinished(ending.to_owned()));
        }
        let is_polled = |partition| self.wire.polled.contains(partition);
        let skips_partitions = self.schedule.variant == Variant::ThreePartitions
            && self.is_polling(self.main)
            && !self.progress.input.iter().all(is_polled);
        skips_partitions.then_some(Ending::SkipsPartitions)
    }

    /// A limit that the user set may cut short a wait that only makes sure.
    fn ending_at_timeout(&mut self) -> Result<Ending, Halt> {
        while self.inspect_for(Decision::Finished)? {
            self.read_progress();
            if !self.is_resting() {
                break;
            }
        }
        let (standing, habits) = (self.standing(), self.habits());
        let owes_offsets = habits.commits_offsets && self.purpose.baseline().is_some();
        let is_done = matches!(standing.output, Output::Complete | Output::OpenEnded)
            && (standing.is_drained || !owes_offsets)
            && standing.transactions == Transactions::NoneOpen
            && self.armed.iter().all(|armed| !armed.is_in_progress())
            && (standing.is_polling || !habits.polls)
            && standing.quiet.exceeds(self.pace().rhythm);
        if is_done {
            return Ok(Ending::Finished);
        }
        let seconds = self.time_limit().as_secs_f64();
        Ok(Ending::Unfinished(format!(
            "had not finished after {seconds:.0} s; raise --timeout if it needs longer"
        )))
    }
}

/// Completes "the worker ...", for a run without faults that came to nothing.
fn excuse(exit: Option<ExitStatus>, standing: Standing) -> String {
    match exit {
        Some(status) if status.success() => "exited with its output incomplete".to_owned(),
        Some(status) => describe_exit(status),
        None => format!(
            "made no progress for {} s; give --patience if it needs longer",
            standing.stalled.real.as_secs()
        ),
    }
}
