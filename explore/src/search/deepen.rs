//! Aiming a further fault at the requests that exist only because of the last one.

use std::collections::BTreeSet;

use ktrial::Api;

use crate::hazard::{Family, Hazard, is_commit, is_write};
use crate::run::{Attempt, Step};
use crate::schedule::{Fault, Schedule, Trigger};

/// A recovery that takes more requests than this is mostly retries.
const LONGEST_RECOVERY: usize = 24;

/// The faults and the sequence of requests and errors that followed them, without their numbers.
type Signature = (Vec<(Hazard, Api)>, Vec<(Api, bool, Option<String>)>);

#[derive(Debug, Default)]
pub(super) struct Deepener {
    seen: BTreeSet<Signature>,
}

impl Deepener {
    /// The schedules that add one fault to a run's. A run whose recovery has been seen has none.
    pub(super) fn children(&mut self, attempt: &Attempt) -> Vec<Schedule> {
        let Attempt { schedule, observed, was_restarted, .. } = attempt;
        // A fault that strikes before anything is in flight leaves nothing to recover.
        let Some(last) = schedule.faults.last().filter(|it| is_write(it.trigger.api)) else {
            return Vec::new();
        };
        let recovery = recovery_after(*last, &observed.steps);
        let is_unusual = |step: &Step| {
            !step.succeeded
                || step.is_abort
                || matches!(step.trigger.api, Api::InitProducerId | Api::JoinGroup)
        };
        let is_retried = recovery.first().is_some_and(|it| it.trigger.api == last.trigger.api);
        let mut sequence: Vec<_> =
            recovery.iter().map(|it| (it.trigger.api, it.is_abort, it.error.clone())).collect();
        // The order of requests on different connections is chance, and so is how often one is retried.
        sequence.sort();
        sequence.dedup();
        let causes = schedule.faults.iter().map(|it| (it.hazard, it.trigger.api)).collect();
        let handles_error = last.hazard.family() == Family::Errors;
        let is_recovery =
            *was_restarted || is_retried || handles_error || recovery.iter().any(is_unusual);
        if !is_recovery || !self.seen.insert((causes, sequence)) {
            return Vec::new();
        }

        let mut aimed_at = BTreeSet::new();
        let mut targets: Vec<_> = recovery
            .iter()
            .filter(|it| !it.is_struck && aimed_at.insert((it.trigger.api, it.is_abort)))
            .collect();
        targets.sort_by_key(|step| !is_write(step.trigger.api));
        let faults = targets.into_iter().flat_map(|step| {
            hazards_at(step).iter().map(|&hazard| Fault { trigger: step.trigger, hazard })
        });
        // An application that handles a failed write often commits the part before it, and that may fail too.
        let commit = recovery.iter().find(|it| is_commit(it.trigger.api) && !it.is_struck);
        let commit =
            commit.filter(|_| handles_error && !was_restarted && last.trigger.api == Api::Produce);
        let failed_commit =
            commit.map(|step| Fault { trigger: step.trigger, hazard: Hazard::FinalError });
        failed_commit
            .into_iter()
            .chain(faults)
            .map(|next| schedule.with_faults(schedule.faults.iter().copied().chain([next])))
            .collect()
    }
}

/// The same fault at a write and at its retry, if it is one that leaves the outcome unknown. A client
/// that limits its retries then gives up on a write that was stored.
pub(super) fn with_failed_retry(fault: Fault) -> Option<[Fault; 2]> {
    let Fault { trigger, hazard } = fault;
    let retry = Fault { trigger: Trigger { nth: trigger.nth + 1, ..trigger }, hazard };
    let is_unknown = matches!(hazard, Hazard::ErrorAfterApply | Hazard::DropResponse);
    (is_unknown && matches!(trigger.api, Api::Produce | Api::EndTxn)).then_some([fault, retry])
}

/// A fault that makes the worker wind up with records in hand, and the failure of its next write.
/// The code that flushes at a shutdown or a revocation is seldom the code that checks for errors.
pub(super) fn with_failed_flush(fault: Fault, usual: &[Step]) -> Option<[Fault; 2]> {
    let winds_up = matches!(fault.hazard, Hazard::Terminate | Hazard::Rebalance)
        && fault.trigger.api == Api::Fetch;
    let mut later = usual.iter().skip_while(|step| step.trigger != fault.trigger);
    let flush = later.find(|step| step.trigger.api == Api::Produce).filter(|_| winds_up)?;
    let hazard = if flush.is_transactional { Hazard::AbortableError } else { Hazard::FinalError };
    Some([fault, Fault { trigger: flush.trigger, hazard }])
}

/// The steps from a fault up to the next commit, after which the worker is back in its routine.
fn recovery_after(fault: Fault, steps: &[Step]) -> &[Step] {
    let struck = steps.iter().position(|step| step.trigger == fault.trigger);
    let after = struck.map_or(&[][..], |index| &steps[index + 1..]);
    let commit =
        after.iter().position(|it| is_commit(it.trigger.api) && it.succeeded && !it.is_abort);
    &after[..commit.map_or(after.len(), |index| index + 1).min(LONGEST_RECOVERY)]
}

fn hazards_at(step: &Step) -> &'static [Hazard] {
    match step.trigger.api {
        _ if step.is_abort => &[Hazard::KillBefore, Hazard::DropResponse],
        Api::InitProducerId if step.is_transactional => &[Hazard::KillAfter],
        // Dying here is the same as dying after the write before, or before the commit after.
        Api::TxnOffsetCommit => &[],
        api if is_write(api) => &[Hazard::KillBefore, Hazard::KillAfter],
        _ => &[],
    }
}
