//! Putting an event into words.

use ktrial_wire::{Batch, Marker, Outcome, error_by_name, error_name};

use super::event::{Commit, EventKind, Exchange, Removal, RequestSummary, Write, WriteOutcome};
use crate::core::log::{InternalTopic, Truncation};
use crate::core::types::{Producer, TopicPartition};
use crate::fault::Action;
use crate::text::{counted, listed};

pub(super) fn narrate(kind: &EventKind) -> String {
    match kind {
        EventKind::Exchange(exchange) => request(exchange) + &ending(exchange) + &wait(exchange),
        EventKind::Stored(partition, batch) => stored(partition, batch),
        EventKind::RecordsRemoved(removal) => removed(removal),
        EventKind::Truncated(truncation) => truncated(truncation),
        EventKind::SecurityMismatch(mismatch, _) => format!("a client {mismatch}"),
        EventKind::TopicDeleted(name) => format!("topic {name} was deleted"),
        EventKind::Operation(operation) => operation.to_string(),
        EventKind::Restart(text) => text.clone(),
    }
}

pub(crate) fn verb(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Commit => "commit",
        Outcome::Abort => "abort",
    }
}

fn request(Exchange { api, nth, request, .. }: &Exchange) -> String {
    let detail = match request {
        RequestSummary::Fetch { reads, .. } => {
            let ranges = reads.iter().map(|read| offsets(&read.partition, read.first, read.last));
            // The number of a fetch depends on how many came back empty, so it tells nothing.
            return format!("Fetch {}", listed(ranges)).trim_end().to_owned();
        }
        RequestSummary::InitProducerId { id, granted, .. } => {
            let granted = granted.map(|granted| format!("as {}", producer(granted)));
            let parts = id.iter().map(|id| format!("{id:?}")).chain(granted);
            parts.collect::<Vec<_>>().join(" ")
        }
        RequestSummary::AddToTransaction { partitions, .. } => {
            let named = partitions.iter().filter(|id| InternalTopic::named(&id.topic).is_none());
            listed(named.map(TopicPartition::to_string))
        }
        RequestSummary::Produce { writes, .. } => listed(writes.iter().map(write)),
        RequestSummary::CommitOffsets(sent) => commit(sent),
        RequestSummary::EndTxn { outcome, .. } => verb(*outcome).to_owned(),
        RequestSummary::Join { group, .. } => format!("{group:?}"),
        RequestSummary::OffsetFetch(found) => {
            listed(found.iter().map(|found| match found.offset {
                ..0 => format!("{} has none", found.partition),
                offset => format!("{} is at {offset}", found.partition),
            }))
        }
        RequestSummary::DeleteOffsets { groups } => {
            listed(groups.iter().map(|group| format!("{group:?}")))
        }
        RequestSummary::ListEndOffsets(ends) => {
            listed(ends.iter().map(|(partition, end)| format!("{partition} ends at {end}")))
        }
        RequestSummary::WriteMarkers { .. } | RequestSummary::Other => String::new(),
    };
    format!("{api} #{nth} {detail}").trim_end().to_owned()
}

fn ending(exchange: &Exchange) -> String {
    let error = exchange.error().map(|error| format!(": {}", error_name(error)));
    let remark = match (exchange.fault.as_ref().map(|rule| &rule.action), exchange.answer) {
        (Some(Action::Error(name)), None) => refusal(exchange, name),
        (Some(Action::ErrorAfterApply(name)), _) => format!("applied, but answered {name}"),
        (Some(Action::DropRequest), _) => "the request was lost".to_owned(),
        (Some(Action::DropResponse), _) => "applied, but the response was lost".to_owned(),
        (Some(Action::Delay { ms }), None) => format!("delayed by {ms} ms"),
        (Some(Action::Hold), None) => "held".to_owned(),
        (Some(Action::Delay { .. } | Action::Hold), Some(_)) => "applied late".to_owned(),
        (Some(Action::Throttle { ms }), _) => format!("throttled for {ms} ms"),
        (Some(Action::HoldResponse | Action::DelayResponse { .. }), _) if exchange.was_heard() => {
            "applied, and answered late".to_owned()
        }
        (Some(Action::HoldResponse | Action::DelayResponse { .. }), _) => {
            "applied, but the response was held back".to_owned()
        }
        (Some(Action::HoldMarkers { .. }), _) => "its markers were held".to_owned(),
        (None, Some(answer)) if !answer.heard && exchange.wait.is_none() => {
            "the client had gone".to_owned()
        }
        (Some(Action::Error(_)) | None, _) => return error.unwrap_or_default(),
    };
    format!("{} ({remark})", error.unwrap_or_default())
}

