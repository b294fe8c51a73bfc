//! One run of the worker on a fresh cluster, with at most one fault.

use std::collections::BTreeMap;
use std::process::ExitStatus;
use std::time::Duration;

use ktrial::state::State;
use ktrial::verdict::{History, Kind as FindingKind, Severity, Verdict};
use ktrial::{Api, Cluster, Promise, Record};
use tokio::time::{Instant, sleep, timeout};

use super::Explore;
use super::fault::{Fault, Kind};
use super::progress::{Progress, has_work_in_hand, is_drained, requests};
use crate::error::{Error, Result};
use crate::process::{Process, Tail, describe_exit};
use crate::trial::Stage;

const TICK: Duration = Duration::from_millis(25);
/// Lets a worker whose request is held do what it does meanwhile, such as commit too early.
const RUN_ON: Duration = Duration::from_millis(150);
/// Longer than the usual interval between automatic commits.
const LONG_QUIET: Duration = Duration::from_secs(6);
/// How long a new instance has to take up the transactions of a dead one.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(3);
const MAX_RESTARTS: usize = 5;

/// How a run ended.
pub(super) struct Attempt {
    /// Why the worker did not finish its work, if it did not.
    pub(super) unfinished: Option<String>,
    pub(super) fired: bool,
    pub(super) verdict: Verdict,
    pub(super) history: History,
    pub(super) output: Vec<String>,
    /// How many requests of each kind the worker made. Empty fetches do not count.
    pub(super) steps: BTreeMap<Api, u64>,
    /// What the output topic holds.
    pub(super) records: Vec<Record>,
}

/// What a faulty run knows from the one without faults.
pub(super) struct Rehearsal {
    pub(super) promise: Promise,
    /// A worker that makes no progress for this long is restarted, as a supervisor would.
    pub(super) patience: Duration,
}

struct Supervisor<'a> {
    explore: &'a Explore,
    rehearsal: Option<&'a Rehearsal>,
    stage: &'a Stage,
    tail: &'a Tail,
    worker: Option<Process>,
    starts: usize,
    progress: Progress,
    /// The rule, until it has fired and been dealt with.
    armed: Option<(Fault, ktrial::Fault)>,
    fired: bool,
    /// The transactions that a dead instance left open, with their epochs.
    orphans: Vec<(String, i16)>,
}

pub(super) async fn attempt(
    explore: &Explore,
    faulty: Option<(Fault, &Rehearsal)>,
) -> Result<Attempt> {
    let (stage, tail) = (explore.stage()?, Tail::default());
    let cluster = &*stage.cluster;
    set_up(explore, &stage).await?;
    stage.ensure_topics(&explore.trial.promise)?;
    let (before, steps_before) = (cluster.state(), cluster.history().steps().len());
    let rehearsal = faulty.map(|(_, rehearsal)| rehearsal);
    let promise = match rehearsal {
        Some(rehearsal) => Some(rehearsal.promise.clone()),
        None => explore.input().and(explore.trial.promise.promise(&[])),
    };
    promise.map_or(Ok(()), |promise| cluster.promise(promise))?;
    let armed = faulty.map(|(fault, _)| cluster.add_fault(fault.rule()).map(|rule| (fault, rule)));

    let mut supervisor = Supervisor {
        explore,
        rehearsal,
        stage: &stage,
        tail: &tail,
        worker: None,
        starts: 0,
        progress: Progress::new(&before),
        armed: armed.transpose()?,
        fired: false,
        orphans: Vec::new(),
    };
    let too_long =
        format!("had not finished after {:?}; raise --timeout if it needs longer", explore.timeout);
    let mut unfinished =
        timeout(explore.timeout, supervisor.see_through()).await.unwrap_or(Ok(Some(too_long)))?;
    supervisor.kill().await;
    supervisor.armed.take().map_or(Ok(()), |(_, rule)| rule.remove())?;
    tail.drain().await;

    let (state, history) = (cluster.state(), cluster.history());
    if state.requests == before.requests {
        let ending = unfinished.unwrap_or_else(|| "exited".to_owned());
        unfinished = Some(format!("never connected to KAFKA_BOOTSTRAP_SERVERS, and {ending}"));
    }
    let counts = state
        .requests
        .iter()
        .map(|(&api, count)| (api, count.saturating_sub(requests(&before, api))));
    let mut steps: BTreeMap<_, _> = counts.collect();
    let fetches = history.steps().skip(steps_before).filter(|step| step.api == Some(Api::Fetch));
    steps.insert(Api::Fetch, fetches.count() as u64);
    let records = cluster.committed_records(explore.output()).unwrap_or_default();
    if rehearsal.is_none() {
        explore
            .trial
            .promise
            .promise(&records)
            .map_or(Ok(()), |promise| cluster.promise(promise))?;
    }
    let (fired, verdict, output) = (supervisor.fired, cluster.verdict(), tail.lines());
    Ok(Attempt { unfinished, fired, verdict, history, output, steps, records })
}

