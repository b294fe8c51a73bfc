//! What an exploration found, for people and for machines.

mod junit;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

use ktrial::verdict::{Blame, Finding, History, Kind, Outcome, Severity, Verdict};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::junit::junit_of_verdict;
use crate::hazard::Hazard;
use crate::options::Options;
use crate::process::Transcript;
use crate::run::{Attempt, Ruling};
use crate::schedule::Schedule;

/// What an exploration found. Print it for the text that `ktrial explore` prints.
#[derive(Debug, Default)]
pub struct Report {
    /// Why nothing, or nothing more, could be tried.
    pub(crate) obstacle: Option<String>,
    pub(crate) planned: usize,
    pub(crate) runs: Vec<(Schedule, Ruling)>,
    /// What was left out, other than at the user's wish.
    pub(crate) unchecked: Vec<String>,
    pub(crate) elapsed: Duration,
    pub(crate) was_interrupted: bool,
    first_run: Option<FirstRun>,
    assumptions: Vec<String>,
    /// The runs that broke the promise or settled nothing.
    notable: Vec<Notable>,
    /// The first of each kind.
    warnings: BTreeMap<Kind, (Schedule, Finding)>,
}

#[derive(Debug)]
struct FirstRun {
    verdict: Verdict,
    history: History,
    output: Transcript,
}

#[derive(Debug)]
struct Notable {
    ruling: Ruling,
    attempt: Attempt,
    showings: Showings,
    replay: String,
}

/// How often a schedule was run, and how often it broke the guarantee.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Showings {
    pub(crate) broke: usize,
    pub(crate) runs: usize,
}

/// How often a hazard was the last fault of a schedule.
#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Coverage {
    tried: usize,
    not_reached: usize,
}

impl Report {
    /// The conclusion. It is "held" only if some fault struck, and every run could be judged.
    pub fn outcome(&self) -> Outcome {
        let has_doubt = self.obstacle.is_some()
            || self.was_interrupted
            || self.count(Ruling::Inconclusive) > 0
            || !self.has_passed_a_fault();
        match (self.count(Ruling::Broken), has_doubt) {
            (1.., _) => Outcome::Broken,
            (0, true) => Outcome::Inconclusive,
            (0, false) => Outcome::Held,
        }
    }

    /// Whether the outcome is [`Outcome::Held`]: `assert!(report.held(), "{report}")`.
    pub fn held(&self) -> bool {
        self.outcome() == Outcome::Held
    }

    /// Each schedule that broke a guarantee, with the verdict of its run.
    pub fn failures(&self) -> impl Iterator<Item = (&Schedule, &Verdict)> {
        self.notable(Ruling::Broken).map(|it| (&it.attempt.schedule, &it.attempt.verdict))
    }

    /// What `ktrial explore --json` writes.
    pub fn to_json(&self) -> String {
        let details = |Notable { attempt, showings, replay, .. }: &Notable| {
            json!({
                "fault": attempt.schedule.name(),
                "description": attempt.schedule.to_string(),
                "schedule": attempt.schedule,
                "unfinished": attempt.unfinished,
                "verdict": attempt.verdict,
                "output": attempt.output,
                "replay": replay,
                "replays": showings,
            })
        };
        let runs =
            self.runs.iter().map(|(schedule, it)| json!({"fault": schedule.name(), "result": it}));
        let report = json!({
            "outcome": self.outcome(),
            "obstacle": self.obstacle,
            "interrupted": self.was_interrupted,
            "planned": self.planned,
            "tried": self.runs.len(),
            "not_reached": self.count(Ruling::NotReached),
            "depth": self.depth(),
            "hazards": Value::from_iter(self.coverage().into_iter().map(|(it, counts)| (it.name(), json!(counts)))),
            "not_checked": self.not_checked(),
            "assumptions": self.assumptions,
            "failures": Value::from_iter(self.notable(Ruling::Broken).map(details)),
            "inconclusive": Value::from_iter(self.notable(Ruling::Inconclusive).map(details)),
            "warnings": Vec::from_iter(self.warnings.values().map(|(_, finding)| finding)),
            "runs": Value::from_iter(runs),
        });
        format!("{report:#}\n")
    }

    /// A web page with the timeline of the first failure, or else of the run without faults.
    pub fn to_html(&self) -> String {
        let failure = self.notable(Ruling::Broken).chain(self.notable(Ruling::Inconclusive)).next();
        match (failure, &self.first_run) {
            (Some(Notable { attempt, replay, .. }), _) => {
                let caption = format!("Fault: {}", attempt.schedule);
                let run = attempt.output.for_page(self.outcome(), Some(replay));
                attempt.history.to_html_of_run(&attempt.verdict, &caption, &run)
            }
            (None, Some(FirstRun { verdict, history, output })) => {
                let standing = self.obstacle.clone().unwrap_or_else(|| self.summary());
                let caption = format!("The run without faults. {standing}");
                history.to_html_of_run(verdict, &caption, &output.for_page(self.outcome(), None))
            }
            (None, None) => "<!doctype html><title>ktrial</title>No run had started.".to_owned(),
        }
    }

