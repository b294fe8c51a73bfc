//! How one run ended, and what that says about the guarantee.

use std::fmt;
use std::time::Duration;

use ktrial::verdict::{Blame, Finding, History, Kind, Outcome, Severity, Verdict};
use serde::Serialize;

use super::profile::Profile;
use super::wire::Step;
use crate::guarantee::Contents;
use crate::options::Options;
use crate::process::Transcript;
use crate::schedule::Schedule;

/// What the run without faults on one variant of the input showed. The others are held to it.
#[derive(Clone, Debug)]
pub(crate) struct Baseline {
    pub(crate) profile: Profile,
    /// What the guarantees' outputs held in the end.
    pub(crate) written: Contents,
    /// The part of that whose values are not known to vary from run to run.
    pub(crate) usual: Contents,
    pub(super) sinks_at_start: Contents,
    pub(crate) steps: Vec<Step>,
    /// How many responses carried records.
    pub(crate) deliveries: usize,
    /// Whether it wrote output that no input accounts for, so that faults are not why it does.
    pub(crate) has_unexpected_output: bool,
    pub(crate) has_local_state: bool,
    /// The guarantees' topics that the setup command creates for itself.
    pub(super) created_by_setup: Vec<String>,
    pub(crate) took: Duration,
}

#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) schedule: Schedule,
    /// Why the worker did not finish its work, if it did not. It completes "the worker ...".
    pub(crate) unfinished: Option<String>,
    /// Why the run says nothing about the worker at all, such as that a sink could not be listed.
    pub(crate) obstacle: Option<String>,
    /// Whether each of the schedule's faults happened.
    pub(crate) fired: Vec<bool>,
    pub(crate) verdict: Verdict,
    pub(crate) history: History,
    /// The last lines that the worker printed.
    pub(crate) output: Transcript,
    pub(crate) was_restarted: bool,
    /// Whether it crashed before any fault, as a worker does when another run has its port.
    pub(crate) was_crowded_out: bool,
    /// Whether it cannot work on this variant of the input at all.
    pub(crate) is_unsuited: bool,
    /// Whether it came to nothing before it had asked for a record or written one.
    pub(crate) never_began: bool,
    /// Whether records that its offsets had passed were given up without the full wait.
    pub(crate) assumes_no_inbox: bool,
    /// Whether its offsets caught up only because it was restarted.
    pub(crate) needed_restart: bool,
    /// This run, as others could be held to it.
    pub(crate) observed: Baseline,
}

/// What one schedule did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ruling {
    Held,
    Broken,
    /// The promise broke in a way that no program can prevent.
    Hazard,
    NotReached,
    Inconclusive,
}

impl Attempt {
    pub(crate) fn violations(&self) -> impl Iterator<Item = &Finding> + Clone {
        let is_certain = |finding: &&Finding| {
            self.obstacle.is_none() && (self.unfinished.is_none() || !may_yet_be_mended(finding))
        };
        self.verdict
            .findings
            .iter()
            .filter(|it| it.severity == Severity::Violation)
            .filter(is_certain)
    }

    pub(crate) fn ruling(&self, options: &Options) -> Ruling {
        let mut violations = self.violations();
        let is_allowed_hang = self.has_finding(Kind::Stuck);
        if self.obstacle.is_some() || violations.clone().any(|it| it.kind == Kind::BrokerFault) {
            Ruling::Inconclusive
        } else if violations.clone().any(|finding| counts_against_worker(finding, options)) {
            Ruling::Broken
        } else if violations.next().is_some() || is_allowed_hang {
            Ruling::Hazard
        } else if self.verdict.outcome != Outcome::Held || self.unfinished.is_some() {
            Ruling::Inconclusive
        } else if self.fired.contains(&false) {
            Ruling::NotReached
        } else {
            Ruling::Held
        }
    }

    pub(crate) fn has_finding(&self, kind: Kind) -> bool {
        self.verdict.findings.iter().any(|finding| finding.kind == kind)
    }

    /// Why the run settled nothing, or what it broke.
    pub(crate) fn reason(&self) -> String {
        if let Some(obstacle) = &self.obstacle {
            return obstacle.clone();
        }
        match (self.violations().next(), &self.unfinished) {
            (Some(violation), None) => violation.summary.clone(),
            (_, Some(ending)) => format!("the worker {ending}"),
            (None, None) => self.verdict.doubts.join("; "),
        }
    }
}

/// Whether a worker that has yet to finish might still make the finding go away.
pub(super) fn may_yet_be_mended(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::Lost | Kind::WrongValue | Kind::CheckFailed)
}

/// A violation that Kafka's protocol or the fault is to blame for counts only if it was denied.
pub(super) fn counts_against_worker(finding: &Finding, options: &Options) -> bool {
    finding.severity == Severity::Violation
        && (finding.blame == Blame::Application || options.denied.contains(&finding.kind))
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Held => "held",
            Self::Broken => "BROKEN",
            Self::Hazard => "hazard",
            Self::NotReached => "not reached",
            Self::Inconclusive => "inconclusive",
        })
    }
}
