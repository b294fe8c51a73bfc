//! Making sure of a failure, and making it small.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ktrial::verdict::Kind;

use super::Search;
use super::queue::Finished;
use crate::error::Result;
use crate::hazard::Variant;
use crate::report::Showings;
use crate::run::{Attempt, Purpose, Ruling};
use crate::schedule::Schedule;

/// A violation that depends on timing may need more than one run to show again.
const REPLAYS: usize = 3;
/// A run that takes longer is replayed no more often than it must be.
const QUICK_RUN: Duration = Duration::from_secs(5);
/// No run that only makes a failure smaller starts after this long.
const SHRINKING_TIME: Duration = Duration::from_secs(20);
/// This many records are few enough to read.
const FEW_RECORDS: u32 = 6;

impl Search<'_> {
    /// Judges a run that did not pass. Runs side by side may disturb each other, so a violation counts
    /// only once it has shown alone.
    pub(super) fn confirm(&mut self, suspect: Finished) -> Result<()> {
        let (variant, must_run_again) =
            (suspect.job.schedule.variant, self.has_untested_values(&suspect.attempt));
        if must_run_again || self.needs_control_run(variant) {
            self.control_run(variant, &suspect.attempt)?;
        }
        if self.report.obstacle.is_none() && !self.controlled.contains(&Variant::Plain) {
            self.control_run(Variant::Plain, &suspect.attempt)?;
        }
        if self.report.obstacle.is_some() {
            return Ok(());
        }
        if must_run_again {
            self.queue.insert(suspect.job);
            return Ok(());
        }
        if suspect.attempt.ruling(self.options) != Ruling::Broken {
            self.unsettled.push(suspect);
            return Ok(());
        }
        let Finished { mut attempt, had_company, .. } = suspect;
        if had_company && attempt.violations().all(|finding| finding.kind == Kind::Stuck) {
            return self.confirm_hang(attempt);
        }
        let mut showings = Showings { broke: 1, runs: 1 };
        let mut is_confirmed = !had_company;
        while !is_confirmed && showings.runs <= REPLAYS {
            // An interrupt leaves no time to make sure, and what was seen should not be lost.
            let Some(again) = self.again(&attempt.schedule)? else { break };
            showings.runs += 1;
            if again.ruling(self.options) == Ruling::Broken {
                (attempt, is_confirmed) = (again, true);
                showings.broke += 1;
            }
        }
        if !is_confirmed && showings.runs > REPLAYS {
            let reason = attempt.reason();
            attempt.unfinished = Some(format!(
                "broke the promise beside other runs ({reason}), and not alone; try --jobs 1"
            ));
            self.record_notable(Ruling::Inconclusive, attempt, showings);
            return Ok(());
        }
        if self.report.count(Ruling::Broken) == 0 && self.replayed.is_none() {
            if let Some(smaller) = self.shrink(&attempt)? {
                (attempt, showings) = (smaller, Showings { broke: 1, runs: 1 });
            }
            if showings.runs == 1
                && attempt.observed.took < QUICK_RUN
                && let Some(again) = self.again(&attempt.schedule)?
            {
                showings.runs += 1;
                showings.broke += usize::from(again.ruling(self.options) == Ruling::Broken);
            }
        }
        self.record_notable(Ruling::Broken, attempt, showings);
        Ok(())
    }

    /// A hang that needs company may be the machine's, or a shared lock's, so it is only a warning.
    fn confirm_hang(&mut self, hung: Attempt) -> Result<()> {
        let baseline =
            self.baselines.get(&hung.schedule.variant).map(Arc::as_ref).or(self.first_baseline());
        let again = match baseline {
            Some(baseline) => self.run_alone(&hung.schedule, Purpose::RepeatHang(baseline))?,
            None => None,
        };
        match again {
            Some(again) if again.ruling(self.options) != Ruling::Broken => {
                self.report.take_warnings(&hung);
                self.record(again);
            }
            again => {
                let runs = 1 + usize::from(again.is_some());
                self.record_notable(Ruling::Broken, hung, Showings { broke: runs, runs });
            }
        }
        Ok(())
    }

    /// Drops faults, and then records, for as long as the guarantee still breaks in the same way.
    fn shrink(&self, failure: &Attempt) -> Result<Option<Attempt>> {
        let began = Instant::now();
        let kind = failure.violations().next().map(|finding| finding.kind);
        let still_fails = |schedule: &Schedule| -> Result<Option<Attempt>> {
            if began.elapsed() + failure.observed.took > SHRINKING_TIME {
                return Ok(None);
            }
            Ok(self.again(schedule)?.filter(|again| {
                again.ruling(self.options) == Ruling::Broken
                    && again.violations().any(|finding| Some(finding.kind) == kind)
            }))
        };
        let (mut smallest, mut schedule) = (None, failure.schedule.clone());
        for dropped in &failure.schedule.faults {
            let fewer =
                schedule.with_faults(schedule.faults.iter().filter(|it| *it != dropped).copied());
            if !fewer.faults.is_empty()
                && fewer.is_sound()
                && !self.report.has_held_under(&fewer)
                && let Some(attempt) = still_fails(&fewer)?
            {
                (smallest, schedule) = (Some(attempt), fewer);
            }
        }
        // Otherwise nothing would say what the output of less input must be.
        if self.options.suits_any_input() {
            let counts = std::iter::successors(Some(FEW_RECORDS), |count| count.checked_mul(4));
            for records in counts.take_while(|&it| it < self.options.staging.most_records()) {
                schedule.records = Some(records);
                if let Some(attempt) = still_fails(&schedule)? {
                    return Ok(Some(attempt));
                }
            }
        }
        Ok(smallest)
    }

    /// Runs alone a schedule that has broken the guarantee, or a part of one.
    fn again(&self, schedule: &Schedule) -> Result<Option<Attempt>> {
        let first = self.first_baseline();
        let purpose = match self.baselines.get(&schedule.variant) {
            Some(baseline) => Purpose::Repeat(baseline),
            None if self.held_to_first.contains(&schedule.variant) => {
                first.map_or(Purpose::Learn(None), Purpose::Repeat)
            }
            None => Purpose::Learn(first),
        };
        self.run_alone(schedule, purpose)
    }
}