async fn set_up(explore: &Explore, stage: &Stage) -> Result<()> {
    let Some(script) = &explore.setup else { return Ok(()) };
    let tail = Tail::default();
    let mut setup =
        Process::captured(stage.command(&["/bin/sh".into(), "-c".into(), script.clone()]), &tail)?;
    let ending = match timeout(explore.timeout, setup.wait()).await.ok().transpose()? {
        Some(status) if status.success() => return Ok(()),
        Some(status) => describe_exit(status),
        None => format!("had not finished after {:?}", explore.timeout),
    };
    setup.kill().await;
    tail.drain().await;
    Err(Error::Setup { ending, output: super::report::tail(&tail.lines()) })
}

impl Supervisor<'_> {
    /// Runs until the work is over or a violation is certain, or says why it is neither.
    async fn see_through(&mut self) -> Result<Option<String>> {
        let cluster = &*self.stage.cluster;
        self.start().await?;
        let mut verdict = cluster.verdict();
        loop {
            self.wait_for_the_fault().await?;
            let exit = self.worker.as_mut().map(Process::exit_status).transpose()?.flatten();
            let state = cluster.state();
            if self.progress.update(&state) || exit.is_some() {
                verdict = cluster.verdict();
            }
            // A missing record may yet be written, but a surplus one stays.
            let mut violations =
                verdict.findings.iter().filter(|it| it.severity == Severity::Violation);
            if violations.any(|finding| finding.kind != FindingKind::Lost) {
                return Ok(None);
            }
            let idle = self.progress.changed_at.elapsed();
            let stalled = self.rehearsal.is_some_and(|rehearsal| idle >= rehearsal.patience);
            let trouble = match exit {
                Some(status) if self.may_exit(status, &state, &verdict) => return Ok(None),
                Some(status) => describe_exit(status),
                None if self.is_at_rest(idle, &state, &verdict) => return Ok(None),
                None if stalled => format!("made no progress for {} s", idle.as_secs()),
                None => {
                    self.expire_orphans(idle, &state);
                    continue;
                }
            };
            if self.rehearsal.is_none() || self.starts > MAX_RESTARTS {
                return Ok(Some(trouble));
            }
            self.note(&format!("the worker {trouble}"));
            self.start().await?;
        }
    }

    /// Returns after a tick, or once the fault has struck and its rule is gone.
    async fn wait_for_the_fault(&mut self) -> Result<()> {
        let cluster = &*self.stage.cluster;
        let Some((_, rule)) = &self.armed else {
            sleep(TICK).await;
            return Ok(());
        };
        let hit = cluster.wait_async(rule.hit().timeout(TICK)).await.is_ok();
        let Some((fault, rule)) = self.armed.take_if(|_| hit) else { return Ok(()) };
        self.fired = match fault.kind {
            Kind::Timeout => {
                let open = open_transactions(&cluster.state());
                open.iter().filter(|(id, _)| cluster.expire_transaction(id).is_ok()).count() > 0
            }
            Kind::Evict => self.evict(),
            _ => true,
        };
        let kills = matches!(fault.kind, Kind::KillBefore | Kind::KillAfter);
        if kills {
            sleep(if fault.kind == Kind::KillBefore { RUN_ON } else { Duration::ZERO }).await;
            self.kill().await;
            self.note("the worker was killed");
        }
        if fault.kind != Kind::KillBefore {
            rule.release()?;
        }
        rule.remove()?;
        self.progress = Progress::new(&cluster.state());
        if kills { self.start().await } else { Ok(()) }
    }

    fn may_exit(&self, status: ExitStatus, state: &State, verdict: &Verdict) -> bool {
        let reads_nothing = requests(state, Api::Fetch) == 0;
        let drained = || is_drained(&self.stage.cluster, state, self.explore.input());
        // One that stops with its output complete and its offsets behind must show its next start.
        status.success()
            && (self.rehearsal.is_none()
                || reads_nothing
                || drained()
                || verdict.held() && self.starts > 1)
    }

    fn is_at_rest(&self, idle: Duration, state: &State, verdict: &Verdict) -> bool {
        let cluster = &*self.stage.cluster;
        if idle < self.explore.settle || state.transactions.iter().any(|txn| txn.open) {
            return false;
        }
        let drained = is_drained(cluster, state, self.explore.input());
        let complete = match (self.rehearsal, self.explore.input()) {
            (None, None) => {
                cluster.committed_records(self.explore.output()).is_ok_and(|it| !it.is_empty())
            }
            _ => verdict.held(),
        };
        // A worker that only writes never polls.
        let awake = self.progress.polling || requests(state, Api::Fetch) == 0;
        if drained && complete && self.progress.polling && !has_work_in_hand(cluster) {
            return true;
        }
        awake && (drained || complete) && idle >= LONG_QUIET
    }

    /// An instance that comes back under another transactional id leaves its transaction to time out.
    fn expire_orphans(&mut self, idle: Duration, state: &State) {
        if idle >= ORPHAN_PATIENCE && state.groups.iter().any(|group| !group.members.is_empty())
            || idle >= LONG_QUIET
        {
            let open = open_transactions(state);
            for (id, _) in self.orphans.drain(..).filter(|orphan| open.contains(orphan)) {
                // Its successor may have ended it just now.
                _ = self.stage.cluster.expire_transaction(&id);
            }
        }
    }

    /// Starts the worker, once all that its last instance sent has arrived.
    async fn start(&mut self) -> Result<()> {
        let cluster: &Cluster = &self.stage.cluster;
        self.kill().await;
        let deadline = Instant::now() + Duration::from_secs(1);
        while cluster.state().connections > 0 && Instant::now() < deadline {
            sleep(TICK / 5).await;
        }
        // Otherwise the new instance would wait for the old one's session to end.
        self.evict();
        let state = cluster.state();
        (self.orphans, self.progress) = (open_transactions(&state), Progress::new(&state));
        self.worker =
            Some(Process::captured(self.stage.command(&self.explore.trial.command), self.tail)?);
        self.starts += 1;
        Ok(())
    }

    async fn kill(&mut self) {
        if let Some(worker) = self.worker.take() {
            worker.kill().await;
        }
    }

    /// Says whether any group had a member.
    fn evict(&self) -> bool {
        let cluster = &self.stage.cluster;
        let mut groups = cluster.state().groups;
        groups.retain(|group| !group.members.is_empty() || !group.awaited.is_empty());
        groups.iter().filter(|group| cluster.evict_group(&group.id).is_ok()).count() > 0
    }

    fn note(&self, text: &str) {
        self.stage.cluster.note(text);
        self.tail.push(format!("[{text}]"));
    }
}

fn open_transactions(state: &State) -> Vec<(String, i16)> {
    let open = state.transactions.iter().filter(|txn| txn.open);
    open.map(|txn| (txn.transactional_id.clone(), txn.epoch)).collect()
}
