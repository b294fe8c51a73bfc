//! Findings about single batches that came late, or were taken for a retry.

use ktrial_wire::Batch;
use ktrial_wire::sorted::SortedSet;

use super::finding::{Blame, RecordRef};
use super::kind::Kind;
use super::ledger::{AppliedRequest, Ledger, StoredBatch};
use super::report::{Draft, Report, records_of};
use super::retries::content;
use super::{advice, retries};
use crate::core::log::stored_records;
use crate::history::{Event, RequestSummary, Write, WriteOutcome};
use crate::text::preview;

pub(super) fn check<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    for batch in &ledger.batches {
        misplaced(ledger, batch, report);
    }
    let mut confirmed = SortedSet::new();
    for &AppliedRequest { event, exchange, .. } in &ledger.requests {
        let RequestSummary::Produce { writes, .. } = &exchange.request else { continue };
        for write in writes {
            let original = repeat(ledger, event, write, report);
            confirmed.extend(original.filter(|_| exchange.was_heard()));
        }
    }
    retries::check(ledger, &confirmed, report);
}

/// Checks the retries of batches among the first `dropped` events, and says if some could not be.
pub(super) fn check_archived<'a>(
    ledger: &Ledger<'a>,
    dropped: u64,
    report: &mut Report<'a>,
) -> Option<String> {
    let mut unchecked = None;
    for &AppliedRequest { event, exchange, .. } in &ledger.requests {
        let RequestSummary::Produce { writes, .. } = &exchange.request else { continue };
        for write @ Write { partition, outcome, .. } in writes {
            let WriteOutcome::Repeat { offset, .. } = *outcome else { continue };
            match ledger.batches_at(partition, offset..=offset, event).next() {
                Some(first) if first.digests.is_some() => unchecked = Some((partition, offset)),
                Some(first) if first.stored.number <= dropped => {
                    repeat(ledger, event, write, report);
                }
                _ => {}
            }
        }
    }
    unchecked.map(|(partition, offset)| {
        format!(
            "a write was taken for a retry of {partition}@{offset}, whose records are no longer \
             there to compare it with; raise ktrial.max.history.bytes"
        )
    })
}

fn misplaced<'a>(ledger: &Ledger<'a>, batch: &StoredBatch<'a>, report: &mut Report<'a>) {
    if !batch.stray && ledger.end_that_overtook(batch).is_none() {
        return;
    }
    let (partition, offset) = (batch.partition, batch.batch.header().base_offset);
    let is_late = ledger.is_late(batch);
    let (kind, effect, advice) = match batch.stray && batch.marker.is_none() {
        true => (
            Kind::HangingTransaction,
            "is in no transaction that its coordinator knows of, and holds back every \
             read-committed consumer",
            advice::HANGING,
        ),
        false => (
            Kind::MisplacedWrite,
            "became part of a transaction that it was not sent for",
            if is_late { advice::LATE_REQUEST } else { advice::NONE },
        ),
    };
    let producer_id = batch.batch.header().producer_id;
    report.add(kind, &partition.to_string(), || {
        let mut earlier = ledger.transactions.iter().filter(|txn| txn.producer.id == producer_id);
        let meant_for =
            earlier.rfind(|txn| txn.end().is_some_and(|end| end.number < batch.stored.number));
        Draft {
            blame: if is_late { Blame::Protocol } else { Blame::Application },
            summary: format!("the write at {partition}@{offset} {effect}"),
            records: records_of([batch]),
            events: meant_for
                .into_iter()
                .flat_map(|txn| [Some(txn.opened), txn.end()])
                .chain([Some(batch.origin()), batch.marker.map(|(_, marker)| marker)])
                .flatten()
                .collect(),
            advice,
        }
    });
}

/// Checks a write that the broker took for a retry. If it was one, gives the number of the event
/// that stored its records before.
fn repeat<'a>(
    ledger: &Ledger<'a>,
    event: &'a Event,
    write: &Write,
    report: &mut Report<'a>,
) -> Option<u64> {
    let Write { partition, outcome: WriteOutcome::Repeat { offset, sent }, .. } = write else {
        return None;
    };
    let original = ledger.batches_at(partition, *offset..=*offset, event).next()?;
    let numbering = |batch: &Batch| {
        let header = batch.header();
        (header.producer_id, header.producer_epoch, header.base_sequence, header.record_count)
    };
    let records = stored_records(sent);
    let (kind, blame, cause, advice) = if numbering(sent) != numbering(original.batch) {
        (Kind::BrokerFault, Blame::Broker, "were taken for another batch", advice::BROKER)
    } else if records.iter().map(content).ne(original.records().iter().map(content)) {
        let advice = if original.was_heard() { advice::NONE } else { advice::REUSED_SEQUENCE };
        (
            Kind::SwallowedWrite,
            Blame::Application,
            "reused the sequence numbers of earlier ones",
            advice,
        )
    } else {
        return Some(original.stored.number);
    };
    report.add(kind, &partition.to_string(), || Draft {
        blame,
        summary: format!(
            "new records for {partition} {cause}, so the broker acknowledged them at offset \
             {offset} and did not store them"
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
