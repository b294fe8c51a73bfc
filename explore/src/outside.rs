//! The user's commands that look outside Kafka: those that list a sink, and those that check a run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use ktrial::Row;
use ktrial::verdict::{History, Verdict};

use crate::error::Error;
use crate::guarantee::{Contents, Guarantee};
use crate::process::{Process, Tail, describe_exit, excerpt};
use crate::records::rows_of_sink;
use crate::stage::Stage;

/// How long a command may take on an idle machine.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LISTING_MIB: u64 = 256;
const CHECK_LINES_SHOWN: usize = 20;

/// The commands of `--sink` and `--check`.
#[derive(Clone, Debug, Default)]
pub struct Outside {
    /// By the names that stand for them in promises.
    pub sinks: BTreeMap<String, OsString>,
    /// Each must succeed.
    pub checks: Vec<OsString>,
}

/// Where those commands run, and for how long.
#[derive(Clone, Copy)]
pub struct Inspection<'a> {
    /// They get its environment.
    pub stage: &'a Stage,
    /// For one that reads from Kafka.
    pub bootstrap_servers: &'a str,
    /// For each of them.
    pub timeout: Duration,
    /// Ends one early.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// Why a command has given no answer. That is never the worker's fault.
#[derive(Clone, Debug)]
pub struct NoAnswer {
    reason: String,
    /// Whether it cannot be that the worker has just not got far enough, as when a table is missing.
    pub(crate) is_final: bool,
}

/// What one check said.
#[derive(Clone, Debug)]
pub struct Checked {
    command: String,
    status: ExitStatus,
    output: Vec<String>,
}

impl Outside {
    pub(crate) fn is_empty(&self) -> bool {
        self.sinks.is_empty() && self.checks.is_empty()
    }

    /// Whether a promise's output is a topic.
    pub fn is_topic(&self, name: &str) -> bool {
        !self.sinks.contains_key(name)
    }

    /// Refuses guarantees that make no sense, alone or with these sinks.
    pub fn check_against(&self, guarantees: &[Guarantee]) -> Result<(), Error> {
        guarantees.iter().try_for_each(Guarantee::check)?;
        for name in self.sinks.keys() {
            if guarantees.iter().any(|it| it.reads(name)) {
                return Err(Error::Invalid(format!("the sink {name} cannot be an input")));
            }
            if !guarantees.iter().any(|it| it.writes(name)) {
                return Err(Error::Invalid(format!(
                    "no promise has the sink {name}; make one, as in --exactly-once orders:{name}"
                )));
            }
        }
        Ok(())
    }

    /// Lists every sink.
    pub fn read_sinks(&self, inspection: Inspection<'_>) -> Result<Contents, NoAnswer> {
        let read = |(name, script): (&String, &OsString)| {
            let rows = inspection.list(script);
            Ok((name.clone(), rows.map_err(|it| it.of(&format!("the --sink command for {name}")))?))
        };
        self.sinks.iter().map(read).collect()
    }

    /// Lists the sinks before the worker starts, when one that it has yet to create counts as empty.
    /// Only those for which `may_have_rows` says so may hold anything.
    pub fn read_sinks_at_start(
        &self,
        inspection: Inspection<'_>,
        may_have_rows: impl Fn(&str) -> bool,
    ) -> Result<Contents, NoAnswer> {
        let mut contents = Contents::new();
        for (name, script) in &self.sinks {
            let rows = match inspection.list(script) {
                Err(problem) if !problem.is_final => Arc::default(),
                rows => rows.map_err(|it| it.of(&format!("the --sink command for {name}")))?,
            };
            if let Some(first) = rows.first().filter(|_| !may_have_rows(name)) {
                let first = String::from_utf8_lossy(first.content().0.unwrap_or_default());
                return Err(NoAnswer::for_good(format!(
                    "the sink {name} is not empty before the program has started: it has {first:.60?}. \
                     Print no headings, and give each run a table or a file of its own, named with \
                     KTRIAL_RUN_ID or in KTRIAL_RUN_DIR"
                )));
            }
            contents.insert(name.clone(), rows);
        }
        Ok(contents)
    }

