//! Findings about what a producer's settings and retries do to its records.

use bytes::Bytes;
use ktrial_wire::Record;
use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::advice;
use super::finding::Blame;
use super::kind::Kind;
use super::ledger::{AppliedRequest, FailedWrite, Ledger, StoredBatch, Visibility};
use super::report::{Draft, Report, records_of};
use super::resend::Resend;
use crate::core::log::stored_records;
use crate::core::types::{ConnectionId, Producer, TopicPartition};
use crate::history::{Event, RequestSummary};
use crate::text::client_name;

const ALL_REPLICAS: i16 = -1;

/// `confirmed` has the numbers of the events that stored a batch whose retry was acknowledged.
pub(super) fn check<'a>(ledger: &Ledger<'a>, confirmed: &SortedSet<u64>, report: &mut Report<'a>) {
    weak_acks(ledger, report);
    overtaken_first_batches(ledger, report);
    resent(ledger, confirmed, report);
    reordered(ledger, report);
}

fn weak_acks<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    for &AppliedRequest { event, exchange, .. } in &ledger.requests {
        if let RequestSummary::Produce { acks, .. } = exchange.request
            && acks != ALL_REPLICAS
            && exchange.succeeded()
        {
            report.add(Kind::WeakAcks, &exchange.client, || Draft {
                blame: Blame::Application,
                summary: format!("{} writes with acks={acks}", client_name(&exchange.client)),
                records: Vec::new(),
                events: vec![event],
                advice: advice::WEAK_ACKS,
            });
        }
    }
}

fn overtaken_first_batches<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    for failed in &ledger.failed_writes {
        let Some(later) = failed.overtaken_by else { continue };
        let partition = failed.partition;
        report.add(Kind::FirstBatchOvertaken, &partition.to_string(), || Draft {
            blame: Blame::Protocol,
            summary: format!(
                "{partition} stored a producer's later batch while its first was waiting to be \
                 retried, and so can no longer accept the first"
            ),
            records: Vec::new(),
            events: vec![failed.sent, later],
            advice: advice::FIRST_BATCH_OVERTAKEN,
        });
    }
}

/// Looks for records that were stored without the producer hearing so, and then stored again.
fn resent<'a>(ledger: &Ledger<'a>, confirmed: &SortedSet<u64>, report: &mut Report<'a>) {
    let mut unheard: SortedMap<&str, SortedMap<Content, (&StoredBatch<'a>, i64)>> =
        SortedMap::new();
    for batch in committed(ledger) {
        let topic = &*batch.partition.topic;
        if let Some(pending) = unheard.get_mut(topic).filter(|pending| !pending.is_empty()) {
            let repeats = batch.records().into_iter().filter_map(|record| {
                let (first, timestamp) = pending.remove(&content(&record))?;
                Some((first, Resend::of(ledger, first, batch, timestamp == record.timestamp)?))
            });
            if let Some((first, resend)) = repeats.last() {
                let (blame, advice) = resend.cause();
                report.add(Kind::ResentRecords, topic, || Draft {
                    blame,
                    summary: format!(
                        "records of {topic} were stored without the producer hearing so, and \
                         then stored again as new ones"
                    ),
                    records: records_of([first, batch]),
                    events: vec![first.origin(), batch.origin()],
                    advice,
                });
            }
        }
        if !batch.was_heard() && !confirmed.contains(&batch.stored.number) {
            let records = batch.records().into_iter();
            let contents = records.map(|record| (content(&record), (batch, record.timestamp)));
            unheard.entry(topic).or_default().extend(contents);
        }
    }
}

/// Looks for a failed write whose retry was stored behind a batch that was first sent after it.
fn reordered<'a>(ledger: &Ledger<'a>, report: &mut Report<'a>) {
    // The first failed attempt at each record that has not been stored since.
    let mut attempts: SortedMap<&TopicPartition, SortedMap<(Content, i64), &FailedWrite<'a>>> =
        SortedMap::new();
    // Of the stored batches of each connection, the one whose first attempt came last.
    let mut newest: SortedMap<(&TopicPartition, ConnectionId), (&Event, &StoredBatch<'a>)> =
        SortedMap::new();
    let mut failed_writes = ledger.failed_writes.iter().peekable();
    for batch in committed(ledger) {
        while let Some(failed) =
            failed_writes.next_if(|failed| failed.sent.number < batch.stored.number)
        {
            let waiting = attempts.entry(failed.partition).or_default();
            for record in stored_records(failed.batch) {
                waiting.entry((content(&record), record.timestamp)).or_insert(failed);
            }
        }
        let (Some(sent), Some(waiting)) = (batch.sent, attempts.get_mut(batch.partition)) else {
            continue;
        };
        let records = if waiting.is_empty() { Vec::new() } else { batch.records() };
        let earlier = records
            .iter()
            .filter_map(|record| waiting.remove(&(content(record), record.timestamp)));
        let failed = earlier.min_by_key(|failed| failed.sent.number);
        let attempt = failed.map_or(sent, |failed| failed.sent);
        let producer = Producer::of(batch.batch.header());
        // Within an epoch the sequence numbers give the order, in whatever order the attempts came.
        let kept_sequence = producer.is_some()
            && failed.is_some_and(|failed| Producer::of(failed.batch.header()) == producer);
        let connections =
            [attempt, sent].map(|event| event.exchange().map(|exchange| exchange.connection));
        let overtaker = connections
            .into_iter()
            .flatten()
            .filter_map(|connection| newest.get(&(batch.partition, connection)))
            .find(|(other, _)| attempt.arrived_before(other));
        if let Some(&(_, later)) = overtaker
            && attempt.number != sent.number
            && !kept_sequence
            && !ledger.resumed_between(attempt, sent)
        {
            report.add(Kind::ReorderedRecords, &batch.partition.to_string(), || Draft {
                blame: Blame::Application,
                summary: format!(
                    "a retry put records of {} behind others that were sent after them",
                    batch.partition
                ),
                records: records_of([later, batch]),
                events: vec![attempt, later.origin(), sent],
                advice: if producer.is_some() { advice::NONE } else { advice::REORDERED },
            });
        }
        if let [_, Some(connection)] = connections {
            let known = newest.entry((batch.partition, connection)).or_insert((attempt, batch));
            if known.0.arrived_before(attempt) {
                *known = (attempt, batch);
            }
        }
    }
}

fn committed<'l, 'a>(ledger: &'l Ledger<'a>) -> impl Iterator<Item = &'l StoredBatch<'a>> {
    ledger.batches.iter().filter(|batch| batch.visibility() == Visibility::Committed)
}

/// A record's key, value and headers. Its timestamp may be new each time that it is made.
pub(super) type Content = (Option<Bytes>, Option<Bytes>, Vec<(Bytes, Option<Bytes>)>);

pub(super) fn content(record: &Record) -> Content {
    let headers = record.headers.iter().map(|header| (header.key.clone(), header.value.clone()));
    (record.key.clone(), record.value.clone(), headers.collect())
}
