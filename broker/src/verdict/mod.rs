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
mod cause;
mod consumers;
mod delivery;
mod display;
mod finding;
mod ledger;
mod page;
pub(crate) mod promise;
mod report;
mod transactions;
mod writes;

use serde::Serialize;

pub use finding::{Blame, Finding, Kind, RecordRef, Severity};

pub use crate::history::{History, Step};
use crate::{FaultStatus, Promise};
use delivery::Delivery;
use ledger::Ledger;
use report::Report;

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
    /// What could not be concluded, and why. A verdict with a doubt is never "held".
    pub doubts: Vec<String>,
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

/// A promise, and how many records it was checked on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The promise, in words.
    pub promise: String,
    /// The committed records of the input, or those that the promise lists.
    pub inputs: usize,
    /// The committed records of the output.
    pub outputs: usize,
}

impl Verdict {
    /// Whether the outcome is [`Outcome::Held`]: `assert!(verdict.held(), "{verdict}")`.
    pub fn held(&self) -> bool {
        self.outcome == Outcome::Held
    }

    pub(crate) fn of(history: &History, promises: &[Promise], faults: &[FaultStatus]) -> Self {
        let ledger = Ledger::of(history);
        let mut report = Report::new(history);
        transactions::check(history, &ledger, &mut report);
        writes::check(&ledger, &mut report);
        consumers::check(&ledger, &mut report);

        let (mut tallies, mut doubts) = (Vec::new(), Vec::new());
        if promises.is_empty() {
            doubts.push("no promise was made, so losses and duplicates were not sought".to_owned());
        }
        if ledger.complete {
            for promise in promises {
                let delivery = Delivery::of(history, &ledger, promise);
                doubts.extend(delivery.check(&mut report));
                tallies.push(delivery.tally());
            }
        } else if history.resumed {
            doubts
                .push("the cluster started from stored data, so no promise can be checked".into());
        } else {
            doubts.push(format!(
                "the history has dropped its first {} steps, so no promise can be checked; raise \
                 ktrial.max.history.bytes",
                history.dropped(),
            ));
        }
        let idle = faults.iter().filter(|fault| fault.hits == 0);
        doubts.extend(idle.map(|fault| format!("rule {} never fired: {}", fault.id, fault.rule)));

        let findings = report.into_findings();
        let broken = findings.iter().any(|finding| finding.severity == Severity::Violation);
        let outcome = match (broken, doubts.is_empty()) {
            (true, _) => Outcome::Broken,
            (false, true) => Outcome::Held,
            (false, false) => Outcome::Inconclusive,
        };
        Self { outcome, findings, promises: tallies, doubts }
    }
}
