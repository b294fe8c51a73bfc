//! Findings about how transactions end, and who ends them.

use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{ErrorCode, Outcome};

use super::advice;
use super::finding::{Blame, RecordRef};
use super::kind::Kind;
use super::ledger::{AppliedRequest, Ledger, Transaction, is_final};
use super::report::{Draft, Report, records_of};
use crate::core::types::Producer;
use crate::fault::Operation;
use crate::history::{Event, EventKind, History, RequestSummary, verb};

pub(super) fn check<'a>(history: &'a History, ledger: &Ledger<'a>, report: &mut Report<'a>) {
    for transaction in &ledger.transactions {
        torn(ledger, transaction, report);
        contradicted(ledger, transaction, report);
    }
    refused_ends(history, ledger, report);
    returning_zombies(ledger, report);
}

fn torn<'a>(ledger: &Ledger<'a>, transaction: &Transaction<'a>, report: &mut Report<'a>) {
    let Some((outcome, late)) = transaction.ended.filter(|_| transaction.is_torn()) else { return };
    let previous = transaction.previous.map(|index| &ledger.transactions[index]);
    let first_write = transaction.batches.first().map(|&index| ledger.batches[index].origin());
    report.add(Kind::TornTransaction, &transaction.name(), || Draft {
        blame: Blame::Protocol,
        summary: format!(
            "a late {} from {} ended the transaction after the one that it was sent for",
            verb(outcome),
            transaction.name(),
        ),
        records: contents(ledger, transaction),
        events: [previous.map(|txn| txn.opened), previous.and_then(Transaction::end), first_write]
            .into_iter()
            .flatten()
            .chain([transaction.opened, late])
            .collect(),
        advice: advice::LATE_REQUEST,
    });
}

fn contradicted<'a>(ledger: &Ledger<'a>, transaction: &Transaction<'a>, report: &mut Report<'a>) {
    let Some(marker) = transaction.contradiction else { return };
    report.add(Kind::BrokerFault, "markers", || Draft {
        blame: Blame::Broker,
        summary: format!("a transaction of {} ended both ways", transaction.name()),
        records: contents(ledger, transaction),
        events: transaction.end().into_iter().chain([transaction.opened, marker]).collect(),
        advice: advice::BROKER,
    });
}

/// Looks at each EndTxn that found no transaction open.
fn refused_ends<'a>(history: &'a History, ledger: &Ledger<'a>, report: &mut Report<'a>) {
    for &AppliedRequest { event, exchange, latest: index } in &ledger.requests {
        let RequestSummary::EndTxn { id, outcome, .. } = &exchange.request else { continue };
        let latest = index.map(|index| &ledger.transactions[index]);
        let Some(error) = exchange.error() else { continue };
        // A request that a fault made late says nothing of what its client now believes.
        let overtaken = exchange.fault.is_some() && !exchange.was_heard();
        let ended = latest.and_then(|txn| txn.ended).filter(|(_, end)| end.number < event.number);
        if overtaken || latest.is_some_and(|txn| ended.is_none() || txn.is_torn()) {
            continue;
        }
        let known =
            latest.and_then(|txn| txn.confirmed).is_some_and(|heard| heard.number < event.number);
        let by_client = |end: &Event| end.exchange().is_some();
        let (kind, blame, summary, advice) = match (outcome, ended) {
            (Outcome::Abort, Some((Outcome::Commit, _))) if !known => (
                Kind::AbortAfterCommit,
                Blame::Application,
                "tried to abort a transaction that it had committed without hearing so",
                advice::UNKNOWN_OUTCOME,
            ),
            (Outcome::Commit, Some((Outcome::Abort, end)))
                if !by_client(end) && is_final(error) =>
            {
                let opened = latest.map_or(0, |txn| txn.opened.number);
                let lifetime = history.between(opened, end.number);
                let was_disturbed = lifetime.iter().any(|event| event.is_injected());
                let was_forced = lifetime.iter().any(|event| {
                    matches!(&event.kind, EventKind::Operation(Operation::ExpireTransaction { transactional_id }) if **transactional_id == **id)
                });
                (
                    Kind::CommitAfterTimeout,
                    if was_disturbed { Blame::Fault } else { Blame::Application },
                    "tried to commit a transaction that had timed out, so its records are gone",
                    if was_forced { advice::NONE } else { advice::TIMEOUT },
                )
            }
            (Outcome::Commit, _)
                if error == ErrorCode::InvalidTxnState
                    && (known || (latest.is_none() && ledger.complete)) =>
            {
                let summary = "tried to commit a transaction with nothing in it";
                (Kind::EmptyCommit, Blame::Application, summary, advice::EMPTY_COMMIT)
            }
            _ => continue,
        };
        let concerned = latest.filter(|_| kind != Kind::EmptyCommit);
        report.add(kind, id, || Draft {
            blame,
            summary: format!("{id:?} {summary}"),
            records: concerned.map(|txn| contents(ledger, txn)).unwrap_or_default(),
            events: concerned
                .into_iter()
                .flat_map(|txn| [Some(txn.opened), txn.end()])
                .flatten()
                .chain([event])
                .collect(),
            advice,
        });
    }
}

fn returning_zombies<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    // Ids and epochs only rise, so a producer below the latest newcomer's has been replaced.
    let mut newcomers: SortedMap<&str, (Producer, &Event)> = SortedMap::new();
    let mut first_seen = SortedMap::new();
    for &AppliedRequest { event, exchange, .. } in &ledger.requests {
        let RequestSummary::InitProducerId { id: Some(id), claimed, granted: Some(granted) } =
            &exchange.request
        else {
            continue;
        };
        // An instance retries a request whose answer it has not heard, and is no zombie for that.
        let on_this_connection = match exchange.was_heard() {
            true => first_seen.insert((&**id, exchange.connection), (*granted, event)),
            false => None,
        };
        let before = claimed.or(on_this_connection.map(|(producer, _)| producer));
        if let Some((before, &(successor, takeover))) = before.zip(newcomers.get(&**id))
            && before < successor
        {
            let start = on_this_connection.map(|(_, event)| event);
            // A coordinator that still knew the id would have fenced a client that named its epoch.
            let (blame, advice) = match claimed {
                Some(_) => (Blame::Protocol, advice::ID_EXPIRED),
                None => (Blame::Application, advice::INITIALISED_AGAIN),
            };
            report.add(Kind::ZombieReturned, id, || Draft {
                blame,
                summary: format!("an instance of {id:?} that had been replaced took the id back"),
                records: Vec::new(),
                events: start.into_iter().chain([takeover, event]).collect(),
                advice,
            });
        }
        if claimed.is_none() {
            newcomers.insert(id, (*granted, event));
        }
    }
}

fn contents(ledger: &Ledger<'_>, transaction: &Transaction<'_>) -> Vec<RecordRef> {
    records_of(transaction.batches.iter().map(|&index| &ledger.batches[index]))
}
