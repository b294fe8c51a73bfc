//! Findings about fetches and committed offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Entry, Fate, Ledger, Offset, Request};
use super::report::{Case, Report, records_of};
use super::{Blame, Kind, advice};
use crate::history::{Ask, Event, Read};

/// A consumer may fetch the same offsets again after a seek, but not this often in a row.
const FETCHES_IN_A_STALL: usize = 10;

pub(super) fn check<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    fetches(ledger, report);
    commits_without_member(ledger, report);
    backward_moves(ledger, report);
}

fn fetches<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    let mut streaks: BTreeMap<_, (i64, &Event, usize)> = BTreeMap::new();
    for &Request { event, exchange, .. } in &ledger.requests {
        let Ask::Fetch { committed_only, reads } = &exchange.ask else { continue };
        for read @ Read { partition, first, last, .. } in reads {
            let served = || ledger.range(partition, (*first, *last), event);
            if *committed_only && let Some(open) = served().find(|entry| is_open_at(entry, event)) {
                report.add(Kind::BrokerFault, "isolation", || Case {
                    blame: Blame::Broker,
                    summary: format!("a read-committed fetch got open records of {partition}"),
                    records: records_of([open]),
                    events: vec![open.origin(), event],
                    advice: advice::BROKER,
                });
            }
            let streak = streaks.entry((exchange.connection, partition)).or_insert((-1, event, 0));
            let all_aborted = || {
                *committed_only
                    && served().next().is_some()
                    && served().all(|entry| entry.fate() == Fate::Aborted)
            };
            if streak.0 != *first || !(read.only_markers || all_aborted()) {
                *streak = (*first, event, 0);
            }
            streak.2 += 1;
            if streak.2 == FETCHES_IN_A_STALL {
                report.add(Kind::StalledConsumer, &partition.to_string(), || Case {
                    blame: Blame::Application,
                    summary: format!(
                        "{:?} keeps fetching {partition} at offset {first}, where there is \
                         nothing to deliver",
                        exchange.client,
                    ),
                    records: Vec::new(),
                    events: vec![streak.1, event],
                    advice: advice::STALLED,
                });
            }
        }
    }
}

fn is_open_at(entry: &Entry<'_>, event: &Event) -> bool {
    entry.is_transactional() && entry.marker.is_none_or(|(_, marker)| marker.number > event.number)
}

fn commits_without_member<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    // A consumer that assigns its own partitions has no member to name.
    let mut joined = BTreeSet::new();
    for &Request { event, exchange, .. } in &ledger.requests {
        match &exchange.ask {
            Ask::Join { group } => _ = joined.insert(group),
            Ask::Commit(commit)
                if commit.producer.is_some()
                    && !commit.names_member
                    && exchange.succeeded()
                    && joined.contains(&commit.group) =>
            {
                report.add(Kind::CommitWithoutMember, &commit.group, || Case {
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
    let mut latest: BTreeMap<_, &Offset<'a>> = BTreeMap::new();
    for next in ledger.committed_offsets() {
        let (group, partition) = (&next.commit.group, next.partition);
        let Some(last) = latest.insert((group, partition), next) else { continue };
        if next.offset < last.offset {
            let late = next.sent.is_injected();
            report.add(Kind::OffsetsMovedBackwards, &format!("{group} {partition}"), || Case {
                blame: if late { Blame::Fault } else { Blame::Application },
                summary: format!(
                    "the offset of {group:?} for {partition} went back from {} to {}",
                    last.offset, next.offset,
                ),
                records: records_of(
                    ledger
                        .range(partition, (next.offset, last.offset - 1), next.sent)
                        .filter(|entry| entry.fate() == Fate::Delivered),
                ),
                events: vec![last.sent, next.sent],
                advice: advice::BACKWARDS,
            });
        }
    }
}
