//! `ktrial run`: one command, one cluster, one verdict.

use std::process::ExitCode;
use std::time::Duration;

use ktrial::verdict::Outcome;
use ktrial::{Cluster, Rule};
use serde_json::json;

use crate::error::{Error, Result};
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
        let promise = || self.trial.promise.promise(&[]).map_or(Ok(()), |it| cluster.promise(it));
        promise()?;
        stage.ensure_topics(&self.trial.promise)?;
        for rule in &self.faults {
            cluster.add_fault(rule.clone())?;
        }

        let failure = self.supervise(stage.command(&self.trial.command)).await?;
        // The command may have reset the cluster.
        promise()?;
        let (verdict, state) = (self.severity.apply(cluster.verdict()), cluster.state());
        if state.requests.is_empty() {
            remark("note: the command never connected; the address is in KAFKA_BOOTSTRAP_SERVERS");
        }
        let caption = format!("the command {}", failure.as_deref().unwrap_or("succeeded"));
        let report = json!({"outcome": verdict.outcome, "failure": failure, "faults": state.faults, "verdict": verdict});
        self.trial.write_reports(&report, || cluster.history().to_html(&verdict, &caption))?;
        print(&verdict)?;

        let asked_nothing = self.trial.promise.topics().is_none()
            && verdict.promises.is_empty()
            && state.faults.iter().all(|fault| fault.hits > 0);
        failure.iter().for_each(|_| remark(format_args!("error: {caption}")));
        Ok(match verdict.outcome {
            Outcome::Broken => exit_code(Outcome::Broken),
            _ if failure.is_some() => ExitCode::from(COMMAND_FAILED),
            _ if asked_nothing => ExitCode::SUCCESS,
            outcome => exit_code(outcome),
        })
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
