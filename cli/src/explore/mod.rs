//! `ktrial explore`: each fault at each step, until one breaks the promise.

mod attempt;
mod fault;
mod plan;
mod progress;
mod report;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{ProgressBar, ProgressStyle};
use ktrial::{Api, Cluster};

use self::attempt::{Attempt, Rehearsal, attempt};
use self::fault::{Fault, Pattern};
use self::report::{Report, Ruling, doubt};
use crate::error::{Error, Result};
use crate::output::{print, remark};
use crate::process::{Orphanage, children_cpu_time};
use crate::signals::StopSignals;
use crate::trial::{Stage, TrialOptions, exit_code, parse_seconds};

const MAX_JOBS: f64 = 16.0;
const LEAST_PATIENCE: Duration = Duration::from_secs(12);
/// A violation that depends on timing may need more than one run to show again.
const RUNS_TO_CONFIRM: usize = 3;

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

    /// Tries only these faults, such as kill_after, EndTxn or kill_after:EndTxn:1; may be repeated
    #[arg(long, value_name = "KIND:API:NTH")]
    only: Vec<Pattern>,

    /// Goes on after the first violation
    #[arg(long)]
    keep_going: bool,

    /// How many runs at once. Give 1 if they would share files or ports [default: what the cores allow]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// The longest that one run may take
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "60")]
    timeout: Duration,

    /// How long a worker that seems finished must stay quiet
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, default_value = "0.5")]
    settle: Duration,

    #[command(flatten)]
    trial: TrialOptions,
}

impl Explore {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        if self.trial.promise.topics().is_none() {
            return Err(Error::Usage(
                "make a promise, as in --exactly-once orders:invoices".into(),
            ));
        }
        let (mut signals, _orphanage) = (StopSignals::catch()?, Orphanage::open());
        self.trial.clear_reports()?;
        let report = tokio::select! {
            biased;
            () = signals.next() => return Err(Error::Interrupted),
            report = self.explore() => report?,
        };
        self.trial.write_reports(&report.json(), || report.to_html())?;
        print(&report)?;
        Ok(exit_code(report.outcome()))
    }

    async fn explore(&self) -> Result<Report> {
        remark("running once without faults");
        let started = Instant::now();
        let mut report = Report::new(attempt(self, None).await?);
        let (jobs, patience) =
            (self.jobs(started.elapsed()), LEAST_PATIENCE.max(2 * started.elapsed()));
        let Attempt { steps, records, verdict, unfinished, .. } = &report.rehearsal;
        let mut faults = plan::plan(steps);
        faults
            .retain(|&fault| self.only.is_empty() || self.only.iter().any(|it| it.matches(fault)));
        let promise =
            self.trial.promise.promise(records).filter(|_| verdict.held() && unfinished.is_none());
        match promise {
            None => {
                report.obstacle = Some(format!("without any fault, {}", doubt(&report.rehearsal)))
            }
            Some(_) if faults.is_empty() => {
                report.obstacle = Some("no step of the worker matches --only".to_owned());
            }
            Some(promise) => {
                let commits = [Api::EndTxn, Api::OffsetCommit].map(|api| steps.get(&api).copied());
                if commits.into_iter().flatten().max() < Some(2) {
                    remark(
                        "warning: the worker committed less than twice, and some mistakes show only in a later commit; give it more input or smaller batches",
                    );
                }
                remark(format_args!("trying {} faults, {jobs} at a time", faults.len()));
                report.planned = faults.len();
                self.try_all(faults.into(), jobs, &Rehearsal { promise, patience }, &mut report)
                    .await?;
            }
        }
        report.elapsed = started.elapsed();
        Ok(report)
    }

    async fn try_all(
        &self,
        mut queue: VecDeque<Fault>,
        jobs: usize,
        rehearsal: &Rehearsal,
        report: &mut Report,
    ) -> Result<()> {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}");
        let bar = ProgressBar::new(queue.len() as u64)
            .with_style(style.unwrap_or(ProgressStyle::default_bar()));
        let mut record = |fault: Fault, ruling: Ruling, attempt| {
            bar.inc(1);
            bar.set_message(fault.to_string());
            if bar.is_hidden() {
                remark(format_args!("[{}/{}] {ruling}: {fault}", bar.position(), report.planned));
            }
            report.add(fault, ruling, attempt);
            ruling == Ruling::Broken && !self.keep_going
        };
        let run = async |fault| (fault, attempt(self, Some((fault, rehearsal))).await);

        // Runs side by side may disturb each other, so any that did not pass is run again alone.
        'exploring: while !queue.is_empty() {
            let (mut running, mut underway) = (FuturesUnordered::new(), Vec::new());
            let (suspect, first) = loop {
                while running.len() < jobs
                    && let Some(fault) = queue.pop_front()
                {
                    running.push(run(fault));
                    underway.push(fault);
                }
                let Some((fault, attempt)) = running.next().await else { break 'exploring };
                underway.retain(|other| *other != fault);
                let attempt = attempt?;
                match Ruling::of(&attempt) {
                    Ruling::Broken | Ruling::Inconclusive if jobs > 1 => break (fault, attempt),
                    ruling if record(fault, ruling, attempt) => break 'exploring,
                    _ => {}
                }
            };
            drop(running);
            underway.into_iter().rev().for_each(|fault| queue.push_front(fault));
            let (ruling, attempt) = self.confirm(suspect, first, rehearsal).await?;
            if record(suspect, ruling, attempt) {
                break;
            }
        }
        bar.finish_and_clear();
        Ok(())
    }

    async fn confirm(
        &self,
        fault: Fault,
        mut first: Attempt,
        rehearsal: &Rehearsal,
    ) -> Result<(Ruling, Attempt)> {
        for _ in 0..RUNS_TO_CONFIRM {
            let alone = attempt(self, Some((fault, rehearsal))).await?;
            if Ruling::of(&alone) == Ruling::Broken || Ruling::of(&first) != Ruling::Broken {
                return Ok((Ruling::of(&alone), alone));
            }
        }
        let ending = format!(
            "broke the promise beside other runs ({}), and not alone; try --jobs 1",
            doubt(&first)
        );
        first.unfinished = Some(ending);
        Ok((Ruling::Inconclusive, first))
    }

    /// Workers mostly wait, so there is room for more of them than there are cores.
    fn jobs(&self, rehearsal_took: Duration) -> usize {
        if self.trial.cluster.port.is_some_and(|port| port != 0) {
            return 1;
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) as f64;
        let busy = children_cpu_time().div_duration_f64(rehearsal_took).max(0.01);
        self.jobs.map_or((cores / busy).clamp(1.0, MAX_JOBS.max(cores)) as usize, NonZeroUsize::get)
    }

    /// Fetches are kept small, so that the input takes several transactions.
    fn stage(&self) -> Result<Stage> {
        let records = self.trial.records.iter().map(|(_, count)| count).max();
        let batches = records.map_or(1, |records| (records / 3).max(1));
        self.trial.stage(Cluster::builder().set("ktrial.max.fetch.batches", batches))
    }

    fn input(&self) -> Option<&str> {
        self.trial.promise.topics()?.0
    }

    fn output(&self) -> &str {
        self.trial.promise.topics().map_or("", |(_, output)| output)
    }
}
