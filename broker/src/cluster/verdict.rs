//! Making promises, and asking whether they held.

use std::sync::{MutexGuard, PoisonError};

use super::Cluster;
use crate::error::Result;
use crate::fault::Operation;
use crate::history::History;
use crate::verdict::promise::Promise;
use crate::verdict::{Application, Verdict};

impl Cluster {
    /// Adds a promise for the verdict to check. It covers what was written before it, too.
    pub fn promise(&self, promise: Promise) -> Result<()> {
        promise.check()?;
        let mut promises = self.promises();
        if !promises.contains(&promise) {
            promises.push(promise);
        }
        Ok(())
    }

    /// Judges the history so far. Ask once the application has finished or come to rest, such as
    /// after [`Until::group_drained`](crate::Until::group_drained).
    pub fn verdict(&self) -> Verdict {
        self.judge(Application::MayContinue)
    }

    /// Like [`verdict`](Self::verdict), for an application that will do no more: each missing
    /// record is lost, whether or not committed offsets have passed it.
    #[doc(hidden)]
    pub fn final_verdict(&self) -> Verdict {
        self.judge(Application::Finished)
    }

    fn judge(&self, application: Application) -> Verdict {
        let judged = self.engine.failure.catch(|| {
            let locked = self.promises();
            let (history, faults) = self.engine.read(|view| (view.history(), view.faults()));
            let promises = locked.clone();
            drop(locked);
            Verdict::of(&history, &promises, &faults, application)
        });
        // This comes last, so that it covers all that the verdict was drawn from.
        let trusted = self.engine.failure.check().and(judged);
        trusted.unwrap_or_else(|failure| Verdict::of_broker_fault(&failure))
    }

    /// What has happened so far.
    pub fn history(&self) -> History {
        self.engine.read(|view| view.history())
    }

    /// Tells the history of a fault that the cluster cannot see, such as "the worker was killed".
    pub fn note(&self, text: impl Into<String>) {
        // This operation cannot be refused.
        _ = self.perform(Operation::Note { text: text.into() });
    }

    /// Like [`note`](Self::note), where a process has ended and another will take its place.
    #[doc(hidden)]
    pub fn note_restart(&self, text: impl Into<String>) {
        self.engine.note_restart(text.into());
    }

    /// Held across a call to the engine, this keeps a reset from parting promises and history.
    pub(super) fn promises(&self) -> MutexGuard<'_, Vec<Promise>> {
        // The list is whole whatever has panicked, since it is only ever pushed to or cleared.
        self.promises.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
