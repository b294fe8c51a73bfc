//! Preparing a run's cluster: its input, its topics and the user's setup command.

use std::ffi::OsStr;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use ktrial::harness::Traffic;

use super::{Context, Halt};
use crate::error::Error;
use crate::hazard::Variant;
use crate::process::{Process, Tail, describe_exit, excerpt};
use crate::schedule::Schedule;
use crate::stage::Stage;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Prepared {
    pub(super) stage: Stage,
    /// Has none of the setup command's own traffic.
    pub(super) traffic: Receiver<Traffic>,
    pub(super) created_by_setup: Vec<String>,
}

/// The guarantees' topics exist by the time the setup command runs, apart from those that it creates
/// for itself. Which those are shows only when it tries, and then the cluster is prepared again.
pub(super) fn prepare(
    context: &Context<'_>,
    schedule: &Schedule,
    mut created_by_setup: Vec<String>,
) -> Result<Prepared, Halt> {
    let options = context.options;
    let topics = || options.topics();
    loop {
        let mut stage = options.staging.stage_for(schedule)?;
        stage.sidecar =
            context.host.sidecar(&stage.cluster).map_err(Error::io("start the control API"))?;
        let is_ours = |topic: &&str| !created_by_setup.iter().any(|it| it == topic);
        for topic in topics().filter(is_ours) {
            let is_output = options.guarantees.iter().any(|it| it.writes(topic));
            match schedule.variant {
                Variant::SpreadOutput if is_output => stage.ensure_partitions(topic, 3),
                _ => stage.ensure_topic(topic),
            }?;
        }
        if let Some(script) = &options.setup {
            let traffic = stage.cluster.tap();
            let ran = run_script(context, &stage, script);
            let clashes = traffic.try_iter().filter_map(|traffic| match traffic {
                Traffic::TopicRequested(name) => topics().filter(is_ours).find(|it| *it == name),
                _ => None,
            });
            let clashes: Vec<_> = clashes.map(str::to_owned).collect();
            if !clashes.is_empty() {
                created_by_setup.extend(clashes);
                continue;
            }
            ran?;
            for topic in topics() {
                stage.ensure_topic(topic)?;
            }
        }
        return Ok(Prepared { traffic: stage.cluster.tap(), stage, created_by_setup });
    }
}

fn run_script(context: &Context<'_>, stage: &Stage, script: &OsStr) -> Result<(), Halt> {
    let (tail, started) = (Tail::dated_by(&stage.cluster), Instant::now());
    let timeout = context.options.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let command = stage.shell(script, &stage.cluster.bootstrap_servers())?;
    let status = Process::captured(command, &tail, None)?
        .wait(|| context.is_cancelled() || started.elapsed() >= timeout)?;
    let ending = match status {
        Some(status) if status.success() => return Ok(()),
        Some(status) => describe_exit(status),
        None if context.is_cancelled() => return Err(Halt::Cancelled),
        None => format!("had not finished after {timeout:?}"),
    };
    tail.drain();
    Err(Error::Setup { ending, output: excerpt(&tail.lines()) }.into())
}
