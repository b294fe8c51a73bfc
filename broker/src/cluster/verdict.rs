//! Making promises, and asking whether they held.

use super::{Cluster, FaultStatus};
use crate::history::What;
use crate::verdict::{Application, History, Verdict};
use crate::{Promise, Result};

impl Cluster {
    /// Adds a promise for the verdict to check. It covers what was written before it, too.
    pub fn promise(&self, promise: Promise) -> Result<()> {
        promise.check()?;
        self.engine.with(|gate| {
            if !gate.promises.contains(&promise) {
                gate.promises.push(promise);
            }
        });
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
        let (history, promises, faults) = self.engine.with(|gate| {
            let faults: Vec<_> = gate.rules.iter().map(FaultStatus::of).collect();
            (gate.recorder.snapshot(), gate.promises.clone(), faults)
        });
        Verdict::of(&history, &promises, &faults, application)
    }

    /// What has happened so far.
    pub fn history(&self) -> History {
        self.engine.with(|gate| gate.recorder.snapshot())
    }

    /// Tells the history of a fault that the cluster cannot see, such as "the worker was killed".
    pub fn note(&self, text: impl Into<String>) {
        self.engine.with(|gate| gate.recorder.record(gate.core.env.now, What::Note(text.into())));
    }

    /// Like [`note`](Self::note), where a process has ended and another will take its place.
    #[doc(hidden)]
    pub fn note_restart(&self, text: impl Into<String>) {
        let restart = What::Restart(text.into());
        self.engine.with(|gate| gate.recorder.record(gate.core.env.now, restart));
    }
}
