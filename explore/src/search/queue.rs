//! The runs that wait, and those that are under way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use super::plan::Rank;
use crate::error::{Error, Result};
use crate::run::{self, Attempt, Baseline, Context, Purpose};
use crate::schedule::Schedule;

/// A run that is to be made. They start in this type's order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Job {
    pub(super) rank: Rank,
    pub(super) schedule: Schedule,
    pub(super) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// The run without faults on a variant of the input.
    Baseline,
    /// A schedule that counts as one in the plan.
    Planned,
    /// Several planned faults that share a run.
    Pack,
    /// A schedule that joins the plan only if there is room for it.
    Deeper,
}

pub(super) type Queue = BTreeSet<Job>;

pub(super) struct Finished {
    pub(super) job: Job,
    pub(super) attempt: Attempt,
    pub(super) had_company: bool,
}

/// Runs on threads of their own. Dropping it cancels them.
pub(super) struct Underway<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    runs: BTreeMap<u64, Running<'scope>>,
    started: u64,
    sender: Sender<u64>,
    endings: Receiver<u64>,
}

struct Running<'scope> {
    job: Job,
    cancelled: Arc<AtomicBool>,
    had_company: bool,
    thread: ScopedJoinHandle<'scope, Result<Option<Attempt>>>,
}

/// Tells of a run's end, even if that is a panic.
struct EndNotice(Sender<u64>, u64);

impl<'scope, 'env> Underway<'scope, 'env> {
    pub(super) fn new(scope: &'scope Scope<'scope, 'env>) -> Self {
        let (sender, endings) = mpsc::channel();
        Self { scope, runs: BTreeMap::new(), started: 0, sender, endings }
    }

    pub(super) fn len(&self) -> usize {
        self.runs.len()
    }

    /// `baseline` is what the run is held to or, if it is a baseline itself, the first one.
    pub(super) fn start(
        &mut self,
        job: Job,
        baseline: Arc<Baseline>,
        context: Context<'env>,
    ) -> Result<()> {
        self.started += 1;
        let notice = EndNotice(self.sender.clone(), self.started);
        let cancelled = Arc::new(AtomicBool::new(false));
        let (own_job, own_flag) = (job.clone(), cancelled.clone());
        let work = move || {
            let _notice = notice;
            let purpose = match own_job.role {
                Role::Baseline => Purpose::Learn(Some(&baseline)),
                _ => Purpose::Test(&baseline),
            };
            run::run(Context { cancelled: &own_flag, ..context }, &own_job.schedule, purpose)
        };
        let thread = thread::Builder::new()
            .spawn_scoped(self.scope, work)
            .map_err(Error::io("start a thread"))?;
        let had_company = !self.runs.is_empty();
        for other in self.runs.values_mut() {
            other.had_company = true;
        }
        self.runs.insert(self.started, Running { job, cancelled, had_company, thread });
        Ok(())
    }

    /// Waits a while for a run to end. One that was stopped by an interrupt has no result.
    pub(super) fn next(&mut self, longest: Duration) -> Result<Option<Finished>> {
        let ended = self.endings.recv_timeout(longest).ok().and_then(|id| self.runs.remove(&id));
        let Some(Running { job, had_company, thread, .. }) = ended else { return Ok(None) };
        let attempt = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(attempt.map(|attempt| Finished { job, attempt, had_company }))
    }

    /// The jobs that would have to start again if these runs were cancelled now.
    pub(super) fn jobs(&self) -> impl Iterator<Item = Job> {
        self.runs.values().map(|run| run.job.clone())
    }
}

impl Drop for Underway<'_, '_> {
    fn drop(&mut self) {
        for run in self.runs.values() {
            run.cancelled.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for EndNotice {
    fn drop(&mut self) {
        _ = self.0.send(self.1);
    }
}
