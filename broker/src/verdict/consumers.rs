//! Findings about fetches and committed offsets.

use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::advice;
use super::finding::Blame;
use super::kind::Kind;
use super::ledger::{AppliedRequest, Ledger, OffsetCommit, StoredBatch, Visibility};
use super::report::{Draft, Report, records_of};
use crate::history::{Event, Read, RequestSummary};

pub(super) fn check<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    isolation(ledger, report);
    commits_without_member(ledger, report);
    backward_moves(ledger, report);
}

fn isolation<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    for &AppliedRequest { event, exchange, .. } in &ledger.requests {
        let RequestSummary::Fetch { committed_only: true, reads } = &exchange.request else {
            continue;
        };
        for Read { partition, first, last, .. } in reads {
            let mut served = ledger.batches_at(partition, *first..=*last, event);
            if let Some(open) = served.find(|batch| is_open_at(batch, event)) {
                report.add(Kind::BrokerFault, "isolation", || Draft {
                    blame: Blame::Broker,
                    summary: format!("a read-committed fetch got open records of {partition}"),
                    records: records_of([open]),
                    events: vec![open.origin(), event],
                    advice: advice::BROKER,
                });
            }
        }
    }
}

fn is_open_at(batch: &StoredBatch<'_>, event: &Event) -> bool {
    batch.is_transactional() && batch.marker.is_none_or(|(_, marker)| marker.number > event.number)
}

fn commits_without_member<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    // A consumer that assigns its own partitions has no member to name.
    let mut joined = SortedSet::new();
    for &AppliedRequest { event, exchange, .. } in &ledger.requests {
        match &exchange.request {
            RequestSummary::Join { group, .. } => _ = joined.insert(group),
            RequestSummary::CommitOffsets(commit)
                if commit.producer.is_some()
                    && !commit.names_member
                    && exchange.succeeded()
                    && joined.contains(&commit.group) =>
            {
                report.add(Kind::CommitWithoutMember, &commit.group, || Draft {
                    blame: Blame::Application,
                    summary: format!(
                        "a transaction carried offsets of {:?} without the member's id and \
                         generation",
                        commit.group,
                    ),
                    records: Vec::new(),
                    events: vec![event],
                    advice: advice::NO_MEMBER_DATA,
                });
            }
            _ => {}
        }
    }
}

fn backward_moves<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    let forgotten: SortedMap<_, _> = ledger
        .forgotten_offsets
        .iter()
        .map(|forgotten| {
            let commit = &ledger.offsets[forgotten.commit];
            ((commit.log, commit.sent.number), forgotten)
        })
        .collect();
    let mut latest: SortedMap<_, &OffsetCommit<'a>> = SortedMap::new();
    for next in ledger.committed_offsets() {
        let (group, partition) = (&next.commit.group, ledger.logs[next.log].partition);
        let Some(last) =
            latest.insert((group, next.log), next).filter(|last| next.offset < last.offset)
        else {
            continue;
        };
        let forgotten = forgotten.get(&(last.log, last.sent.number));
        let (blame, advice) = match forgotten {
            Some(forgotten) => advice::for_forgotten(forgotten),
            None if next.sent.arrived_before(last.sent) => (Blame::Fault, advice::LATE_COMMIT),
            None => (Blame::Application, advice::NONE),
        };
        report.add(Kind::OffsetsMovedBackwards, &format!("{group} {partition}"), || {
            let between = ledger.batches_at(partition, next.offset..=last.offset - 1, next.sent);
            Draft {
                blame,
                summary: format!(
                    "the offset of {group:?} for {partition} went back from {} to {}",
                    last.offset, next.offset,
                ),
                records: records_of(
                    between.filter(|batch| batch.visibility() == Visibility::Committed),
                ),
                events: [last.sent, next.sent]
                    .into_iter()
                    .chain(forgotten.map(|forgotten| forgotten.told))
                    .collect(),
                advice,
            }
        });
    }
}
