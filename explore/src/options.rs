//! Everything that an exploration was told.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use ktrial::Cluster;
use ktrial::verdict::Kind;

use crate::guarantee::Guarantee;
use crate::outside::Outside;
use crate::schedule::Schedule;
use crate::selection::Selection;
use crate::stage::{Sidecar, Staging};

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) command: Vec<OsString>,
    pub(crate) guarantees: Vec<Guarantee>,
    pub(crate) outside: Outside,
    pub(crate) staging: Staging,
    pub(crate) setup: Option<OsString>,
    pub(crate) selection: Selection,
    pub(crate) allowed: Vec<Kind>,
    pub(crate) denied: Vec<Kind>,
    pub(crate) keep_going: bool,
    pub(crate) jobs: Option<NonZeroUsize>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) settle: Duration,
    pub(crate) patience: Duration,
    pub(crate) budget: Option<Duration>,
}

impl Options {
    /// Whether the run without faults has to say what some output must hold.
    pub(crate) fn has_learned_output(&self) -> bool {
        self.guarantees.iter().any(Guarantee::is_learned)
    }

    /// Whether the worker can be judged on any input, since nothing counts on a particular one.
    pub(crate) fn suits_any_input(&self) -> bool {
        self.guarantees.iter().all(Guarantee::is_paired) && self.outside.checks.is_empty()
    }

    /// The guarantees' inputs and outputs, apart from the sinks.
    pub(crate) fn topics(&self) -> impl Iterator<Item = &str> {
        self.guarantees.iter().flat_map(Guarantee::names).filter(|it| self.outside.is_topic(it))
    }
}

/// The program that an exploration runs in. A test needs none of this, and the command all of it.
pub trait Host: Sync {
    /// Hears how the exploration is getting on.
    fn notice(&self, _notice: Notice<'_>) {}

    /// Whether to stop now, and report what has been found.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Starts whatever else each run's programs are given.
    fn sidecar(&self, _cluster: &Arc<Cluster>) -> std::io::Result<Sidecar> {
        Ok(Sidecar::default())
    }

    /// Tells a promise how to read records that are neither text nor JSON.
    fn decoding(&self, promise: ktrial::Promise) -> ktrial::Promise {
        promise
    }

    /// Says how to run again a schedule that broke the guarantee, or that settled nothing.
    fn replay(&self, schedule: &Schedule, _is_failure: bool) -> String {
        serde_json::json!(schedule).to_string()
    }
}

/// News of an exploration that is under way.
#[derive(Debug)]
pub enum Notice<'a> {
    /// A sentence for the user.
    Remark(&'a str),
    /// One more schedule has been judged.
    Tried {
        /// How many have been.
        tried: usize,
        /// How many are planned so far.
        planned: usize,
        /// The result and the schedule, in words.
        result: &'a str,
    },
}
