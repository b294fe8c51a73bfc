//! Searches for the fault that breaks a Kafka program's delivery guarantee.
//!
//! An [`Exploration`] runs an unmodified worker once without faults, to learn its requests and its
//! pace. It then runs the worker again and again, each time on a new cluster and under a
//! [`Schedule`] of faults, and [reports](Report) the first schedule that breaks the [`Guarantee`].
//!
//! ```no_run
//! use ktrial_explore::{Exploration, Guarantee};
//!
//! let report = Exploration::new(["python", "worker.py"])
//!     .records("orders", 6)
//!     .guarantee(Guarantee::exactly_once("invoices").input("orders"))
//!     .run()?;
//! assert!(report.held(), "{report}");
//! # Ok::<(), ktrial_explore::Error>(())
//! ```
//!
//! It needs Unix, and no async runtime.

#![cfg(unix)]

mod error;
mod exploration;
mod guarantee;
mod hazard;
mod load;
mod options;
mod outside;
mod process;
mod records;
mod report;
mod run;
mod schedule;
mod search;
mod selection;
mod stage;

pub use error::{Error, Result};
pub use exploration::Exploration;
pub use guarantee::Guarantee;
pub use records::Records;
pub use report::Report;
pub use schedule::Schedule;
pub use selection::Pattern;

/// What the `ktrial` command shares with this crate. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::options::{Host, Notice};
    pub use crate::outside::{COMMAND_TIMEOUT, Checked, Inspection, NoAnswer, Outside};
    pub use crate::process::{Orphanage, Process, describe_exit};
    pub use crate::records::{Serializer, Serializers};
    pub use crate::report::junit_of_verdict;
    pub use crate::stage::{Sidecar, Stage, Staging};
}
