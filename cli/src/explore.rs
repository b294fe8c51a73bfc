//! `ktrial explore`: the flags and the progress bar of a search that `ktrial-explore` makes.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ktrial::{Cluster, Promise};
use ktrial_explore::internal::{Host, Notice, Orphanage, Sidecar};
use ktrial_explore::{Exploration, Pattern, Schedule};
use ktrial_registry::Registry;
use tokio::runtime::Handle;

use crate::control::Control;
use crate::error::{Error, Result};
use crate::output::remark;
use crate::replay::{self, Saver};
use crate::reports::Format;
use crate::schemas;
use crate::signals::StopSignals;
use crate::trial::{TrialOptions, exit_code, parse_seconds};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
The worker may run for ever: ktrial ends it when its work is over, and restarts it when it exits
early. Exit status: 0 the promise held, 1 it was broken, 2 wrong usage, 3 nothing could be concluded.

Examples:
  ktrial explore --records orders:6 --exactly-once orders:invoices -- python worker.py
  ktrial explore --setup ./load.sh --exactly-once invoices --by json:/id -- java -jar filter.jar")]
pub(crate) struct Explore {
    /// A shell command that prepares each run's cluster, such as by loading input
    #[arg(long, value_name = "COMMAND")]
    setup: Option<OsString>,

    /// Tries only these faults, such as kill_after, stalls, EndTxn or kill_after:EndTxn:1; may be
    /// repeated
    #[arg(long, value_name = "KIND:API:NTH")]
    only: Vec<Pattern>,

    /// Leaves out these faults, named as for --only; may be repeated
    #[arg(long, value_name = "KIND:API:NTH")]
    skip: Vec<Pattern>,

    /// Goes on after the first violation
    #[arg(long)]
    keep_going: bool,

    /// Stops after this long, and searches deeper if time is left
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    budget: Option<Duration>,

    /// Where to save the first failing schedule, for --replay [default: a temporary file]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// How many runs at once. Give 1 if they would share files or ports [default: what the machine
    /// has room for]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// The longest that one run may take [default: follows from the worker's pace]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    /// The least time that a worker that seems finished must stay quiet
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "0.5")]
    settle: Duration,

    /// The least time that a worker may stand still [default: follows from its client's timeouts]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    patience: Option<Duration>,

    /// Also stops when standard input closes, so as not to outlive the process that started it
    #[arg(long)]
    stop_on_eof: bool,

    #[command(flatten)]
    trial: TrialOptions,
}

impl Explore {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        if self.stop_on_eof {
            crate::signals::terminate_at_end_of_input()?;
        }
        let registry = self.trial.schemas.registry()?;
        let mut exploration = self
            .trial
            .exploration(&registry)?
            .settle(self.settle)
            .patience(self.patience.unwrap_or_default());
        exploration = self.only.into_iter().fold(exploration, Exploration::only);
        exploration = self.skip.into_iter().fold(exploration, Exploration::skip);
        if let Some(script) = self.setup {
            exploration = exploration.setup(script);
        }
        if self.keep_going {
            exploration = exploration.keep_going();
        }
        if let Some(budget) = self.budget {
            exploration = exploration.budget(budget);
        }
        if let Some(jobs) = self.jobs {
            exploration = exploration.jobs(jobs);
        }
        if let Some(timeout) = self.timeout {
            exploration = exploration.timeout(timeout);
        }
        carry_out(exploration, self.trial, registry, self.save).await
    }
}

/// Searches or replays, and then prints and writes what was found, even after an interrupt.
pub(crate) async fn carry_out(
    exploration: Exploration,
    trial: TrialOptions,
    registry: Registry,
    save: Option<PathBuf>,
) -> Result<ExitCode> {
    let replayed = trial.replay.as_deref().map(replay::read).transpose()?;
    let (signals, _orphanage) = (StopSignals::catch_with_hangup()?, Orphanage::open());
    trial.reports.clear()?;
    let (runtime, saver) = (Handle::current(), Saver::new(&trial, save));
    let work = move |is_interrupted: &(dyn Fn() -> bool + Sync)| {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}");
        let bar =
            ProgressBar::no_length().with_style(style.unwrap_or(ProgressStyle::default_bar()));
        let terminal = Terminal { bar, runtime, registry, saver, is_interrupted };
        let report = exploration.run_in(&terminal, replayed.as_ref());
        terminal.bar.finish_and_clear();
        (report, is_interrupted())
    };
    let (report, was_interrupted) = signals.interrupt_blocking(work).await?;
    let report = report?;
    trial.reports.write(&report, |format| match format {
        Format::Json => report.to_json(),
        Format::Html => report.to_html(),
        Format::Junit => report.to_junit(),
    })?;
    if was_interrupted { Err(Error::Interrupted) } else { Ok(exit_code(report.outcome())) }
}

struct Terminal<'a> {
    bar: ProgressBar,
    runtime: Handle,
    /// Each run gets a fork of it.
    registry: Registry,
    saver: Saver,
    is_interrupted: &'a (dyn Fn() -> bool + Sync),
}

impl Host for Terminal<'_> {
    fn notice(&self, notice: Notice<'_>) {
        match notice {
            Notice::Remark(text) => self.bar.suspend(|| remark(text)),
            Notice::Tried { tried, planned, result } if self.bar.is_hidden() => {
                remark(format_args!("[{tried}/{planned}] {result}"));
            }
            Notice::Tried { tried, planned, result } => {
                self.bar.set_length(planned as u64);
                self.bar.set_position(tried as u64);
                self.bar.set_message(result.to_owned());
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        (self.is_interrupted)()
    }

    fn sidecar(&self, cluster: &Arc<Cluster>) -> std::io::Result<Sidecar> {
        let _runtime = self.runtime.enter();
        let control = Control::start(cluster.clone(), self.registry.fork(), 0)
            .map_err(std::io::Error::other)?;
        Ok(Sidecar { variables: control.variables(), server: Some(Box::new(control)) })
    }

    fn decoding(&self, promise: Promise) -> Promise {
        schemas::decoding(&self.registry, promise)
    }

    fn replay(&self, schedule: &Schedule, is_failure: bool) -> String {
        self.saver.command_for(schedule, is_failure)
    }
}
