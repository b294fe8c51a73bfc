//! `ktrial run`: one command, and one verdict on all that it did.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ktrial::verdict::{Kind, Outcome};
use ktrial::{Cluster, Rule};
use serde_json::json;

use crate::error::{Error, Result};
use crate::judge::{Judge, Judgement};
use crate::output::{print, remark};
use crate::process::{Orphanage, Process, describe_exit};
use crate::severity::SeverityOptions;
use crate::signals::StopSignals;
use crate::trial::{TrialOptions, exit_code, parse_seconds};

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
    #[arg(long = "fault", value_name = "RULE")]
    faults: Vec<Rule>,

    /// Ends the command after this long, which counts as its failure
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,

    #[command(flatten)]
    trial: TrialOptions,

    #[command(flatten)]
    severity: SeverityOptions,
}

impl Run {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        if let Some((None, output)) = self.trial.promise.topics() {
            return Err(Error::Usage(format!("name the input too, as in orders:{output}")));
        }
        self.trial.clear_reports()?;
        let stage = self.trial.stage(Cluster::builder())?;
        let cluster = &stage.cluster;
        let promise = self.trial.promise.promise(&[]);
        if let Some(promise) = &promise {
            cluster.promise(promise.clone())?;
        }
        stage.ensure_topics(&self.trial.promise)?;
        for rule in &self.faults {
            cluster.add_fault(rule.clone())?;
        }
        let judge = Arc::new(Judge::new(promise, self.severity.clone()));
        let shared = judge.clone();
        stage.control.before_reset(move |cluster| shared.judge(cluster));

        let failure = match self.supervise(stage.command(&self.trial.command)).await {
            Err(Error::Interrupted) => {
                self.report(&judge.finish(cluster)?, Some("was interrupted"))?;
                return Err(Error::Interrupted);
            }
            ending => ending?,
        };
        let judgement = judge.finish(cluster)?;
        self.report(&judgement, failure.as_deref())?;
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

    fn report(&self, judgement: &Judgement, failure: Option<&str>) -> Result<()> {
        let Judgement { verdict, faults, had_clients, .. } = judgement;
        let tried_tls =
            verdict.findings.iter().any(|finding| finding.kind == Kind::SecurityMismatch);
        if !had_clients && !tried_tls {
            remark("note: the command never connected; the address is in KAFKA_BOOTSTRAP_SERVERS");
        }
        let caption = format!("the command {}", failure.unwrap_or("succeeded"));
        let report = json!({"outcome": verdict.outcome, "failure": failure, "faults": faults, "verdict": verdict});
        self.trial.write_reports(&report, || judgement.to_html(&caption))?;
        print(verdict)
    }

    /// Runs the command, and says how it failed if it did.
    async fn supervise(&self, command: std::process::Command) -> Result<Option<String>> {
        let (mut signals, _orphanage) = (StopSignals::catch()?, Orphanage::open());
        let mut process = match Process::attached(command) {
            Err(Error::CannotStart { program, source }) => {
                return Ok(Some(format!("cannot start: {program}: {source}")));
            }
            started => started?,
        };
        let limit = self.timeout.unwrap_or(Duration::MAX);
        let ending = tokio::select! {
            biased;
            () = signals.next() => Err(Error::Interrupted),
            status = process.wait() => status.map(|it| (!it.success()).then(|| describe_exit(it))),
            () = tokio::time::sleep(limit) => Ok(Some(format!("was still running after {limit:?}"))),
        };
        process.terminate().await;
        ending
    }
}
