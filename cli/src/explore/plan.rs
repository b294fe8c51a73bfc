//! Which faults to try, given the steps of a run without any.

use std::collections::BTreeMap;

use clap::ValueEnum;
use ktrial::Api;

use super::fault::{Fault, Kind, Step};

/// `steps` counts the requests of each kind.
pub(super) fn plan(steps: &BTreeMap<Api, u64>) -> Vec<Fault> {
    let made = |api| steps.get(&api).is_some_and(|&count| count > 0);
    let in_group = made(Api::JoinGroup) || made(Api::ConsumerGroupHeartbeat);
    let mut faults = Vec::new();
    for (&api, &count) in steps {
        let kinds = Kind::value_variants().iter().filter(|&&kind| match kind {
            Kind::Timeout if !made(Api::EndTxn) => false,
            Kind::Evict if !in_group => false,
            _ => applies(kind, api),
        });
        for &kind in kinds {
            faults.extend((1..=count).map(|nth| Fault { kind, step: Step { api, nth } }));
        }
    }
    // Mistakes cluster where output and offsets are made durable.
    faults.sort_by_key(|fault| (!settles(fault.step.api), fault.step.nth, fault.kind));
    faults
}

fn applies(kind: Kind, api: Api) -> bool {
    use Api::*;

    match kind {
        // The number of these depends on timing alone.
        _ if matches!(api, ApiVersions | Metadata | Heartbeat | ConsumerGroupHeartbeat) => false,
        Kind::KillBefore | Kind::DropRequest => true,
        // For a request that changes nothing, these are the same as the two above.
        Kind::KillAfter | Kind::DropResponse => !matches!(
            api,
            Fetch | FindCoordinator | ListOffsets | OffsetFetch | OffsetForLeaderEpoch
        ),
        Kind::Timeout => matches!(api, Produce | TxnOffsetCommit | EndTxn),
        Kind::Evict => settles(api),
        Kind::AbortableError | Kind::ErrorAfterApply | Kind::RetriableError => {
            kind.error_for(api).is_some()
        }
    }
}

fn settles(api: Api) -> bool {
    matches!(api, Api::Produce | Api::OffsetCommit | Api::TxnOffsetCommit | Api::EndTxn)
}
