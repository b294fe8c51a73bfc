//! Finding consumers that fetch the same offset over and over.

use ktrial_wire::sorted::SortedMap;

use super::advice;
use super::finding::Blame;
use super::kind::Kind;
use super::ledger::{Ledger, Log, LogIndex, Visibility};
use super::report::{Draft, Report};
use crate::core::types::Millis;
use crate::history::{Event, Read, RequestSummary};
use crate::text::client_name;

/// A consumer may fetch the same offset again after a seek, but not this often without a pause.
const FETCHES_IN_A_STALL: usize = 10;
/// A consumer that waits this long before it fetches again is backing off to retry a record.
const SHORTEST_BACK_OFF: Millis = 100;
/// A consumer that has come back this often is stalled, whether it backs off or not.
const FETCHES_IN_A_SLOW_STALL: usize = 100;

/// One connection's fetches of one offset, with no other fetch of the partition in between.
struct Streak<'a> {
    read: &'a Read,
    first: &'a Event,
    last: &'a Event,
    fetches: usize,
    /// The first fetch, and those that followed another without a back-off.
    hasty_fetches: usize,
    /// Whether each fetch brought only markers and aborted records.
    is_empty: bool,
}

pub(super) fn check<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    let mut commits = SortedMap::<LogIndex, i64>::new();
    for sent in ledger.committed_offsets() {
        commits.insert(sent.log, sent.offset);
    }
    for (index, log) in ledger.logs.iter().enumerate() {
        for streak in streaks(ledger, log) {
            let is_stalled = match streak.is_empty {
                true => streak.fetches >= FETCHES_IN_A_STALL,
                false => {
                    (streak.hasty_fetches >= FETCHES_IN_A_STALL
                        || streak.fetches >= FETCHES_IN_A_SLOW_STALL)
                        && commits.get(&index).is_none_or(|&offset| offset <= streak.read.position)
                        && !moved_on(log, &streak)
                }
            };
            if is_stalled {
                add(&streak, report);
            }
        }
    }
}

fn streaks<'a>(ledger: &Ledger<'a>, log: &Log<'a>) -> Vec<Streak<'a>> {
    let mut current = SortedMap::<_, Streak<'a>>::new();
    let mut streaks = Vec::new();
    for &(event, read) in &log.fetches {
        let Some(exchange) = event.exchange() else { continue };
        let is_empty = || {
            let mut batches =
                ledger.batches_at(log.partition, read.first..=read.last, event).peekable();
            let committed_only =
                matches!(exchange.request, RequestSummary::Fetch { committed_only: true, .. });
            read.only_markers
                || (committed_only
                    && batches.peek().is_some()
                    && batches.all(|batch| batch.visibility() == Visibility::Aborted))
        };
        match current.get_mut(&exchange.connection) {
            Some(streak) if streak.read.position == read.position => {
                streak.fetches += 1;
                streak.hasty_fetches += usize::from(event.at - streak.last.at < SHORTEST_BACK_OFF);
                streak.is_empty = streak.is_empty && is_empty();
                streak.last = event;
            }
            _ => {
                let new = Streak {
                    read,
                    first: event,
                    last: event,
                    fetches: 1,
                    hasty_fetches: 1,
                    is_empty: is_empty(),
                };
                streaks
                    .extend(current.insert(exchange.connection, new).filter(|old| old.fetches > 1));
            }
        }
    }
    streaks.extend(current.into_values());
    streaks
}

/// Whether the same client went on to a later offset, as one does that gives up on a record.
fn moved_on(log: &Log<'_>, streak: &Streak<'_>) -> bool {
    let client = |event: &Event| event.exchange().map(|exchange| exchange.client.clone());
    let later = &log.fetches
        [log.fetches.partition_point(|(event, _)| event.number <= streak.last.number)..];
    later.iter().any(|(event, read)| {
        read.position > streak.read.position && client(event) == client(streak.last)
    })
}

fn add<'a>(streak: &Streak<'a>, report: &mut Report<'a>) {
    let Read { partition, position, .. } = streak.read;
    let client = client_name(streak.last.exchange().map_or("", |exchange| &exchange.client));
    let (remark, advice) = match streak.is_empty {
        true => ("where there is nothing to deliver", advice::STALLED),
        false => ("and does not get past it", advice::NONE),
    };
    report.add(Kind::StalledConsumer, &partition.to_string(), || Draft {
        blame: Blame::Application,
        summary: format!("{client} keeps fetching {partition} at offset {position}, {remark}"),
        records: Vec::new(),
        events: vec![streak.first, streak.last],
        advice,
    });
}
