//! Judging every cluster of a `run`: the one before each reset, and the last.

use std::sync::{Mutex, PoisonError};

use ktrial::verdict::{History, Outcome, Verdict};
use ktrial::{Cluster, FaultStatus, Promise};

use crate::severity::SeverityOptions;

#[derive(Debug)]
pub(crate) struct Judge {
    /// The promises of the command line. A reset drops them from the cluster, but not from the run.
    promises: Vec<Promise>,
    severity: SeverityOptions,
    seen: Mutex<Seen>,
}

#[derive(Debug, Default)]
struct Seen {
    verdicts: Vec<Verdict>,
    faults: Vec<FaultStatus>,
    had_clients: bool,
    /// Histories are large, so only the one that the page will show is kept.
    shown: Option<Timeline>,
}

/// What a run came to.
#[derive(Debug)]
pub(crate) struct Judgement {
    pub(crate) verdict: Verdict,
    pub(crate) faults: Vec<FaultStatus>,
    pub(crate) had_clients: bool,
    resets: usize,
    shown: Option<Timeline>,
}

/// The history of one cluster of the run.
#[derive(Debug)]
struct Timeline {
    /// How many resets came before it.
    index: usize,
    history: History,
    verdict: Verdict,
}

impl Judge {
    pub(crate) fn new(promises: Vec<Promise>, severity: SeverityOptions) -> Self {
        Self { promises, severity, seen: Mutex::default() }
    }

    /// Judges what the cluster has seen since it started or was last reset. `draw` is called once the
    /// promises have been made.
    pub(crate) fn judge(
        &self,
        cluster: &Cluster,
        draw: impl FnOnce() -> Verdict,
    ) -> ktrial::Result<()> {
        for promise in &self.promises {
            cluster.promise(promise.clone())?;
        }
        let (verdict, state) = (self.severity.apply(draw()), cluster.state());
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.faults.extend(state.faults);
        seen.had_clients |= !state.requests.is_empty();
        if seen.shown.as_ref().is_none_or(|shown| interest(&shown.verdict) <= interest(&verdict)) {
            let (index, history) = (seen.verdicts.len(), cluster.history());
            seen.shown = Some(Timeline { index, history, verdict: verdict.clone() });
        }
        seen.verdicts.push(verdict);
        Ok(())
    }

    /// Judges the last cluster, and joins the verdicts.
    pub(crate) fn finish(
        &self,
        cluster: &Cluster,
        draw: impl FnOnce() -> Verdict,
    ) -> ktrial::Result<Judgement> {
        self.judge(cluster, draw)?;
        let Seen { verdicts, faults, had_clients, shown } =
            std::mem::take(&mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner));
        let resets = verdicts.len() - 1;
        let verdict = Verdict::of_run(verdicts, &self.promises);
        Ok(Judgement { verdict, faults, had_clients, resets, shown })
    }
}

impl Judgement {
    /// The page of the cluster that came off worst.
    pub(crate) fn to_html(&self, caption: &str) -> String {
        let Some(Timeline { index, history, verdict }) = &self.shown else { return String::new() };
        if self.resets == 0 {
            return history.to_html(verdict, caption);
        }
        let (outcome, number, clusters) = (self.verdict.outcome, index + 1, self.resets + 1);
        let caption = format!(
            "{caption}. The whole run: {outcome}. Resets divided it into {clusters} parts, and \
             this is part {number}"
        );
        history.to_html(verdict, &caption)
    }
}

/// Ranks a cluster by how much its timeline would tell.
fn interest(verdict: &Verdict) -> u8 {
    let has_records = verdict.promises.iter().any(|tally| tally.inputs + tally.outputs > 0);
    match verdict.outcome {
        Outcome::Broken => 3,
        Outcome::Inconclusive if has_records => 2,
        Outcome::Held => 1,
        Outcome::Inconclusive => 0,
    }
}
