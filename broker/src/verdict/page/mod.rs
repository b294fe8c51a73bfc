//! The history as one self-contained web page.

use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{Marker, Outcome};
use serde_json::{Value, json};

use super::Verdict;
use super::ledger::{self, Ledger, StoredBatch, Visibility};
use crate::core::log::InternalTopic;
use crate::core::types::TopicPartition;
use crate::engine::catch_panic;
use crate::history::{EventKind, History, verb};
use crate::text::{preview, printable};

impl History {
    /// One web page with a timeline of the clients, transactions, faults, findings and logs. It
    /// needs no network. `caption` is shown above the verdict, as plain text.
    pub fn to_html(&self, verdict: &Verdict, caption: &str) -> String {
        let lanes = catch_panic(|| {
            let ledger = ledger::build(self);
            (transactions(&ledger), self.logs(&ledger))
        });
        // A history that cannot be read must not be shown under a verdict that held.
        let failed = lanes.as_ref().err().map(Verdict::of_broker_fault);
        let verdict = failed.as_ref().unwrap_or(verdict);
        let (transactions, logs) = lanes.unwrap_or((json!([]), json!([])));
        let steps = self.steps().map(|step| {
            let client = step.client.as_deref().map(printable);
            json!([step.at_ms, client, step.injected, step.text])
        });
        let data = json!({
            "caption": caption,
            "outcome": verdict.outcome,
            "report": verdict.to_string(),
            "findings": verdict.findings,
            "first": self.dropped() + 1,
            "steps": Value::from_iter(steps),
            "transactions": transactions,
            "logs": logs,
        });
        // With no `<` in it, nothing in the data can end its element.
        let data = data.to_string().replace('<', "\\u003c");
        format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            script = include_str!("page.js"),
            data = data,
        )
    }

    /// Each partition's batches and markers, as `[step, first offset, last offset, kind, label]`.
    fn logs(&self, ledger: &Ledger<'_>) -> Value {
        let by_event: SortedMap<_, _> =
            ledger.batches.iter().map(|batch| (batch.stored.number, batch)).collect();
        let mut logs: SortedMap<&TopicPartition, (Vec<Value>, Option<i64>, i64)> = SortedMap::new();
        for event in &self.events {
            match &event.kind {
                EventKind::TopicDeleted(name) => {
                    logs.retain(|partition, _| partition.topic != *name)
                }
                EventKind::Stored(partition, batch)
                    if InternalTopic::named(&partition.topic).is_none() =>
                {
                    let (cells, first_open, end) = logs.entry(partition).or_default();
                    let (first, last) = (batch.header().base_offset, batch.header().last_offset());
                    let stored = by_event.get(&event.number);
                    let kind = match (Marker::from_batch(batch), stored) {
                        (Some(marker), _) => verb(marker.outcome),
                        (None, stored) => stored.map_or("plain", |stored| kind(stored)),
                    };
                    let key = stored.and_then(|stored| stored.records().into_iter().next()?.key);
                    cells.push(json!([
                        event.number,
                        first,
                        last,
                        kind,
                        key.as_deref().map(preview)
                    ]));
                    (*first_open, *end) =
                        (first_open.or((kind == "open").then_some(first)), last + 1);
                }
                _ => {}
            }
        }
        Value::from_iter(logs.into_iter().map(|(id, (cells, first_open, end))| {
            json!({"name": id.to_string(), "cells": cells, "stable": first_open.unwrap_or(end), "end": end})
        }))
    }
}

fn kind(stored: &StoredBatch<'_>) -> &'static str {
    match stored.visibility() {
        Visibility::Committed if stored.is_transactional() => "committed",
        Visibility::Committed => "plain",
        Visibility::Aborted => "aborted",
        Visibility::Open => "open",
    }
}

/// Each as `[first step, last step or null, outcome, name]`.
fn transactions(ledger: &Ledger<'_>) -> Value {
    Value::from_iter(ledger.transactions.iter().map(|transaction| {
        let outcome = match transaction.outcome() {
            Some(Outcome::Commit) => "committed",
            Some(Outcome::Abort) => "aborted",
            None => "open",
        };
        let last = transaction.end().map(|end| end.number);
        json!([transaction.opened.number, last, outcome, printable(&transaction.name())])
    }))
}
