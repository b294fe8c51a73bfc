//! A second run without faults. It is unfair to blame a fault for what happens without one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ktrial::Row;
use ktrial::verdict::Kind;

use super::Search;
use crate::error::Result;
use crate::guarantee::Contents;
use crate::hazard::Variant;
use crate::run::{Attempt, Purpose, Ruling};
use crate::schedule::Schedule;

const STATE_OUTSIDE: &str = "If the worker keeps files or rows from one run to the next, put them in \
    KTRIAL_RUN_DIR, name them with KTRIAL_RUN_ID, or clear them in --setup and give --jobs 1";

impl Search<'_> {
    pub(super) fn needs_control_run(&self, variant: Variant) -> bool {
        self.options.has_learned_output() && !self.controlled.contains(&variant)
    }

    /// Whether a run has other values than the first, before it is known which of them vary anyway.
    pub(super) fn has_untested_values(&self, attempt: &Attempt) -> bool {
        attempt.schedule.variant == Variant::Plain
            && attempt.has_finding(Kind::WrongValue)
            && !self.controlled.contains(&Variant::Plain)
    }

    /// Whether a run is blamed for output with no input, and lasted longer than any without faults.
    pub(super) fn has_untested_surplus(&self, attempt: &Attempt) -> bool {
        !self.options.has_learned_output()
            && attempt.observed.took > self.watched
            && attempt.violations().all(|finding| finding.kind == Kind::Unexpected)
            && attempt.ruling(self.options) == Ruling::Broken
    }

    /// A worker may write on a timer too, as it does a heartbeat, and the first run may be too short to
    /// show that.
    pub(super) fn watch_for_surplus(&mut self, suspect: &Attempt) -> Result<()> {
        // The suspect is run again, and may take a little longer then.
        self.watched = suspect.observed.took * 2;
        let Some(first) = self.first_baseline() else { return Ok(()) };
        let schedule = Schedule::new(Variant::Plain, []);
        let watch = self.run_alone(&schedule, Purpose::Watch(first, self.watched))?;
        if watch.is_some_and(|it| it.has_finding(Kind::Unexpected)) {
            self.watched = Duration::MAX;
            for baseline in self.baselines.values_mut() {
                Arc::make_mut(baseline).has_unexpected_output = true;
            }
        }
        Ok(())
    }

    /// It comes only after a run that differed, so a timestamp in the output has moved on as far.
    pub(super) fn control_run(&mut self, variant: Variant, suspect: &Attempt) -> Result<()> {
        self.controlled.insert(variant);
        let Some(mut baseline) = self.baselines.get(&variant).map(|it| (**it).clone()) else {
            return Ok(());
        };
        baseline.usual.clear();
        // What is too much may come after all else, so only the full wait shows that it does not.
        let must_wait = self.options.has_learned_output()
            || [Kind::Duplicated, Kind::Unexpected, Kind::WrongValue]
                .into_iter()
                .any(|kind| suspect.has_finding(kind));
        let purpose = if must_wait { Purpose::Repeat } else { Purpose::Control };
        let run = || self.run_alone(&Schedule::new(variant, []), purpose(&baseline));
        let is_broken = |control: &Attempt| control.ruling(self.options) == Ruling::Broken;
        let mut control = run()?;
        // Once may be a race of the worker's own, or what a cancelled run left behind.
        if !self.options.has_learned_output() && control.as_ref().is_some_and(is_broken) {
            control = run()?;
        }
        match control.filter(|it| it.unfinished.is_none() && it.obstacle.is_none()) {
            Some(control) if control.verdict.held() => {
                baseline.usual = agreed(&baseline.written, &control.observed.written);
            }
            Some(control) if self.options.has_learned_output() => {
                self.report.obstacle = Some(format!(
                    "two runs without faults wrote different output ({}); give --final for an \
                     aggregate, or --by a part of the records that is the same in every run. \
                     {STATE_OUTSIDE}",
                    control.reason()
                ));
            }
            Some(control) if is_broken(&control) => {
                self.report.obstacle = Some(format!(
                    "the first run without faults kept the promise, and two later ones broke it ({}). \
                     {STATE_OUTSIDE}",
                    control.reason()
                ));
            }
            _ => {}
        }
        if baseline.usual != baseline.written && variant == Variant::Plain {
            self.report
                .unchecked
                .push("values that differ between two runs without faults".to_owned());
        }
        self.baselines.insert(variant, Arc::new(baseline));
        Ok(())
    }
}

/// The first run's rows, without the keys that have any other value in the second.
fn agreed(first: &Contents, second: &Contents) -> Contents {
    let of_output = |(output, rows): (&String, &Arc<[Row]>)| {
        let ours: BTreeSet<_> = rows.iter().map(Row::content).collect();
        let theirs =
            second.get(output).into_iter().flat_map(|it| it.iter()).map(Row::content).collect();
        let varying: BTreeSet<_> =
            ours.symmetric_difference(&theirs).map(|(key, _)| *key).collect();
        let kept = rows.iter().filter(|row| !varying.contains(&row.content().0));
        (output.clone(), kept.cloned().collect())
    };
    first.iter().map(of_output).collect()
}
