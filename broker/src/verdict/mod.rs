//! Whether a promise held, and what else the history shows.
//!
//! ```
//! use ktrial::verdict::{Kind, Outcome};
//! use ktrial::{Cluster, Promise};
//!
//! let cluster = Cluster::builder().topic("orders", 1).topic("invoices", 1).start()?;
//! cluster.promise(Promise::exactly_once("orders", "invoices"))?;
//! cluster.write("orders", [("order-1", "two coffees")])?;
//!
//! // Your application runs here. This one bills an order twice.
//! cluster.write("invoices", [("order-1", "7.00"), ("order-1", "7.00")])?;
//!
//! let verdict = cluster.verdict();
//! assert_eq!(verdict.outcome, Outcome::Broken, "{verdict}");
//! assert_eq!(verdict.findings[0].kind, Kind::Duplicated);
//! # Ok::<(), ktrial::Error>(())
//! ```

mod advice;
mod broker_fault;
mod check;
mod claims;
mod consumers;
mod delivery;
mod display;
mod finding;
pub(crate) mod identity;
mod kind;
mod ledger;
mod lost_writes;
mod page;
pub(crate) mod promise;
pub(crate) mod record;
mod report;
mod resend;
mod resets;
mod retries;
pub(crate) mod row;
mod security;
mod stalls;
mod stuck;
mod transactions;
mod writes;

use ktrial_wire::sorted::SortedMap;
use serde::Serialize;

pub(crate) use claims::Claims;
pub(crate) use delivery::Application;
pub use delivery::Tally;
pub use finding::{Blame, Finding, RecordRef};
pub use kind::{Kind, Severity};
#[doc(hidden)]
pub use page::{OutputLine, WorkerRun};

use crate::fault::FaultStatus;
use crate::history::{Archived, Gap};
pub use crate::history::{History, Step};
use delivery::{AllOffsets, Delivery};
use ledger::Ledger;
use report::Report;

const NO_PROMISE: &str = "no promise was made, so losses and duplicates were not sought";
const RESUMED: &str = "the cluster started from stored data, so no promise can be checked";

/// What the history shows, as of the moment it was asked for. Print it for a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The conclusion.
    pub outcome: Outcome,
    /// The violations, and then the warnings.
    pub findings: Vec<Finding>,
    /// Each promise that could be checked.
    pub promises: Vec<Tally>,
    /// The commands of `--check` that were run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// What could not be concluded, and why. A verdict with a doubt is never "held".
    pub doubts: Vec<String>,
    /// How many steps the history had dropped, if promises were judged all the same. Most warnings
    /// were not sought among those.
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped_steps: u64,
    /// The kinds that have been allowed or denied.
    #[serde(skip)]
    severities: SortedMap<Kind, Severity>,
}

/// The conclusion of a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Every promise was kept, and every fault rule fired. There may be warnings.
    Held,
    /// There is a violation.
    Broken,
    /// There is no violation, and there is a doubt.
    Inconclusive,
}

impl Verdict {
    /// Whether the outcome is [`Outcome::Held`]: `assert!(verdict.held(), "{verdict}")`.
    pub fn held(&self) -> bool {
        self.outcome == Outcome::Held
    }

    /// Makes warnings of the findings of one kind, so that they do not break the verdict.
    /// [`Kind::BrokerFault`] stays a violation, because nothing can be believed after one.
    #[must_use]
    pub fn allow(mut self, kind: Kind) -> Self {
        if kind != Kind::BrokerFault {
            self.severities.insert(kind, Severity::Warning);
        }
        self.conclude();
        self
    }

    /// Makes violations of the findings of one kind.
    #[must_use]
    pub fn deny(mut self, kind: Kind) -> Self {
        let earlier = self.severities.insert(kind, Severity::Violation);
        if self.dropped_steps > 0 && kind.needs_steps() && earlier != Some(Severity::Violation) {
            self.doubts.push(format!(
                "{kind} is denied, and was not sought in the steps that the history has dropped; \
                 raise ktrial.max.history.bytes"
            ));
        }
        self.conclude();
        self
    }

