//! The command of `ktrial run`, and the look at its sinks and checks before and after it.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use ktrial::Cluster;
use ktrial::verdict::Verdict;
use ktrial_explore::Guarantee;
use ktrial_explore::internal::{
    COMMAND_TIMEOUT, Checked, Inspection, NoAnswer, Outside, Process, Stage, describe_exit,
};

use crate::error::Result;
use crate::output::remark;

#[derive(Debug)]
pub(crate) struct Execution {
    pub(crate) stage: Stage,
    pub(crate) command: Vec<OsString>,
    pub(crate) guarantees: Vec<Guarantee>,
    pub(crate) outside: Outside,
    pub(crate) timeout: Option<Duration>,
    /// A report goes there, so the command prints to standard error.
    pub(crate) is_stdout_taken: bool,
}

#[derive(Debug)]
pub(crate) struct Ending {
    /// Completes "the command ...", if it failed.
    pub(crate) failure: Option<String>,
    pub(crate) was_interrupted: bool,
    has_sinks: bool,
    checks: Result<Vec<Checked>, NoAnswer>,
}

impl Execution {
    pub(crate) fn carry_out(self, is_interrupted: &dyn Fn() -> bool) -> Result<Ending> {
        let inspection = Inspection {
            stage: &self.stage,
            bootstrap_servers: &self.stage.cluster.bootstrap_servers(),
            timeout: self.timeout.unwrap_or(COMMAND_TIMEOUT),
            is_cancelled: is_interrupted,
        };
        let may_have_rows = |sink: &str| Guarantee::lets_sink_start_full(&self.guarantees, sink);
        let (failure, checks) = match self.outside.read_sinks_at_start(inspection, may_have_rows) {
            Ok(_) => {
                let failure = self.supervise(is_interrupted)?;
                let checks = self.inspect(inspection, failure.is_none());
                (failure, checks)
            }
            Err(no_answer) => (None, Err(no_answer)),
        };
        let has_sinks = !self.outside.sinks.is_empty();
        Ok(Ending { failure, was_interrupted: is_interrupted(), has_sinks, checks })
    }

    /// Runs the command, and says how it failed if it did.
    fn supervise(&self, is_interrupted: &dyn Fn() -> bool) -> Result<Option<String>> {
        let (started, limit) = (Instant::now(), self.timeout.unwrap_or(Duration::MAX));
        let mut command = self.stage.command(&self.command)?;
        if self.is_stdout_taken {
            command.stdout(std::io::stderr());
        }
        let mut process = match Process::attached(command) {
            Err(ktrial_explore::Error::CannotStart { program, source, .. }) => {
                return Ok(Some(format!("cannot start: {program}: {source}")));
            }
            started => started?,
        };
        let status = process.wait(|| is_interrupted() || started.elapsed() >= limit)?;
        process.terminate();
        Ok(match status {
            _ if is_interrupted() => Some("was interrupted".to_owned()),
            Some(status) => (!status.success()).then(|| describe_exit(status)),
            None => Some(format!("was still running after {limit:?}")),
        })
    }

    /// A check is about finished work, so it says nothing of a command that failed.
    fn inspect(
        &self,
        inspection: Inspection<'_>,
        has_succeeded: bool,
    ) -> Result<Vec<Checked>, NoAnswer> {
        for (name, rows) in self.outside.read_sinks(inspection)? {
            self.stage.cluster.set_sink(name, rows.iter().cloned());
        }
        if has_succeeded { self.outside.run_checks(inspection) } else { Ok(Vec::new()) }
    }
}

impl Ending {
    pub(crate) fn verdict(&self, cluster: &Cluster) -> Verdict {
        let checks = match &self.checks {
            Ok(checks) => checks,
            Err(no_answer) => {
                let explanation = no_answer.to_string();
                remark(format_args!("error: {explanation}"));
                return unjudged(cluster, explanation.lines().take(1).collect());
            }
        };
        let state = cluster.state();
        let mut offsets = state.groups.iter().flat_map(|group| &group.offsets);
        // With its offsets in its sink, only the program's own success says that it had finished.
        let is_final = self.has_sinks
            && self.failure.is_none()
            && !state.requests.is_empty()
            && offsets.all(|at| at.committed.is_none());
        let mut verdict = if is_final { cluster.final_verdict() } else { cluster.verdict() };
        for check in checks {
            check.add_to(&mut verdict, &cluster.history());
        }
        verdict
    }
}

pub(crate) fn verdict_at_reset(cluster: &Cluster, has_sinks: bool) -> Verdict {
    let verdict = cluster.verdict();
    if has_sinks && verdict.promises.iter().any(|tally| tally.inputs > 0) {
        return unjudged(cluster, "the sinks are listed only at the end of the run".to_owned());
    }
    verdict
}

/// What was found would rest on output that nobody has seen.
fn unjudged(cluster: &Cluster, reason: String) -> Verdict {
    let mut verdict = cluster.verdict();
    verdict.findings.clear();
    verdict.doubts.clear();
    verdict.add_doubt(reason);
    verdict
}
