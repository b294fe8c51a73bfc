//! Findings about single batches: late, repeated or sent again.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use ktrial_wire::{Batch, Record};

use super::ledger::{Entry, Fate, Ledger, Request};
use super::report::{Case, Report, records_of};
use super::{Blame, Kind, RecordRef, advice};
use crate::core::log::stored_records;
use crate::history::{Ask, Event, Write, Written};
use crate::text::preview;

pub(super) fn check<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    for entry in &ledger.entries {
        late(ledger, entry, report);
    }
    let mut confirmed = BTreeSet::new();
    for &Request { event, exchange, .. } in &ledger.requests {
        let Ask::Produce { writes, .. } = &exchange.ask else { continue };
        for write in writes {
            let original = repeat(ledger, event, write, report);
            confirmed.extend(original.filter(|_| exchange.was_heard()));
        }
    }
    resent(ledger, &confirmed, report);
}

fn late<'a>(ledger: &Ledger<'a>, entry: &Entry<'a>, report: &mut Report<'a>) {
    let overtaken_by = ledger.overtaken_by(entry);
    if !entry.stray && overtaken_by.is_none() {
        return;
    }
    let (partition, offset) = (entry.partition, entry.batch.header().base_offset);
    let (kind, effect, advice) = match entry.stray && entry.marker.is_none() {
        true => (
            Kind::HangingTransaction,
            "is in no transaction that its coordinator knows of, and holds back every \
             read-committed consumer",
            advice::HANGING,
        ),
        false => (
            Kind::MisplacedWrite,
            "became part of a transaction that it was not sent for",
            advice::LATE_REQUEST,
        ),
    };
    let delayed = entry.origin().is_injected();
    let producer_id = entry.batch.header().producer_id;
    report.add(kind, &partition.to_string(), || {
        let mut earlier = ledger.transactions.iter().filter(|txn| txn.producer.id == producer_id);
        let meant_for =
            earlier.rfind(|txn| txn.end().is_some_and(|end| end.number < entry.stored.number));
        Case {
            blame: if delayed { Blame::Protocol } else { Blame::Application },
            summary: format!("the write at {partition}@{offset} {effect}"),
            records: records_of([entry]),
            events: meant_for
                .into_iter()
                .flat_map(|txn| [Some(txn.opened), txn.end()])
                .chain([Some(entry.origin()), entry.marker.map(|(_, marker)| marker)])
                .flatten()
                .collect(),
            advice,
        }
    });
}

/// Checks a write that was acknowledged and not stored. Gives the number of the event that stored
/// its records before.
fn repeat<'a>(
    ledger: &Ledger<'a>,
    event: &'a Event,
    write: &Write,
    report: &mut Report<'a>,
) -> Option<u64> {
    let Write { partition, result: Written::Repeat { offset, sent }, .. } = write else {
        return None;
    };
    let original = ledger.range(partition, (*offset, *offset), event).next()?;
    let numbering = |batch: &Batch| {
        let header = batch.header();
        (header.producer_id, header.producer_epoch, header.base_sequence, header.record_count)
    };
    let records = stored_records(sent);
    let (kind, blame, cause, advice) = if numbering(sent) != numbering(original.batch) {
        (Kind::BrokerFault, Blame::Broker, "were taken for another batch", advice::BROKER)
    } else if records.iter().map(content).ne(original.records().iter().map(content)) {
        let cause = "came under the sequence numbers of others";
        (Kind::SwallowedWrite, Blame::Application, cause, advice::REUSED_SEQUENCE)
    } else {
        return Some(original.stored.number);
    };
    report.add(kind, &partition.to_string(), || Case {
        blame,
        summary: format!(
            "new records for {partition} {cause}, so they were acknowledged at offset {offset} \
             and never stored"
        ),
        records: (*offset..)
            .zip(&records)
            .map(|(offset, record)| RecordRef {
                topic: partition.topic.to_string(),
                partition: partition.index,
                offset,
                label: preview(record.key.as_deref().unwrap_or_default()),
            })
            .collect(),
        events: vec![original.origin(), event],
        advice,
    });
    None
}

/// Looks for records that were stored unheard, and then stored again.
fn resent<'a>(ledger: &Ledger<'a>, confirmed: &BTreeSet<u64>, report: &mut Report<'a>) {
    let mut unheard: BTreeMap<&str, BTreeMap<Content, &Entry<'a>>> = BTreeMap::new();
    for entry in ledger.entries.iter().filter(|entry| entry.fate() == Fate::Delivered) {
        let topic = &*entry.partition.topic;
        if let Some(pending) = unheard.get_mut(topic).filter(|pending| !pending.is_empty()) {
            let records = entry.records();
            let firsts = records.iter().filter_map(|record| pending.remove(&content(record)));
            if let Some(first) = firsts.last() {
                report.add(Kind::ResentRecords, topic, || Case {
                    blame: Blame::Application,
                    summary: format!(
                        "records of {topic} were stored without the producer hearing so, and \
                         then stored again as new ones"
                    ),
                    records: records_of([first, entry]),
                    events: vec![first.origin(), entry.origin()],
                    advice: advice::RESENT,
                });
            }
        }
        let heard = entry.sent.and_then(Event::exchange).is_none_or(|sent| sent.was_heard());
        if !heard && !confirmed.contains(&entry.stored.number) {
            let records = entry.records();
            let contents = records.iter().map(|record| (content(record), entry));
            unheard.entry(topic).or_default().extend(contents);
        }
    }
}

/// A record's key, value and headers. Its timestamp may be new each time that it is sent.
type Content = (Option<Bytes>, Option<Bytes>, Vec<(Bytes, Option<Bytes>)>);

fn content(record: &Record) -> Content {
    let headers = record.headers.iter().map(|header| (header.key.clone(), header.value.clone()));
    (record.key.clone(), record.value.clone(), headers.collect())
}
