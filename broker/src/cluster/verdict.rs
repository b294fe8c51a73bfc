//! Making promises, and asking whether they held.

use std::sync::{MutexGuard, PoisonError};

use super::Cluster;
use crate::error::Result;
use crate::fault::Operation;
use crate::history::History;
use crate::verdict::promise::Promise;
use crate::verdict::row::Row;
use crate::verdict::{Application, Claims, Verdict};

impl Cluster {
    /// Adds a promise for the verdict to check. It covers what was written before it, too.
    ///
    /// In a long test, make the first promise before the history overflows.
    pub fn promise(&self, promise: Promise) -> Result<()> {
        promise.check()?;
        let mut claims = self.claims();
        self.engine.archive(&promise.needs());
        claims.add(promise);
        Ok(())
    }

    /// Keeps what this promise needs even after a reset, so that it can be made late.
    #[doc(hidden)]
    pub fn prepare_for(&self, promise: &Promise) {
        self.engine.archive_across_resets(&promise.needs());
    }

    /// Says what an output outside Kafka holds now, such as a table, so that `name` can stand for an
    /// output in a promise. It replaces what was said before, so call it just before the verdict.
    ///
    /// ```
    /// let cluster = ktrial::Cluster::builder().topic("orders", 1).start()?;
    /// cluster.promise(ktrial::Promise::exactly_once("orders", "db"))?;
    /// cluster.write("orders", [("order-1", "two coffees")])?;
    ///
    /// // Your application runs here, and you then ask its database for the keys.
    /// cluster.set_sink("db", ["order-1"]);
    /// assert!(cluster.verdict().held());
    /// # Ok::<(), ktrial::Error>(())
    /// ```
    pub fn set_sink(&self, name: impl Into<String>, rows: impl IntoIterator<Item: Into<Row>>) {
        let rows = rows.into_iter().map(Into::into).collect();
        self.claims().sinks.insert(name.into(), rows);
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
            let locked = self.claims();
            let (history, archive, faults) =
                self.engine.read(|view| (view.history(), view.archive(), view.faults()));
            let claims = locked.clone();
            drop(locked);
            Verdict::of(
                &history,
                archive.as_ref().map_err(|gap| *gap),
                &claims,
                &faults,
                application,
            )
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
    pub(super) fn claims(&self) -> MutexGuard<'_, Claims> {
        // They are whole whatever has panicked, since they are only ever added to or replaced.
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
