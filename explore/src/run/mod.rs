//! One run of the worker on a new cluster, under one schedule.

mod armed;
mod attempt;
mod clock;
mod ending;
mod inspect;
mod inspected;
mod instances;
mod observe;
mod oversee;
mod profile;
mod progress;
mod rest;
mod setup;
mod standing;
mod strike;
mod supervisor;
mod wire;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use self::attempt::{Attempt, Baseline, Ruling};
use self::supervisor::Supervisor;
pub(crate) use self::wire::Step;
use crate::error::{Error, Result};
use crate::load::Load;
use crate::options::{Host, Options};
use crate::schedule::Schedule;

/// What a run is given besides its schedule.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) options: &'a Options,
    pub(crate) host: &'a dyn Host,
    pub(crate) load: &'a Load,
    /// Says whether the whole exploration is to stop.
    pub(crate) must_stop: &'a (dyn Fn() -> bool + Sync),
    /// Stops this run alone.
    pub(crate) cancelled: &'a AtomicBool,
    /// Whether a crash before any fault is to be put down to other runs, which may have its port.
    pub(crate) has_company: bool,
}

/// What a run is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose<'a> {
    /// Learns how the worker behaves without faults. A variant of the input has the first such run
    /// to go by.
    Learn(Option<&'a Baseline>),
    /// Holds the worker to what it did without faults.
    Test(&'a Baseline),
    /// The same, for a schedule that has already broken the guarantee once.
    Repeat(&'a Baseline),
    /// The same, for a schedule under which the worker has already outwaited every timeout once.
    RepeatHang(&'a Baseline),
    /// Runs without faults again, only until it is as far as the first run had to get.
    Control(&'a Baseline),
    /// Leaves the worker running without faults for at least this long, to see what it writes.
    Watch(&'a Baseline, Duration),
}

/// Why a run stops short.
#[derive(Debug)]
enum Halt {
    Cancelled,
    TimedOut,
    Failed(Error),
}

/// Gives `None` if the run was cancelled.
pub(crate) fn run(
    context: Context<'_>,
    schedule: &Schedule,
    purpose: Purpose<'_>,
) -> Result<Option<Attempt>> {
    let known = purpose.earlier().map(|it| it.created_by_setup.clone()).unwrap_or_default();
    let prepared = setup::prepare(&context, schedule, known);
    let attempt = prepared
        .and_then(|prepared| Supervisor::new(context, schedule, purpose, prepared))
        .and_then(Supervisor::see_through);
    match attempt {
        Ok(attempt) => Ok(Some(attempt)),
        Err(Halt::Failed(error)) => Err(error),
        Err(Halt::Cancelled | Halt::TimedOut) => Ok(None),
    }
}

impl Context<'_> {
    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed) || (self.must_stop)()
    }
}

impl<'a> Purpose<'a> {
    /// The run that this one is held to.
    fn baseline(self) -> Option<&'a Baseline> {
        match self {
            Self::Learn(_) => None,
            Self::Test(baseline)
            | Self::Repeat(baseline)
            | Self::RepeatHang(baseline)
            | Self::Control(baseline)
            | Self::Watch(baseline, _) => Some(baseline),
        }
    }

    /// Any earlier run that tells of the worker.
    fn earlier(self) -> Option<&'a Baseline> {
        match self {
            Self::Learn(first) => first,
            _ => self.baseline(),
        }
    }
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
