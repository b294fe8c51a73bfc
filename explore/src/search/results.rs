//! What follows from each run that ends: an entry in the report, more runs, or a second look.

use std::sync::Arc;

use ktrial::Api;

use super::Search;
use super::plan::Rank;
use super::queue::{Finished, Job, Role};
use crate::error::Result;
use crate::hazard::{Hazard, Variant, is_write};
use crate::options::Notice;
use crate::report::Showings;
use crate::run::{Attempt, Baseline, Purpose, Ruling};
use crate::schedule::Schedule;

/// One early crash may be chance. This many mean that runs cannot share the machine.
const CRASHES_BEFORE_ONE_AT_A_TIME: usize = 3;
/// Second faults begin in this round, and third ones this many rounds later.
const FIRST_DEEPER_ROUND: usize = 2;
const ROUNDS_AT_EACH_DEPTH: usize = 8;

impl Search<'_> {
    /// Gives the run back if the others should stop while it is looked into.
    pub(super) fn take_in(&mut self, finished: Finished) -> Option<Finished> {
        let Finished { job, attempt, had_company } = &finished;
        let (ruling, role, had_company) = (attempt.ruling(self.options), job.role, *had_company);
        match (role, ruling) {
            _ if attempt.was_crowded_out => self.make_room(finished.job),
            _ if self.has_untested_values(attempt) => return Some(finished),
            _ if self.has_untested_surplus(attempt) => return Some(finished),
            _ if attempt.never_began && had_company => return Some(finished),
            (Role::Baseline, _) if attempt.is_unsuited => self.do_without_baseline(finished),
            _ if attempt.obstacle.is_some() && !had_company => {
                self.report.obstacle = attempt.obstacle.clone()
            }
            (Role::Pack, _) => self.unpack(finished),
            (_, Ruling::Broken) if !self.options.keep_going => return Some(finished),
            (_, Ruling::Broken) => self.unsettled.push(finished),
            (Role::Baseline, Ruling::Held) => {
                let variant = job.schedule.variant;
                let mut baseline = attempt.observed.clone();
                baseline.has_unexpected_output |=
                    self.first_baseline().is_some_and(|first| first.has_unexpected_output);
                self.baselines.insert(variant, Arc::new(baseline));
                self.plan(variant);
                self.record(finished.attempt);
            }
            (Role::Baseline, _) => self.do_without_baseline(finished),
            (_, Ruling::Inconclusive) if self.needs_control_run(job.schedule.variant) => {
                return Some(finished);
            }
            (_, Ruling::Inconclusive) if had_company => self.unsettled.push(finished),
            (_, Ruling::Held) => {
                self.deepen(attempt);
                self.record(finished.attempt);
            }
            _ => self.record(finished.attempt),
        }
        None
    }

    pub(super) fn run_unsettled_alone(&mut self) -> Result<()> {
        let mut unsettled = std::mem::take(&mut self.unsettled);
        unsettled.sort_by_key(|it| {
            (it.attempt.ruling(self.options) != Ruling::Broken, it.job.role, it.job.rank)
        });
        for Finished { job, attempt, had_company } in unsettled {
            let is_broken = attempt.ruling(self.options) == Ruling::Broken;
            if self.is_decided()
                || job.role == Role::Pack && self.report.has_failed_at_any(&job.schedule)
            {
                continue;
            }
            self.report.planned += usize::from(job.role == Role::Pack);
            if is_broken {
                self.confirm(Finished { job, attempt, had_company })?;
                continue;
            }
            // One run that stays inconclusive settles the outcome, so the others need not be repeated.
            let is_worth_it = self.should_go_on() && self.report.count(Ruling::Inconclusive) == 0;
            let baseline = self
                .baselines
                .get(&job.schedule.variant)
                .map(Arc::as_ref)
                .or(self.first_baseline());
            let again = match baseline.filter(|_| is_worth_it) {
                Some(baseline) => self.run_alone(&job.schedule, Purpose::Test(baseline))?,
                None => None,
            };
            match again {
                Some(attempt) if attempt.ruling(self.options) == Ruling::Broken => {
                    self.confirm(Finished { job, attempt, had_company: false })?;
                }
                again => self.record(again.unwrap_or(attempt)),
            }
        }
        Ok(())
    }

    fn make_room(&mut self, job: Job) {
        self.queue.insert(job);
        self.crowded_out += 1;
        if self.crowded_out == CRASHES_BEFORE_ONE_AT_A_TIME {
            self.jobs = 1;
            self.remark(
                "note: the worker crashes beside other runs, which may share a port or a file with \
                 it; going on one run at a time",
            );
        }
    }

    /// A pack clears its faults only if the worker went straight on. Had it rewound or restarted after
    /// one of them, that could have repaired the damage of another.
    fn unpack(&mut self, finished: Finished) {
        let Finished { job, attempt, .. } = &finished;
        let ruling = attempt.ruling(self.options);
        let is_clear = matches!(ruling, Ruling::Held | Ruling::NotReached)
            && self.first_baseline().is_some_and(|baseline| went_straight_on(attempt, baseline));
        for (&fault, &has_fired) in job.schedule.faults.iter().zip(&attempt.fired) {
            let schedule = job.schedule.with_faults([fault]);
            if is_clear && has_fired {
                self.count(schedule, Ruling::Held);
            } else {
                let round = if ruling == Ruling::Broken { 0 } else { job.rank.round };
                let rank = Rank { round, hazard: Some(fault.hazard) };
                self.queue.insert(Job { rank, schedule, role: Role::Planned });
            }
        }
        match ruling {
            // If none of its faults does the same alone, it takes several.
            Ruling::Broken => self.unsettled.push(finished),
            _ if is_clear => self.report.take_warnings(attempt),
            _ => {}
        }
    }

    /// A worker that got through the plain input and not through a variant may hang or crash on it.
    /// Holding it to the first run shows which, if that run says what the output must be.
    fn do_without_baseline(&mut self, Finished { job, attempt, .. }: Finished) {
        let variant = job.schedule.variant;
        let reason = format!("without any fault, {}", attempt.reason());
        self.report.unchecked.push(format!("faults on {}, because {reason}", variant.name()));
        if !attempt.is_unsuited && !self.options.has_learned_output() {
            self.held_to_first.insert(variant);
            self.queue.insert(Job { role: Role::Planned, ..job });
        } else {
            self.count(job.schedule, Ruling::NotReached);
        }
    }

    fn deepen(&mut self, attempt: &Attempt) {
        let Schedule { variant, faults, .. } = &attempt.schedule;
        let deepest = if self.options.budget.is_some() { 3 } else { 2 };
        let is_repeated = faults.iter().any(|fault| fault.hazard == Hazard::KillAtSink);
        if self.room_for_depth == 0
            || *variant != Variant::Plain
            || faults.len() >= deepest
            || is_repeated
        {
            return;
        }
        let first_round =
            FIRST_DEEPER_ROUND + ROUNDS_AT_EACH_DEPTH * faults.len().saturating_sub(1);
        // The recoveries take turns, so that the first does not use up the room for depth.
        for (round, schedule) in (first_round..).zip(self.deepener.children(attempt)) {
            // A run that starts no further process is cheap enough to go ahead of the rest.
            let round = if schedule.starts() == 1 { round - 1 } else { round };
            let rank = Rank { round, hazard: faults.first().map(|it| it.hazard) };
            if !schedule.faults.iter().any(|&fault| self.options.selection.skips(*variant, fault)) {
                self.queue.insert(Job { rank, schedule, role: Role::Deeper });
            }
        }
    }

    pub(super) fn record(&mut self, attempt: Attempt) {
        match attempt.ruling(self.options) {
            ruling @ (Ruling::Broken | Ruling::Inconclusive) => {
                self.record_notable(ruling, attempt, Showings { broke: 0, runs: 1 });
            }
            ruling => {
                self.report.take_warnings(&attempt);
                self.count(attempt.schedule, ruling);
            }
        }
    }

    pub(super) fn record_notable(&mut self, ruling: Ruling, attempt: Attempt, showings: Showings) {
        let replay = self.host.replay(&attempt.schedule, ruling == Ruling::Broken);
        self.count(attempt.schedule.clone(), ruling);
        self.report.add_notable(ruling, attempt, showings, replay);
    }

    fn count(&mut self, schedule: Schedule, ruling: Ruling) {
        let result = format!("{ruling}: {schedule}");
        self.report.runs.push((schedule, ruling));
        let (tried, planned) = (self.report.runs.len(), self.report.planned);
        self.host.notice(Notice::Tried { tried, planned, result: &result });
    }
}

fn went_straight_on(attempt: &Attempt, baseline: &Baseline) -> bool {
    let mut at_work = attempt.observed.steps.iter().skip_while(|step| !is_write(step.trigger.api));
    !attempt.was_restarted
        && attempt.observed.deliveries <= baseline.deliveries
        && !at_work.any(|step| step.is_abort || step.trigger.api == Api::JoinGroup)
}
