//! `ktrial run`: one command, and one verdict on all that it did.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ktrial::Rule;
use ktrial::verdict::{Kind, Outcome};
use ktrial_explore::internal::{Orphanage, Process, describe_exit, junit_of_verdict};
use serde_json::json;

use crate::control::Control;
use crate::error::{Error, Result};
use crate::explore::{CONTROL_URL, carry_out};
use crate::judge::{Judge, Judgement};
use crate::output::{print, remark};
use crate::signals::StopSignals;
use crate::trial::{Format, TrialOptions, exit_code, parse_seconds};

const COMMAND_FAILED: u8 = 4;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Exit status: 0 the promise held, or none was made and nothing broke; 1 it was broken; 2 wrong usage;
3 nothing could be concluded; 4 the command failed.

Examples:
  ktrial run -- pytest
  ktrial run --records orders:100 --exactly-once orders:invoices \\
      --fault api=EndTxn,nth=2,action=drop_response -- python job.py")]
pub(crate) struct Run {
    /// Injects a fault, given as JSON or as api=EndTxn,nth=2,action=drop_response; may be repeated
    #[arg(long = "fault", value_name = "RULE", conflicts_with = "replay")]
    faults: Vec<Rule>,

    /// Ends the command after this long, which counts as its failure
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    #[command(flatten)]
    trial: TrialOptions,
}

impl Run {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        if self.trial.replay.is_some() {
            let exploration = self
                .timeout
                .into_iter()
                .fold(self.trial.exploration(), |it, limit| it.timeout(limit));
            return carry_out(exploration, self.trial, None).await;
        }
        if let Some((None, output)) = self.trial.promise.topics() {
            return Err(Error::Usage(format!("name the input too, as in orders:{output}")));
        }
        self.trial.clear_reports()?;
        let (started, stage) = (Instant::now(), self.trial.staging().stage()?);
        let cluster = &stage.cluster;
        let control = Control::start(cluster.clone(), 0)?;
        let guarantee = self.trial.promise.guarantee();
        let promise = guarantee.as_ref().map(|guarantee| guarantee.promise(&[]));
        if let Some(promise) = &promise {
            cluster.promise(promise.clone())?;
        }
        for topic in guarantee.iter().flat_map(|guarantee| guarantee.topics()) {
            stage.ensure_topic(topic)?;
        }
        for rule in &self.faults {
            cluster.add_fault(rule.clone())?;
        }
        let judge = Arc::new(Judge::new(promise, self.trial.severity.clone()));
        let shared = judge.clone();
        control.before_reset(move |cluster| shared.judge(cluster));

        let mut command = stage.command(&self.trial.command)?;
        command.env(CONTROL_URL, control.url());
        let failure = match supervise(command, self.timeout).await {
            Err(Error::Interrupted) => {
                self.report(&judge.finish(cluster)?, Some("was interrupted"), started)?;
                return Err(Error::Interrupted);
            }
            ending => ending?,
        };
        let judgement = judge.finish(cluster)?;
        self.report(&judgement, failure.as_deref(), started)?;
        if let Some(failure) = &failure {
            remark(format_args!("error: the command {failure}"));
        }
        Ok(match judgement.verdict.outcome {
            Outcome::Broken => exit_code(Outcome::Broken),
            _ if failure.is_some() => ExitCode::from(COMMAND_FAILED),
            _ if judgement.verdict.only_lacks_promise() => ExitCode::SUCCESS,
            outcome => exit_code(outcome),
        })
    }

    fn report(&self, judgement: &Judgement, failure: Option<&str>, started: Instant) -> Result<()> {
        let Judgement { verdict, faults, had_clients, .. } = judgement;
        let tried_tls =
            verdict.findings.iter().any(|finding| finding.kind == Kind::SecurityMismatch);
        if !had_clients && !tried_tls {
            remark("note: the command never connected; the address is in KAFKA_BOOTSTRAP_SERVERS");
        }
        let caption = format!("the command {}", failure.unwrap_or("succeeded"));
        let report = json!({"outcome": verdict.outcome, "failure": failure, "faults": faults, "verdict": verdict});
        let outcome = match verdict.outcome {
            _ if failure.is_some() => Outcome::Broken,
            _ if verdict.only_lacks_promise() => Outcome::Held,
            outcome => outcome,
        };
        self.trial.write_reports(|format| match format {
            Format::Json => format!("{report:#}\n"),
            Format::Html => judgement.to_html(&caption),
            Format::Junit => junit_of_verdict(outcome, &caption, verdict, started.elapsed()),
        })?;
        print(verdict)
    }
}

/// Runs the command, and says how it failed if it did.
async fn supervise(
    command: std::process::Command,
    limit: Option<Duration>,
) -> Result<Option<String>> {
    let (signals, _orphanage) = (StopSignals::catch()?, Orphanage::open());
    let (started, limit) = (Instant::now(), limit.unwrap_or(Duration::MAX));
    let work = move |is_interrupted: &(dyn Fn() -> bool + Sync)| {
        let mut process = match Process::attached(command) {
            Err(ktrial_explore::Error::CannotStart { program, source, .. }) => {
                return Ok(Some(format!("cannot start: {program}: {source}")));
            }
            started => started?,
        };
        let status = process.wait(|| is_interrupted() || started.elapsed() >= limit)?;
        process.terminate();
        match status {
            _ if is_interrupted() => Err(Error::Interrupted),
            Some(status) => Ok((!status.success()).then(|| describe_exit(status))),
            None => Ok(Some(format!("was still running after {limit:?}"))),
        }
    };
    signals.interrupt_blocking(work).await?
}
