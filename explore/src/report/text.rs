//! The report as text.

use std::collections::BTreeSet;
use std::fmt;

use ktrial::verdict::Outcome;

use super::{FirstRun, Notable, Report, Showings};
use crate::hazard::Variant;
use crate::process::excerpt;
use crate::run::Ruling;

const INCONCLUSIVE_SHOWN: usize = 3;
const NOT_REACHED_SHOWN: usize = 6;
const NOT_CHECKED_SHOWN: usize = 5;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(obstacle) = self.obstacle.as_ref().filter(|_| self.notable.is_empty()) {
            for finding in self.first_run.iter().flat_map(|run| &run.verdict.findings) {
                writeln!(f, "{finding}")?;
            }
            let output =
                self.first_run.as_ref().map(|run| excerpt(&run.output)).unwrap_or_default();
            return write!(f, "error: {obstacle}\n{output}\nverdict: inconclusive");
        }
        for (schedule, finding) in self.warnings.values() {
            writeln!(f, "{finding}    fault | {schedule}\n")?;
        }
        for notable in self.notable(Ruling::Inconclusive).take(INCONCLUSIVE_SHOWN) {
            writeln!(f, "note: nothing could be concluded, because {}", notable.attempt.reason())?;
            writeln!(f, "{notable}")?;
        }
        for notable in self.notable(Ruling::Broken) {
            for finding in notable.attempt.violations() {
                write!(f, "{finding}")?;
            }
            writeln!(f, "{notable}")?;
        }
        if let Some(obstacle) = &self.obstacle {
            writeln!(f, "error: {obstacle}\n")?;
        }
        let promises = self.first_run.iter().flat_map(|FirstRun { verdict, .. }| {
            let checks = verdict.checks.iter().map(|command| format!("check: {command}"));
            verdict.promises.iter().map(|tally| tally.promise.clone()).chain(checks)
        });
        let promises: Vec<_> = promises.collect();
        write!(f, "verdict: {} ({})\n  {}", self.outcome(), promises.join("; "), self.summary())?;
        if self.outcome() == Outcome::Broken { Ok(()) } else { self.write_coverage(f) }
    }
}

impl Report {
    pub(super) fn summary(&self) -> String {
        let others = [Ruling::Broken, Ruling::Hazard, Ruling::Inconclusive].into_iter();
        let shown =
            others.filter(|&it| self.count(it) > 0).chain([Ruling::Held, Ruling::NotReached]);
        let counts: Vec<_> =
            shown.map(|it| format!("{} {it}", self.count(it)).to_lowercase()).collect();
        format!(
            "{} of {} faults tried in {:.1} s{}: {}",
            self.runs.len(),
            self.planned,
            self.elapsed.as_secs_f64(),
            if self.was_interrupted { ", before the interrupt" } else { "" },
            counts.join(", "),
        )
    }

    /// A pass is worth no more than what was tried, so it says what that was.
    fn write_coverage(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reached = self.coverage().into_iter().filter(|(_, it)| it.tried > it.not_reached);
        let hazards =
            reached.map(|(hazard, it)| format!("{} {}", it.tried - it.not_reached, hazard.name()));
        let variants: BTreeSet<_> = self.reached().map(|schedule| schedule.variant).collect();
        let not_reached = self.runs.iter().filter(|(_, ruling)| *ruling == Ruling::NotReached);

        line(f, "tried", &listed(hazards, usize::MAX, ", "))?;
        line(f, "on", &listed(variants.iter().map(|it| it.name().to_owned()), usize::MAX, ", "))?;
        match self.depth() {
            0 => {}
            1 => line(f, "depth", "one fault at a time")?,
            depth => line(f, "depth", &format!("up to {depth} faults in a row"))?,
        }
        line(
            f,
            "not reached",
            &listed(not_reached.map(|(it, _)| it.name()), NOT_REACHED_SHOWN, ", "),
        )?;
        line(f, "not checked", &listed(self.not_checked(), NOT_CHECKED_SHOWN, "; "))?;
        line(f, "assumes", &self.assumptions.join("; "))
    }
}

impl fmt::Display for Notable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { attempt, showings: Showings { broke, runs }, replay, .. } = self;
        let struck = if attempt.fired.contains(&false) { " (not reached)" } else { "" };
        write!(f, "    fault | {}{struck}\n{}", attempt.schedule, excerpt(&attempt.output))?;
        if attempt.assumes_no_inbox {
            writeln!(
                f,
                "  assumes | it has no inbox to send them from later; if it has, give --patience"
            )?;
        }
        if attempt.schedule.variant == Variant::TransactionalInput {
            writeln!(
                f,
                "  assumes | its input may be written in transactions, which leave markers and aborted\n          \
                 | records in the log; if it never is, give --skip transactional_input"
            )?;
        }
        if *runs > 1 {
            writeln!(f, "     seen | in {broke} of {runs} runs of this schedule")?;
        }
        writeln!(f, "   replay | {replay}")
    }
}

fn line(f: &mut fmt::Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    if text.is_empty() { Ok(()) } else { write!(f, "\n  {label}: {text}") }
}

fn listed(items: impl IntoIterator<Item = String>, most: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}
