//! The rule with which each fault starts. If the fault is more than a rule, that holds its request.

use ktrial::harness::Request;
use ktrial::{Api, Cluster, Rule};

use super::wire::Step;
use crate::hazard::Hazard;
use crate::schedule::{FIRST_INSTANCE, Fault};

#[derive(Debug)]
pub(super) struct Armed {
    pub(super) fault: Fault,
    pub(super) rule: ktrial::Fault,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Waiting,
    InProgress,
    /// A fault whose trigger came may still have found nothing to act on.
    Over {
        happened: bool,
    },
}

/// `usual` has the steps of the run without faults.
pub(super) fn arm(cluster: &Cluster, fault: Fault, usual: &[Step]) -> ktrial::Result<Armed> {
    let trigger = fault.trigger;
    let error = fault.hazard.error_for(trigger.api).unwrap_or_default();
    let rule = match fault.hazard {
        Hazard::DropRequest => Rule::drop_request(),
        Hazard::DropResponse => Rule::drop_response(),
        Hazard::AbortableError | Hazard::FinalError => Rule::error(error),
        Hazard::FirstPartRefused | Hazard::LastPartRefused => Rule::error(error),
        Hazard::LastingError | Hazard::LastingRefusal => Rule::error(error).until_removed(),
        Hazard::ErrorAfterApply if trigger.api == Api::EndTxn => Rule::hold_response(),
        Hazard::ErrorAfterApply => Rule::error_after_apply(error),
        Hazard::LateResponse => Rule::hold_response().until_removed(),
        Hazard::Stall | Hazard::StallThenKill => Rule::hold().until_removed(),
        Hazard::LateMarkers => Rule::hold_markers(),
        _ => Rule::hold(),
    };
    let rule = rule.api(trigger.api).nth(trigger.nth).listener(trigger.instance - FIRST_INSTANCE);
    let rule = match refused_part(fault, usual) {
        Some(((topic, partition), nth)) => rule.topic(topic).partition(*partition).nth(nth),
        None if trigger.api == Api::Fetch => rule.nonempty(),
        None => rule,
    };
    Ok(Armed { fault, rule: cluster.add_fault(rule)?, phase: Phase::Waiting })
}

/// The partition that a fault singles out, and which of the writes to it that is.
fn refused_part(fault: Fault, usual: &[Step]) -> Option<(&(String, i32), u64)> {
    let index = usual.iter().position(|step| step.trigger == fault.trigger)?;
    let part = match fault.hazard {
        Hazard::FirstPartRefused => usual[index].partitions.first()?,
        Hazard::LastPartRefused => usual[index].partitions.last()?,
        _ => return None,
    };
    let writes = usual[..=index].iter().filter(|step| step.partitions.contains(part));
    Some((part, writes.count() as u64))
}

impl Armed {
    pub(super) fn is_sprung_by(&self, request: &Request) -> bool {
        self.phase == Phase::Waiting && request.rule == Some(self.rule.id())
    }

    pub(super) fn spring(&mut self) {
        self.phase = Phase::InProgress;
    }

    pub(super) fn end(&mut self, happened: bool) {
        self.disarm();
        self.phase = Phase::Over { happened };
    }

    pub(super) fn is_in_progress(&self) -> bool {
        self.phase == Phase::InProgress
    }

    pub(super) fn has_happened(&self) -> bool {
        matches!(self.phase, Phase::InProgress | Phase::Over { happened: true })
    }

    /// Takes the rule out of force, if it still is. A request that it holds is lost.
    pub(super) fn disarm(&self) {
        _ = self.rule.clone().remove();
    }
}

/// A fault that has fallen due.
#[derive(Clone, Copy)]
pub(super) struct Strike<'a> {
    pub(super) instance: usize,
    pub(super) request: &'a Request,
    pub(super) rule: &'a ktrial::Fault,
}

impl Strike<'_> {
    /// Lets through what the rule holds, and all that comes after.
    pub(super) fn release(self) -> ktrial::Result<()> {
        self.rule.release()?;
        self.discard()
    }

    pub(super) fn discard(self) -> ktrial::Result<()> {
        self.rule.clone().remove()
    }
}