    /// Runs every check.
    pub fn run_checks(&self, inspection: Inspection<'_>) -> Result<Vec<Checked>, NoAnswer> {
        let run = |script: &OsString| {
            let cluster = &inspection.stage.cluster;
            let command = cluster.without_passwords(script.to_string_lossy().into_owned());
            let tail = Tail::dated_by(cluster);
            let start = |command| Process::captured(command, &tail, None);
            let status = inspection.run(script, &tail, start, || false);
            let status = status.map_err(|it| it.of(&format!("the --check command {command:?}")))?;
            let output = tail.lines().last(CHECK_LINES_SHOWN).map(str::to_owned).collect();
            Ok(Checked { command, status, output })
        };
        self.checks.iter().map(run).collect()
    }
}

impl Inspection<'_> {
    fn list(self, script: &OsStr) -> Result<Arc<[Row]>, NoAnswer> {
        let no_file =
            |error: io::Error| NoAnswer::for_good(format!("has no file to print to: {error}"));
        let tail = Tail::dated_by(&self.stage.cluster);
        let listing = tempfile::tempfile().map_err(no_file)?;
        let stdout = listing.try_clone().map_err(no_file)?;
        let is_too_long = || listing.metadata().is_ok_and(|it| it.len() > MAX_LISTING_MIB << 20);
        let start = |command| Process::printing_to(command, stdout, &tail);
        let status = self.run(script, &tail, start, is_too_long);
        if is_too_long() {
            return Err(NoAnswer::for_good(format!("printed more than {MAX_LISTING_MIB} MiB")));
        }
        let status = status?;
        if !status.success() {
            return Err(NoAnswer::for_now(describe_exit(status)).with_output(&tail));
        }
        let mut printed = Vec::new();
        (&listing).rewind().and_then(|()| (&listing).read_to_end(&mut printed)).map_err(no_file)?;
        // The worker may be halfway through a line.
        let rubbish =
            |problem| NoAnswer::for_now(format!("printed what is no record, on {problem}"));
        rows_of_sink(&printed).map(Arc::from).map_err(rubbish)
    }

    /// Gives the status of a command that ran, and came to a conclusion of its own.
    fn run(
        self,
        script: &OsStr,
        tail: &Tail,
        start: impl FnOnce(Command) -> Result<Process, Error>,
        gives_up: impl Fn() -> bool,
    ) -> Result<ExitStatus, NoAnswer> {
        /// From here up, a shell says that it could not run a program, or that a signal ended it.
        const FIRST_STATUS_OF_SHELL: i32 = 126;

        let started = Instant::now();
        let must_end = || gives_up() || (self.is_cancelled)() || started.elapsed() >= self.timeout;
        let command = self.stage.shell(script, self.bootstrap_servers);
        let status = command.and_then(start).and_then(|mut process| process.wait(must_end));
        tail.drain();
        let ending = match status {
            Ok(Some(status)) if status.code().is_some_and(|it| it < FIRST_STATUS_OF_SHELL) => {
                return Ok(status);
            }
            Ok(Some(status)) => format!("could not be run: it {}", describe_exit(status)),
            Ok(None) => format!("had not finished after {} s", started.elapsed().as_secs()),
            Err(error) => format!("could not be run: {error}"),
        };
        Err(NoAnswer::for_good(ending).with_output(tail))
    }
}

impl NoAnswer {
    pub(crate) fn for_good(reason: String) -> Self {
        Self { reason, is_final: true }
    }

    fn for_now(reason: String) -> Self {
        Self { reason, is_final: false }
    }

    fn of(self, subject: &str) -> Self {
        Self { reason: format!("{subject} {}", self.reason), ..self }
    }

    fn with_output(self, tail: &Tail) -> Self {
        let reason = format!("{}\n{}", self.reason, excerpt(&tail.lines()));
        Self { reason: reason.trim_end().to_owned(), ..self }
    }
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl Checked {
    pub(crate) fn has_passed(&self) -> bool {
        self.status.success()
    }

    /// Makes it a part of the verdict.
    pub fn add_to(&self, verdict: &mut Verdict, history: &History) {
        match self.has_passed() {
            true => verdict.add_check(&self.command),
            false => {
                let ending = describe_exit(self.status);
                verdict.add_failed_check(history, &self.command, &ending, &self.output);
            }
        }
    }
}