fn wait(exchange: &Exchange) -> String {
    match exchange.wait.as_ref().map(|wait| wait.outcome) {
        None => String::new(),
        Some(None) => " (waiting for replicas)".to_owned(),
        Some(Some(Ok(()))) => " (waited for replicas)".to_owned(),
        Some(Some(Err(error))) => {
            format!(" (waited for replicas, and was answered {})", error_name(error))
        }
    }
}

/// What the rule spares is applied, and has an event of its own.
fn refusal(exchange: &Exchange, name: &str) -> String {
    let is_partial = error_by_name(name).is_some_and(|error| !exchange.api.fails_whole_with(error));
    let scope = exchange.fault.as_ref().filter(|_| is_partial).map(|rule| &rule.scope);
    let part = match scope.map(|scope| (&scope.topic, scope.partition)) {
        Some((Some(topic), Some(index))) => format!("{topic}-{index}"),
        Some((Some(topic), None)) => topic.clone(),
        Some((None, Some(index))) => format!("partition {index}"),
        Some((None, None)) | None => return format!("answered {name}, and not applied"),
    };
    format!("answered {name} for {part}, and not applied there")
}

fn write(Write { partition, last_offset_delta, outcome }: &Write) -> String {
    let from = |first: i64| offsets(partition, first, first + i64::from(*last_offset_delta));
    match outcome {
        WriteOutcome::NotStored { .. } => partition.to_string(),
        WriteOutcome::Stored { offset, .. } => from(*offset),
        WriteOutcome::Repeat { offset, .. } => format!("{} again", from(*offset)),
    }
}

fn commit(Commit { group, offsets, .. }: &Commit) -> String {
    let offsets = offsets.iter().map(|sent| format!("{} to {}", sent.partition, sent.offset));
    format!("{group:?} {}", listed(offsets))
}

fn stored(partition: &TopicPartition, batch: &Batch) -> String {
    let header = batch.header();
    let place = offsets(partition, header.base_offset, header.last_offset());
    match Marker::from_batch(batch) {
        Some(marker) => format!("{} marker at {place}", verb(marker.outcome)),
        None => {
            let records = counted(header.record_count.try_into().unwrap_or(0), "record");
            let transactional = header.is_in_transaction();
            format!("{records} at {place}{}", if transactional { ", in a transaction" } else { "" })
        }
    }
}

fn removed(Removal { partition, start_offset, compacted }: &Removal) -> String {
    match compacted.last() {
        Some(gap) => {
            format!("{partition} starts at {start_offset}, and is compacted below {}", gap.end)
        }
        None => format!("the records of {partition} below {start_offset} were deleted"),
    }
}

fn truncated(truncation: &Truncation) -> String {
    let Truncation { partition, leader, offset, old_end_offset, .. } = truncation;
    let how = if truncation.is_unclean() { " in an unclean election" } else { "" };
    let lost = offsets(partition, *offset, old_end_offset - 1);
    format!("broker {leader} took over{how}, and {lost} was lost")
}

fn producer(Producer { id, epoch }: Producer) -> String {
    format!("producer {id}, epoch {epoch}")
}

fn offsets(partition: &TopicPartition, first: i64, last: i64) -> String {
    if first == last {
        format!("{partition}@{first}")
    } else {
        format!("{partition}@{first}..={last}")
    }
}
