//! Faults on demand, as data: rules that strike requests, and operations on the cluster.
//!
//! The engine carries them out.

mod operation;
mod rule;
mod rules;
mod syntax;

pub use operation::Operation;
pub use rule::Rule;
pub(crate) use rule::{Action, known_error};
pub use rules::FaultStatus;
pub(crate) use rules::{Held, Moment, Rules};
