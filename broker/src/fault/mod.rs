//! Faults on demand: rules that strike requests, and operations on the cluster.

mod operation;
mod rule;
mod rules;
mod syntax;

pub(crate) use operation::Operation;
pub(crate) use rule::Action;
pub use rule::Rule;
pub(crate) use rules::{ActiveRule, Held, Rules};