    /// Adds a [`Kind::Stuck`] finding, which only the supervisor of a process can make.
    #[doc(hidden)]
    pub fn add_stuck(&mut self, history: &History, summary: String, advice: String) {
        self.findings.push(stuck::finding(history, &summary, advice));
        self.conclude();
    }

    fn empty() -> Self {
        Self {
            outcome: Outcome::Inconclusive,
            findings: Vec::new(),
            promises: Vec::new(),
            checks: Vec::new(),
            doubts: Vec::new(),
            dropped_steps: 0,
            severities: SortedMap::new(),
        }
    }

    /// Puts the findings in order, and draws the outcome from them and the doubts.
    fn conclude(&mut self) {
        for finding in &mut self.findings {
            finding.severity = *self.severities.get(&finding.kind).unwrap_or(&finding.severity);
        }
        self.findings.sort_by_key(|finding| (finding.severity == Severity::Warning, finding.kind));
        let broken = self.findings.iter().any(|finding| finding.severity == Severity::Violation);
        self.outcome = match (broken, self.doubts.is_empty()) {
            (true, _) => Outcome::Broken,
            (false, true) => Outcome::Held,
            (false, false) => Outcome::Inconclusive,
        };
    }

    pub(crate) fn of(
        history: &History,
        archive: Result<&Archived, Gap>,
        claims: &Claims,
        faults: &[FaultStatus],
        application: Application,
    ) -> Self {
        let dropped = history.dropped();
        let archived = match archive {
            _ if claims.promises.is_empty() => Err(NO_PROMISE.to_owned()),
            _ if history.resumed => Err(RESUMED.to_owned()),
            Err(gap) if dropped > 0 => Err(gap_in_words(gap, dropped)),
            archive => Ok(archive.ok().filter(|_| dropped > 0)),
        };
        let whole = archived.clone().ok().flatten().map(|it| (history.preceded_by(it), it));

        let mut ledger = ledger::build(history);
        let mut report = Report::new(history);
        transactions::check(history, &ledger, &mut report);
        writes::check(&ledger, &mut report);
        consumers::check(&ledger, &mut report);
        stalls::check(&ledger, &mut report);
        security::check(history, &mut report);

        let mut verdict = Self::empty();
        if let Some((whole, archived)) = &whole {
            drop(ledger);
            ledger = ledger::build_with(whole, archived);
            verdict.doubts.extend(writes::check_archived(&ledger, dropped, &mut report));
            verdict.dropped_steps = dropped;
        }
        lost_writes::check(&ledger, archived.is_ok(), &mut report);
        match archived {
            Ok(_) => verdict.judge(history, &ledger, claims, application, &mut report),
            Err(doubt) => verdict.doubts.push(doubt),
        }
        verdict.doubts.extend(lost_writes::output_at_risk(history, &claims.promises));
        let idle = faults.iter().filter(|fault| fault.hits == 0);
        let idle = idle.map(|fault| format!("rule {} never fired: {}", fault.id, fault.rule));
        verdict.doubts.extend(idle);
        verdict.findings = report.into_findings();
        verdict.conclude();
        verdict
    }

    fn judge<'a>(
        &mut self,
        history: &'a History,
        ledger: &Ledger<'a>,
        claims: &Claims,
        application: Application,
        report: &mut Report<'a>,
    ) {
        let offsets = AllOffsets::of(ledger);
        for promise in &claims.promises {
            match Delivery::of(history, ledger, &offsets, claims, promise, application) {
                Ok(delivery) => {
                    self.doubts.extend(delivery.check(report));
                    self.promises.push(delivery.tally());
                }
                Err(doubt) => self.doubts.push(doubt),
            }
        }
    }
}

fn gap_in_words(gap: Gap, dropped: u64) -> String {
    let (cause, remedy) = match gap {
        Gap::NoPromise => (
            "it began to before any promise was made",
            "make a promise sooner, or raise ktrial.max.history.bytes",
        ),
        Gap::Full => ("their archive is full", "raise ktrial.max.archive.bytes"),
        Gap::Truncated => ("an election then undid some of them", "raise ktrial.max.history.bytes"),
    };
    format!(
        "the history has dropped its first {dropped} steps, and {cause}, so no promise can be \
         checked; {remedy}"
    )
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
