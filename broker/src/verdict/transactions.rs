//! Findings about how transactions end, and who ends them.

use std::collections::{BTreeMap, BTreeSet};

use ktrial_wire::{ErrorCode, Outcome};

use super::ledger::{Ledger, Request, Transaction};
use super::report::{Case, Report, records_of};
use super::{Blame, Kind, RecordRef, advice};
use crate::core::types::Producer;
use crate::history::{Ask, Event, History, verb};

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
    let first_write = transaction.entries.first().map(|&index| ledger.entries[index].origin());
    report.add(Kind::TornTransaction, &transaction.name(), || Case {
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
    report.add(Kind::BrokerFault, "markers", || Case {
        blame: Blame::Broker,
        summary: format!("a transaction of {} ended both ways", transaction.name()),
        records: contents(ledger, transaction),
        events: transaction.end().into_iter().chain([transaction.opened, marker]).collect(),
        advice: advice::BROKER,
    });
}

/// Looks at each EndTxn that found no transaction open.
fn refused_ends<'a>(history: &'a History, ledger: &Ledger<'a>, report: &mut Report<'a>) {
    let mut known_to_client = BTreeSet::new();
    for &Request { event, exchange, latest: index } in &ledger.requests {
        let Ask::End { id, outcome, .. } = &exchange.ask else { continue };
        let latest = index.map(|index| &ledger.transactions[index]);
        if exchange.succeeded() && exchange.was_heard() {
            known_to_client.extend(index);
        }
        let Some(error) = exchange.error() else { continue };
        // A request that a fault made late says nothing of what its client now believes.
        let overtaken = exchange.fault.is_some() && !exchange.was_heard();
        let ended = latest.and_then(|txn| txn.ended).filter(|(_, end)| end.number < event.number);
        if overtaken || latest.is_some_and(|txn| ended.is_none() || txn.is_torn()) {
            continue;
        }
        let known = index.is_some_and(|index| known_to_client.contains(&index));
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
                let hurried = history.between(opened, end.number).iter().any(|e| e.is_injected());
                (
                    Kind::CommitAfterTimeout,
                    if hurried { Blame::Fault } else { Blame::Application },
                    "tried to commit a transaction that had timed out, so its records are gone",
                    advice::TIMEOUT,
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
        report.add(kind, id, || Case {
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
    let mut newcomers: BTreeMap<&str, (Producer, &Event)> = BTreeMap::new();
    let mut first_seen = BTreeMap::new();
    for &Request { event, exchange, .. } in &ledger.requests {
        let Ask::Init { id: Some(id), claimed, granted: Some(granted) } = &exchange.ask else {
            continue;
        };
        let on_this_connection = first_seen.insert((&**id, exchange.connection), (*granted, event));
        let before = claimed.or(on_this_connection.map(|(producer, _)| producer));
        if let Some((before, &(successor, takeover))) = before.zip(newcomers.get(&**id))
            && before < successor
        {
            let start = on_this_connection.map(|(_, event)| event);
            report.add(Kind::ZombieReturned, id, || Case {
                blame: if claimed.is_some() { Blame::Protocol } else { Blame::Application },
                summary: format!("an instance of {id:?} that had been replaced took the id back"),
                records: Vec::new(),
                events: start.into_iter().chain([takeover, event]).collect(),
                advice: advice::ZOMBIE_RETURNED,
            });
        }
        if claimed.is_none() {
            newcomers.insert(id, (*granted, event));
        }
    }
}

/// Whether the error is the coordinator's judgement, and not a reason to ask again.
fn is_final(error: ErrorCode) -> bool {
    !error.is_retriable() && error != ErrorCode::ConcurrentTransactions
}

fn contents(ledger: &Ledger<'_>, transaction: &Transaction<'_>) -> Vec<RecordRef> {
    records_of(transaction.entries.iter().map(|&index| &ledger.entries[index]))
}
