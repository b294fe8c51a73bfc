//! What an exploration found, for people and for machines.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use ktrial::verdict::{Blame, Finding, Kind, Outcome, Severity};
use serde::Serialize;
use serde_json::{Value, json};

use super::attempt::Attempt;
use super::fault::Fault;

const OUTPUT_LINES_SHOWN: usize = 8;
const UNDECIDED_SHOWN: usize = 3;

/// What one fault did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ruling {
    Held,
    Broken,
    /// The promise broke in a way that no program can prevent.
    Hazard,
    NotReached,
    Inconclusive,
}

pub(super) struct Report {
    pub(super) rehearsal: Attempt,
    /// Why no fault could be tried.
    pub(super) obstacle: Option<String>,
    pub(super) planned: usize,
    pub(super) elapsed: Duration,
    rulings: Vec<(Fault, Ruling)>,
    /// The runs that broke the promise or settled nothing.
    notable: Vec<(Fault, Ruling, Attempt)>,
    /// The first of each kind.
    warnings: BTreeMap<Kind, (Option<Fault>, Finding)>,
}

impl Ruling {
    pub(super) fn of(attempt: &Attempt) -> Self {
        let violations =
            attempt.verdict.findings.iter().filter(|it| it.severity == Severity::Violation);
        // A worker that did not finish might yet have written what is missing.
        let mut certain =
            violations.filter(|it| it.kind != Kind::Lost || attempt.unfinished.is_none());
        match attempt.verdict.outcome {
            _ if certain.clone().any(|it| it.blame == Blame::Application) => Self::Broken,
            _ if certain.clone().any(|it| it.blame == Blame::Broker) => Self::Inconclusive,
            _ if certain.next().is_some() => Self::Hazard,
            Outcome::Held if attempt.unfinished.is_none() && attempt.fired => Self::Held,
            Outcome::Held if attempt.unfinished.is_none() => Self::NotReached,
            _ => Self::Inconclusive,
        }
    }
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

impl Report {
    pub(super) fn new(rehearsal: Attempt) -> Self {
        let warnings = rehearsal.verdict.findings.iter().map(|it| (it.kind, (None, it.clone())));
        Self {
            warnings: warnings.filter(|(_, (_, it))| it.severity == Severity::Warning).collect(),
            rehearsal,
            obstacle: None,
            planned: 0,
            elapsed: Duration::ZERO,
            rulings: Vec::new(),
            notable: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, fault: Fault, ruling: Ruling, attempt: Attempt) {
        self.rulings.push((fault, ruling));
        if matches!(ruling, Ruling::Broken | Ruling::Inconclusive) {
            return self.notable.push((fault, ruling, attempt));
        }
        // What the fault itself is to blame for is no news.
        for finding in attempt.verdict.findings.into_iter().filter(|it| it.blame != Blame::Fault) {
            let mut warning = finding;
            warning.severity = Severity::Warning;
            self.warnings.entry(warning.kind).or_insert((Some(fault), warning));
        }
    }

    pub(super) fn count(&self, ruling: Ruling) -> usize {
        self.rulings.iter().filter(|(_, given)| *given == ruling).count()
    }

    pub(super) fn outcome(&self) -> Outcome {
        if self.count(Ruling::Broken) > 0 {
            Outcome::Broken
        } else if self.count(Ruling::Inconclusive) > 0 || self.count(Ruling::Held) == 0 {
            Outcome::Inconclusive
        } else {
            Outcome::Held
        }
    }

    /// The timeline of the first failure, or else of the run without faults.
    pub(super) fn to_html(&self) -> String {
        let failure = self.runs(Ruling::Broken).chain(self.runs(Ruling::Inconclusive)).next();
        let (caption, attempt) = match failure {
            Some((fault, attempt)) => (format!("Fault: {fault}"), attempt),
            None => (format!("The run without faults. {}", self.summary()), &self.rehearsal),
        };
        attempt.history.to_html(&attempt.verdict, &caption)
    }

    pub(super) fn json(&self) -> Value {
        let details = |(fault, attempt): (Fault, &Attempt)| {
            json!({
                "fault": fault.name(),
                "description": fault.to_string(),
                "unfinished": attempt.unfinished,
                "verdict": attempt.verdict,
                "output": attempt.output,
                "replay": replay(fault),
            })
        };
        let runs =
            self.rulings.iter().map(|(fault, it)| json!({"fault": fault.name(), "result": it}));
        json!({
            "outcome": self.outcome(),
            "obstacle": self.obstacle,
            "planned": self.planned,
            "tried": self.rulings.len(),
            "not_reached": self.count(Ruling::NotReached),
            "failures": Value::from_iter(self.runs(Ruling::Broken).map(details)),
            "inconclusive": Value::from_iter(self.runs(Ruling::Inconclusive).map(details)),
            "warnings": Vec::from_iter(self.warnings.values().map(|(_, finding)| finding)),
            "runs": Value::from_iter(runs),
        })
    }

    fn runs(&self, wanted: Ruling) -> impl Iterator<Item = (Fault, &Attempt)> {
        let runs = self.notable.iter().filter(move |(_, ruling, _)| *ruling == wanted);
        runs.map(|(fault, _, attempt)| (*fault, attempt))
    }

    fn summary(&self) -> String {
        let others = [Ruling::Broken, Ruling::Hazard, Ruling::Inconclusive].into_iter();
        let shown =
            others.filter(|&it| self.count(it) > 0).chain([Ruling::Held, Ruling::NotReached]);
        let counts: Vec<_> =
            shown.map(|it| format!("{} {it}", self.count(it)).to_lowercase()).collect();
        let (tried, planned, seconds) =
            (self.rulings.len(), self.planned, self.elapsed.as_secs_f64());
        format!("{tried} of {planned} faults tried in {seconds:.1} s: {}", counts.join(", "))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(obstacle) = &self.obstacle {
            let Attempt { verdict, output, .. } = &self.rehearsal;
            verdict.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
            return write!(f, "error: {obstacle}\n{}\nverdict: inconclusive", tail(output));
        }
        for (fault, finding) in self.warnings.values() {
            write!(f, "{finding}")?;
            fault.iter().try_for_each(|fault| writeln!(f, "    fault | {fault}"))?;
            writeln!(f)?;
        }
        for (fault, attempt) in self.runs(Ruling::Inconclusive).take(UNDECIDED_SHOWN) {
            writeln!(f, "note: nothing could be concluded, because {}", doubt(attempt))?;
            evidence(f, fault, attempt)?;
        }
        for (fault, attempt) in self.runs(Ruling::Broken) {
            let violations =
                attempt.verdict.findings.iter().filter(|it| it.severity == Severity::Violation);
            violations.into_iter().try_for_each(|finding| write!(f, "{finding}"))?;
            evidence(f, fault, attempt)?;
        }
        let promise = self.rehearsal.verdict.promises.first().map_or("", |tally| &tally.promise);
        write!(f, "verdict: {} ({promise})\n  {}", self.outcome(), self.summary())
    }
}

/// Why a run settled nothing.
pub(super) fn doubt(attempt: &Attempt) -> String {
    match (&attempt.unfinished, attempt.verdict.findings.first(), attempt.verdict.doubts.first()) {
        (Some(ending), ..) => format!("the worker {ending}"),
        (None, Some(finding), _) if finding.severity == Severity::Violation => {
            finding.summary.clone()
        }
        (None, _, doubt) => doubt.cloned().unwrap_or_default(),
    }
}

fn evidence(f: &mut fmt::Formatter<'_>, fault: Fault, attempt: &Attempt) -> fmt::Result {
    let struck = if attempt.fired { "" } else { " (not reached)" };
    writeln!(
        f,
        "    fault | {fault}{struck}\n{}   replay | {}\n",
        tail(&attempt.output),
        replay(fault)
    )
}

/// The last lines of a program's output, with nothing in them that a terminal would obey.
pub(super) fn tail(lines: &[String]) -> String {
    let last = &lines[lines.len().saturating_sub(OUTPUT_LINES_SHOWN)..];
    let labels = std::iter::once("output").chain(std::iter::repeat(""));
    let safe = |letter: char| match letter {
        '"' | '\'' | '\\' | '\t' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    let line = |(label, line): (_, &String)| {
        format!("{label:>9} | {}\n", String::from_iter(line.chars().map(safe)))
    };
    labels.zip(last).map(line).collect()
}

/// This command line, narrowed to one fault.
fn replay(fault: Fault) -> String {
    let mut given = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned());
    let mut words =
        vec!["ktrial".to_owned(), "explore".to_owned(), "--only".to_owned(), fault.name()];
    while let Some(word) = given.next() {
        match word.as_str() {
            "--" => words.extend([word].into_iter().chain(given.by_ref())),
            "--only" | "--json" | "--html" => _ = given.next(),
            _ if ["--only=", "--json=", "--html="].iter().any(|flag| word.starts_with(flag)) => {}
            _ => words.push(word),
        }
    }
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