    /// Takes in the run without faults.
    pub(crate) fn begin(&mut self, first: &Attempt, options: &Options) {
        let Attempt { verdict, history, output, observed, .. } = first;
        let mut verdict = verdict.clone();
        if let Some(obstacle) = &first.obstacle {
            // They were drawn from output that could not be read.
            verdict.findings.clear();
            verdict.add_doubt(obstacle.clone());
        }
        self.first_run =
            Some(FirstRun { verdict, history: history.clone(), output: output.clone() });
        self.add_warnings(first, |finding| finding.severity == Severity::Warning);
        let patience = observed.profile.patience(options).as_secs();
        self.assumptions
            .push(format!("a worker that stands still for {patience} s will not go on"));
        if !observed.profile.commits_offsets {
            let assumption =
                "the worker commits no offsets past its input, so its output says when it is done";
            self.assumptions.push(assumption.to_owned());
        }
        if observed.profile.has_longest_transactions() && options.selection.only.is_empty() {
            self.assumptions
                .push("no outage lasts as long as the worker's transaction timeout".to_owned());
        }
        if options.has_learned_output() {
            self.assumptions.push("the output of the run without faults is right".to_owned());
        }
        self.assumptions.push("Kafka loses no record that it has acknowledged".to_owned());
    }

    /// Keeps the findings of a run that passed. What the fault itself is to blame for is no news.
    pub(crate) fn take_warnings(&mut self, attempt: &Attempt) {
        self.add_warnings(attempt, |finding| finding.blame != Blame::Fault);
        if attempt.needed_restart {
            let schedule = attempt.schedule.name();
            self.unchecked.push(format!(
                "whether the worker would have finished without a restart after {schedule}"
            ));
        }
    }

    fn add_warnings(&mut self, attempt: &Attempt, select: impl Fn(&Finding) -> bool) {
        for finding in attempt.verdict.findings.iter().filter(|it| select(it)) {
            self.warnings.entry(finding.kind).or_insert_with(|| {
                let mut warning = finding.clone();
                warning.severity = Severity::Warning;
                (attempt.schedule.clone(), warning)
            });
        }
    }

    pub(crate) fn add_notable(
        &mut self,
        ruling: Ruling,
        attempt: Attempt,
        showings: Showings,
        replay: String,
    ) {
        self.add_warnings(&attempt, |it| {
            it.severity == Severity::Warning && it.blame != Blame::Fault
        });
        self.notable.push(Notable { ruling, attempt, showings, replay });
    }

    pub(crate) fn count(&self, ruling: Ruling) -> usize {
        self.runs.iter().filter(|(_, given)| *given == ruling).count()
    }

    pub(crate) fn has_held_under(&self, schedule: &Schedule) -> bool {
        self.runs.iter().any(|(tried, ruling)| tried == schedule && *ruling == Ruling::Held)
    }

    /// Whether one of a schedule's faults has broken the guarantee by itself.
    pub(crate) fn has_failed_at_any(&self, schedule: &Schedule) -> bool {
        self.failures().any(
            |(failed, _)| matches!(failed.faults[..], [fault] if schedule.faults.contains(&fault)),
        )
    }

    /// A run without faults is enough only if no other was asked for.
    fn has_passed_a_fault(&self) -> bool {
        let has_faults = self.runs.iter().any(|(schedule, _)| !schedule.faults.is_empty());
        self.runs.iter().any(|(schedule, ruling)| {
            matches!(ruling, Ruling::Held | Ruling::Hazard)
                && schedule.faults.is_empty() != has_faults
        })
    }

    fn notable(&self, ruling: Ruling) -> impl Iterator<Item = &Notable> {
        self.notable.iter().filter(move |it| it.ruling == ruling)
    }

    /// The most faults that have struck in one schedule.
    fn depth(&self) -> usize {
        self.reached().map(|schedule| schedule.faults.len()).max().unwrap_or(0)
    }

    fn reached(&self) -> impl Iterator<Item = &Schedule> {
        self.runs
            .iter()
            .filter(|(_, ruling)| *ruling != Ruling::NotReached)
            .map(|(schedule, _)| schedule)
    }

    fn coverage(&self) -> BTreeMap<Hazard, Coverage> {
        let mut coverage: BTreeMap<Hazard, Coverage> = BTreeMap::new();
        for (schedule, ruling) in &self.runs {
            let Some(fault) = schedule.faults.last() else { continue };
            let counts = coverage.entry(fault.hazard).or_default();
            counts.tried += 1;
            counts.not_reached += usize::from(*ruling == Ruling::NotReached);
        }
        coverage
    }

    fn not_checked(&self) -> Vec<String> {
        let coverage = self.coverage();
        let is_untried =
            |hazard: &&Hazard| coverage.get(hazard).is_none_or(|it| it.tried == it.not_reached);
        let untried: Vec<_> = Hazard::ALL.iter().filter(is_untried).map(|it| it.name()).collect();
        let left = self.planned.saturating_sub(self.runs.len());
        let left =
            (left > 0).then(|| format!("{left} planned faults, which there was no time for"));
        let untried = (!untried.is_empty()).then(|| untried.join(", "));
        left.into_iter().chain(untried).chain(self.unchecked.iter().cloned()).collect()
    }
}
