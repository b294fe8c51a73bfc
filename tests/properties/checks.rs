//! The properties.

use std::collections::BTreeSet;

use ktrial::state::State;
use ktrial::verdict::Kind;
use ktrial_client::DeliveryError;

use crate::actors::{BILLING, READERS};
use crate::journal::{Belief, Journal};
use crate::world::World;

type Check = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($breach:tt)*) => {
        if !$holds {
            return Err(format!($($breach)*));
        }
    };
}

/// For a world that has come to rest.
pub(crate) fn all(world: &World) -> Check {
    offsets_cover_invoices(world);
    crash_coordinators(world);
    let journal = world.journal.borrow();
    require!(journal.breaches.is_empty(), "{}", journal.breaches.join("\n"));
    let stored = |topic| world.cluster.committed_records(topic).unwrap();
    let (events, orders, invoices) = (stored("events"), stored("orders"), stored("invoices"));
    let (orders, invoices) = (sorted_keys(&orders), sorted_keys(&invoices));

    at_least_once(&journal, &events)?;
    idempotence(&journal, &events)?;
    atomicity(&journal, &orders)?;
    isolation(&journal, "orders", &orders)?;
    isolation(&journal, "invoices", &invoices)?;
    require!(orders == invoices, "exactly-once: orders {orders:?} gave invoices {invoices:?}");
    verdict(world, !orders.is_empty())
}

fn at_least_once(journal: &Journal, events: &[ktrial::Record]) -> Check {
    for (key, fate) in journal.events.values().flatten() {
        let stored = events.iter().find(|event| event.key_text() == *key);
        let place = stored.map(|event| (event.partition, event.offset));
        match fate {
            Ok(receipt) => {
                let promised = (receipt.partition.partition(), receipt.offset);
                require!(
                    place == Some(promised),
                    "at-least-once: {key} is at {place:?}, not {promised:?}"
                );
                require!(journal.events_read.contains(key), "at-least-once: {key} was never read");
            }
            Err(DeliveryError::NotWritten(_)) => {
                require!(place.is_none(), "{key} was reported unwritten, and is at {place:?}");
            }
            Err(DeliveryError::OutcomeUnknown(_)) => {}
        }
    }
    Ok(())
}

fn idempotence(journal: &Journal, events: &[ktrial::Record]) -> Check {
    let keys = sorted_keys(events);
    require!(keys.is_sorted_by(|one, next| one < next), "idempotence: a repeat in {keys:?}");
    for sent in journal.events.values() {
        let receipts = sent.iter().filter_map(|(_, fate)| fate.as_ref().ok());
        let mut places: Vec<_> = receipts.map(|at| (at.partition.partition(), at.offset)).collect();
        places.sort_by_key(|(partition, _)| *partition);
        require!(places.is_sorted(), "idempotence: out of order: {sent:?}");
    }
    Ok(())
}

fn atomicity(journal: &Journal, orders: &[String]) -> Check {
    for sale in journal.sales.values() {
        let stored = orders.iter().filter(|order| sale.orders.contains(order)).count();
        let allowed = match sale.belief {
            Belief::Committed => [sale.orders.len(); 2],
            Belief::NotCommitted => [0; 2],
            Belief::Unknown => [0, sale.orders.len()],
        };
        require!(
            allowed.contains(&stored),
            "atomicity: {stored} records of {sale:?} are committed"
        );
    }
    Ok(())
}

fn isolation(journal: &Journal, topic: &str, committed: &[String]) -> Check {
    let mut read = journal.audited.get(topic).cloned().unwrap_or_default();
    read.sort();
    require!(read == committed, "isolation: {topic} has {committed:?}, and {read:?} were read");
    Ok(())
}

/// The verdict must agree, and find nothing that correct clients cannot cause.
fn verdict(world: &World, had_input: bool) -> Check {
    const UNAVOIDABLE: [Kind; 2] = [Kind::CommitAfterTimeout, Kind::OffsetsMovedBackwards];
    let verdict = world.cluster.verdict();
    // One stale request can open an empty transaction, and another end it, after the client has gone.
    let expected = verdict.findings.iter().all(|finding| {
        UNAVOIDABLE.contains(&finding.kind)
            || finding.kind == Kind::TornTransaction && finding.records.is_empty()
    });
    require!(verdict.held() == had_input && expected, "{verdict}");
    Ok(())
}

/// Atomicity at any moment: once the markers are written, an invoice's order is not read again.
pub(crate) fn offsets_cover_invoices(world: &World) {
    let Ok(offsets) = world.cluster.group_offsets(BILLING) else { return };
    if world.cluster.state().transactions.iter().any(|txn| txn.state.starts_with("Prepare")) {
        return;
    }
    for invoice in world.cluster.committed_records("invoices").unwrap() {
        let source = invoice.value_text();
        let (partition, offset) = source.split_once('@').unwrap();
        let committed = offsets.get(&("orders".to_owned(), partition.parse().unwrap()));
        if committed <= Some(&offset.parse().unwrap()) {
            let breach = format!("atomicity: {source} is billed, and its offset is {committed:?}");
            world.journal.borrow_mut().breaches.push(breach);
        }
    }
}

/// Recovery: each coordinator's replay of its log must give what it had.
pub(crate) fn crash_coordinators(world: &World) {
    let cluster = &world.cluster;
    let before = cluster.state();
    // Either may be refused, while its broker is stopped.
    for transaction in &before.transactions {
        _ = cluster.crash_transaction_coordinator(&transaction.transactional_id);
    }
    for group in [BILLING, READERS] {
        _ = cluster.crash_group_coordinator(group);
    }
    // A successor finishes prepared transactions, so it rightly differs.
    if before.transactions.iter().any(|txn| txn.state.starts_with("Prepare")) {
        return;
    }
    let after = cluster.state();
    if durable(&before, &before) != durable(&after, &before) {
        let breach = format!("recovery: before the crash\n{before}\nand after it\n{after}");
        world.journal.borrow_mut().breaches.push(breach);
    }
}

/// Membership is logged only once a rebalance ends, so it counts for the groups that were stable.
fn durable(state: &State, before: &State) -> BTreeSet<String> {
    let mut facts: BTreeSet<_> = state.transactions.iter().map(|txn| format!("{txn:?}")).collect();
    for group in &state.groups {
        let offsets =
            group.offsets.iter().filter(|at| at.committed.is_some() || !at.pending.is_empty());
        facts.extend(offsets.map(|position| format!("{} {position:?}", group.id)));
        if before.groups.iter().any(|old| old.id == group.id && old.state == "Stable") {
            facts.extend(group.members.iter().map(|member| {
                format!("{} {} {} {:?}", group.id, group.generation, member.id, member.partitions)
            }));
        }
    }
    facts
}

fn sorted_keys(records: &[ktrial::Record]) -> Vec<String> {
    let mut keys: Vec<_> = records.iter().map(|record| record.key_text().into_owned()).collect();
    keys.sort();
    keys
}
