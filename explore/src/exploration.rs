//! Describing an exploration, and starting it.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::time::Duration;

use ktrial::verdict::Kind;

use crate::error::{Error, Result};
use crate::guarantee::Guarantee;
use crate::options::{Host, Options};
use crate::outside::Outside;
use crate::records::Records;
use crate::report::Report;
use crate::schedule::Schedule;
use crate::search::Search;
use crate::selection::{Pattern, Selection};
use crate::stage::Staging;

const DEFAULT_SETTLE: Duration = Duration::from_millis(500);

/// A worker, its input and its guarantee. The methods are named as the flags of `ktrial explore` are.
#[derive(Clone, Debug)]
#[must_use = "call `run` to explore"]
pub struct Exploration(Options);

impl Exploration {
    /// Explores a program, given with its arguments. It finds the cluster in
    /// `KAFKA_BOOTSTRAP_SERVERS`.
    pub fn new(command: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self(Options {
            command: command.into_iter().map(Into::into).collect(),
            guarantees: Vec::new(),
            outside: Outside::default(),
            staging: Staging::default(),
            setup: None,
            selection: Selection::default(),
            allowed: Vec::new(),
            denied: Vec::new(),
            keep_going: false,
            jobs: None,
            timeout: None,
            settle: DEFAULT_SETTLE,
            patience: Duration::ZERO,
            budget: None,
        })
    }

    /// Adds a guarantee to put on trial. Its topics are created if need be.
    pub fn guarantee(mut self, guarantee: Guarantee) -> Self {
        self.0.guarantees.push(guarantee);
        self
    }

    /// Starts each run with records in a topic, with keys `TOPIC-1`… and values `{"id":1}`….
    pub fn records(mut self, topic: impl Into<String>, count: u32) -> Self {
        self.0.staging.records.push((topic.into(), count));
        self
    }

    /// Starts each run with these records in a topic.
    pub fn input(mut self, topic: impl Into<String>, records: Records) -> Self {
        self.0.staging.inputs.push((topic.into(), records));
        self
    }

    /// Lets `name` stand for an output outside Kafka. The shell command prints what that holds, with
    /// a record or an identity on each line.
    pub fn sink(mut self, name: impl Into<String>, script: impl Into<OsString>) -> Self {
        self.0.outside.sinks.insert(name.into(), script.into());
        self
    }

    /// Adds a shell command that must succeed whenever a run has come to rest.
    pub fn check(mut self, script: impl Into<OsString>) -> Self {
        self.0.outside.checks.push(script.into());
        self
    }

    /// Creates a topic, with this many partitions in every run.
    pub fn topic(mut self, name: impl Into<String>, partitions: i32) -> Self {
        self.0.staging.topics.push((name.into(), partitions));
        self
    }

    /// Runs this many brokers in every run.
    pub fn brokers(mut self, brokers: u16) -> Self {
        self.0.staging.brokers = Some(brokers);
        self
    }

    /// Changes a broker setting, by Kafka's name for it.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.0.staging.settings.push((name.into(), value.to_string()));
        self
    }

    /// Demands a SASL login, and lets this user log in by PLAIN or SCRAM.
    pub fn user(mut self, name: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.0.staging.addresses = self.0.staging.addresses.user(name, password);
        self
    }

    /// Serves TLS from this folder, which the worker finds in `KTRIAL_TLS_DIR`. This needs the
    /// Cargo feature `tls`.
    pub fn tls(mut self, folder: impl AsRef<std::path::Path>) -> Self {
        self.0.staging.addresses = self.0.staging.addresses.tls(folder);
        self
    }

    /// Prepares each run with a shell command, such as one that loads input.
    pub fn setup(mut self, script: impl Into<OsString>) -> Self {
        self.0.setup = Some(script.into());
        self
    }

    /// Tries only the faults that this pattern, or another given here, names.
    pub fn only(mut self, pattern: Pattern) -> Self {
        self.0.selection.only.push(pattern);
        self
    }

    /// Leaves out the faults that this pattern names.
    pub fn skip(mut self, pattern: Pattern) -> Self {
        self.0.selection.skip.push(pattern);
        self
    }

    /// Makes a kind of violation a warning.
    pub fn allow(mut self, finding: Kind) -> Self {
        self.0.allowed.push(finding);
        self
    }

    /// Makes a kind of warning a violation.
    pub fn deny(mut self, finding: Kind) -> Self {
        self.0.denied.push(finding);
        self
    }

    /// Goes on after the first violation.
    pub fn keep_going(mut self) -> Self {
        self.0.keep_going = true;
        self
    }

    /// Has this many runs under way at once, in place of as many as the machine has room for.
    pub fn jobs(mut self, jobs: NonZeroUsize) -> Self {
        self.0.jobs = Some(jobs);
        self
    }

    /// Ends any run after this long, in place of a time that follows from the worker's pace.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = Some(timeout);
        self
    }

    /// Watches a worker that seems finished for at least this long, in place of half a second.
    pub fn settle(mut self, settle: Duration) -> Self {
        self.0.settle = settle;
        self
    }

    /// Waits at least this long for a worker that stands still, such as one with a long back-off.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.0.patience = patience;
        self
    }

    /// Stops after this long, and searches deeper if time is left.
    pub fn budget(mut self, budget: Duration) -> Self {
        self.0.budget = Some(budget);
        self
    }

    /// Searches until a schedule breaks a guarantee, or every planned one has been tried.
    pub fn run(&self) -> Result<Report> {
        self.run_in(&Test, None)
    }

    /// Runs one schedule, such as one that [`Report::failures`] gave, as a regression test.
    pub fn replay(&self, schedule: &Schedule) -> Result<Report> {
        self.run_in(&Test, Some(schedule))
    }

    #[doc(hidden)]
    pub fn staging(mut self, staging: Staging) -> Self {
        self.0.staging = staging;
        self
    }

    #[doc(hidden)]
    pub fn run_in(&self, host: &dyn Host, replayed: Option<&Schedule>) -> Result<Report> {
        self.0.outside.check_against(&self.0.guarantees)?;
        if self.0.guarantees.is_empty() && self.0.outside.checks.is_empty() {
            let advice = "make a promise, as in --exactly-once orders:invoices";
            return Err(Error::Invalid(advice.to_owned()));
        }
        Search::run(&self.0, host, replayed)
    }
}

struct Test;

impl Host for Test {}
