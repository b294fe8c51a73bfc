//! `ktrial run`: one command, and one verdict on all that it did.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ktrial::Rule;
use ktrial::verdict::{Kind, Outcome};
use ktrial_explore::Guarantee;
use ktrial_explore::internal::{Orphanage, junit_of_verdict};
use serde_json::json;

use crate::control::Control;
use crate::error::{Error, Result};
use crate::execution::{Execution, verdict_at_reset};
use crate::explore::carry_out;
use crate::judge::{Judge, Judgement};
use crate::output::remark;
use crate::reports::Format;
use crate::schemas::decoding;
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
        let registry = self.trial.schemas.registry()?;
        if self.trial.replay.is_some() {
            let exploration = self
                .timeout
                .into_iter()
                .fold(self.trial.exploration(&registry)?, |it, limit| it.timeout(limit));
            return carry_out(exploration, self.trial, registry, None).await;
        }
        let (guarantees, outside) =
            (self.trial.promise.guarantees(&registry)?, self.trial.promise.outside()?);
        outside.check_against(&guarantees)?;
        if let Some(output) =
            guarantees.iter().filter(|it| it.is_learned()).find_map(|it| it.names().next())
        {
            return Err(Error::Usage(format!(
                "name the input too, as in --exactly-once orders:{output}, or give --expect \
                 {output}:FILE; only explore has a run without faults to go by"
            )));
        }
        self.trial.reports.clear()?;
        let (started, mut stage) = (Instant::now(), self.trial.staging(&registry)?.stage()?);
        let cluster = stage.cluster.clone();
        let control = Control::start(cluster.clone(), registry.clone(), 0)?;
        stage.sidecar.variables.extend(control.variables());
        let promises: Vec<_> = guarantees
            .iter()
            .map(|it| decoding(&registry, it.promise(&BTreeMap::new(), None)))
            .collect();
        for promise in &promises {
            cluster.promise(promise.clone())?;
            cluster.prepare_for(promise);
        }
        for topic in guarantees.iter().flat_map(Guarantee::names).filter(|it| outside.is_topic(it))
        {
            stage.ensure_topic(topic)?;
        }
        for rule in &self.faults {
            cluster.add_fault(rule.clone())?;
        }
        let judge = Arc::new(Judge::new(promises, self.trial.severity.clone()));
        let (shared, has_sinks) = (judge.clone(), !outside.sinks.is_empty());
        control.before_reset(move |cluster| {
            shared.judge(cluster, || verdict_at_reset(cluster, has_sinks))
        });

        let (signals, _orphanage) = (StopSignals::catch_with_hangup()?, Orphanage::open());
        let (command, timeout) = (self.trial.command.clone(), self.timeout);
        let is_stdout_taken = self.trial.reports.take_stdout();
        let execution = Execution { stage, command, guarantees, outside, timeout, is_stdout_taken };
        let ending =
            signals.interrupt_blocking(move |is_interrupted| execution.carry_out(is_interrupted));
        let ending = ending.await??;
        let judgement = judge.finish(&cluster, || ending.verdict(&cluster))?;
        let failure = ending.failure;
        self.report(&judgement, failure.as_deref(), started)?;
        if ending.was_interrupted {
            return Err(Error::Interrupted);
        }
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
        let was_turned_away =
            verdict.findings.iter().any(|finding| finding.kind == Kind::SecurityMismatch);
        if !had_clients && !was_turned_away {
            remark("note: the command never connected; the address is in KAFKA_BOOTSTRAP_SERVERS");
        }
        let caption = format!("the command {}", failure.unwrap_or("succeeded"));
        let report = json!({"outcome": verdict.outcome, "failure": failure, "faults": faults, "verdict": verdict});
        let outcome = match verdict.outcome {
            _ if failure.is_some() => Outcome::Broken,
            _ if verdict.only_lacks_promise() => Outcome::Held,
            outcome => outcome,
        };
        self.trial.reports.write(verdict, |format| match format {
            Format::Json => format!("{report:#}\n"),
            Format::Html => judgement.to_html(&caption),
            Format::Junit => junit_of_verdict(outcome, &caption, verdict, started.elapsed()),
        })
    }
}
