//! The history as one self-contained web page.

use std::time::SystemTime;

use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{Marker, Outcome};
use serde_json::{Value, json};

use super::Verdict;
use super::ledger::{self, ByTopic, Ledger, StoredBatch, Transaction, Visibility, log_of};
use crate::core::log::InternalTopic;
use crate::engine::{Clock, catch_panic};
use crate::history::{EventKind, History, verb};
use crate::text::{listed, preview, printable};

/// What ktrial's own search knows of a run, and the cluster does not. It is not a stable API.
#[derive(Debug)]
pub struct WorkerRun<'a> {
    /// The conclusion of the whole search, which may differ from that of this run.
    pub outcome: super::Outcome,
    /// The command that runs it again.
    pub replay: Option<&'a str>,
    /// The latest lines that the worker printed, oldest first.
    pub output: Vec<OutputLine>,
    /// Whether it printed earlier lines too.
    pub is_output_cut: bool,
}

/// One line that a worker printed.
#[derive(Clone, Debug)]
pub struct OutputLine {
    /// When it was read, on the cluster's clock.
    pub at: SystemTime,
    /// The instance that printed it, from 1.
    pub instance: usize,
    /// The line, without its ending.
    pub text: String,
}

impl History {
    /// One web page with a timeline of the clients, transactions, faults, findings and logs. It
    /// needs no network. `caption` is shown above the verdict, as plain text.
    pub fn to_html(&self, verdict: &Verdict, caption: &str) -> String {
        self.page(verdict.outcome, verdict, caption, Value::Null)
    }

    /// Like [`to_html`](Self::to_html), with a lane for each instance of the worker in the place of
    /// one for each client.
    #[doc(hidden)]
    pub fn to_html_of_run(&self, verdict: &Verdict, caption: &str, run: &WorkerRun<'_>) -> String {
        let output = run.output.iter().map(|line| {
            let since_epoch = line.at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            let at_ms = Clock::millis(since_epoch).saturating_sub(self.started_at);
            json!([at_ms, line.instance, printable(&line.text.replace('\t', "    "))])
        });
        let output = Value::from_iter(output);
        let details = json!({"replay": run.replay, "output": output, "cut": run.is_output_cut});
        self.page(run.outcome, verdict, caption, details)
    }

    fn page(
        &self,
        outcome: super::Outcome,
        verdict: &Verdict,
        caption: &str,
        run: Value,
    ) -> String {
        let lanes = catch_panic(|| {
            let ledger = ledger::build(self);
            [transactions(&ledger), offsets(&ledger), self.logs(&ledger)]
        });
        // A history that cannot be read must not be shown under a verdict that held.
        let failed = lanes.as_ref().err().map(Verdict::of_broker_fault);
        let verdict = failed.as_ref().unwrap_or(verdict);
        let [transactions, offsets, logs] = lanes.unwrap_or([json!([]), json!([]), json!([])]);
        let steps = self.steps().map(|step| {
            let client = step.client.as_deref().map(printable);
            json!([step.at_ms, step.instance, client, step.injected, step.text])
        });
        let data = json!({
            "caption": caption,
            "outcome": failed.as_ref().map_or(outcome, |failed| failed.outcome),
            "report": verdict.to_string(),
            "findings": verdict.findings,
            "first": self.dropped() + 1,
            "steps": Value::from_iter(steps),
            "transactions": transactions,
            "offsets": offsets,
            "logs": logs,
            "run": run,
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
        let mut logs: ByTopic<'_, (Vec<Value>, Option<i64>, i64)> = SortedMap::new();
        for event in &self.events {
            match &event.kind {
                EventKind::TopicDeleted(name) => _ = logs.remove(&**name),
                EventKind::Stored(partition, batch)
                    if InternalTopic::named(&partition.topic).is_none() =>
                {
                    let (cells, first_open, end) = log_of(&mut logs, partition);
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
                EventKind::Truncated(truncation) => {
                    if let Some((cells, _, end)) = logs
                        .get_mut(&*truncation.partition.topic)
                        .and_then(|logs| logs.get_mut(&truncation.partition.index))
                    {
                        cells.retain(|cell| cell[2].as_i64() < Some(truncation.offset));
                        *end = truncation.offset;
                    }
                }
                _ => {}
            }
        }
        let logs = logs.into_iter().flat_map(|(topic, logs)| std::iter::repeat(topic).zip(logs));
        Value::from_iter(logs.map(|(topic, (index, (cells, first_open, end)))| {
            json!({"name": format!("{topic}-{index}"), "cells": cells, "stable": first_open.unwrap_or(end), "end": end})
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
        let last = transaction.end().map(|end| end.number);
        json!([transaction.opened.number, last, fate(transaction), printable(&transaction.name())])
    }))
}

/// Each group's accepted commits, as `[step, kind, offsets, offsets with their partitions]`.
fn offsets(ledger: &Ledger<'_>) -> Value {
    let mut groups: SortedMap<&str, Vec<Value>> = SortedMap::new();
    for sent in ledger.offsets.chunk_by(|one, next| one.sent.number == next.sent.number) {
        let first = &sent[0];
        let kind = first.transaction.map_or("plain", |index| fate(&ledger.transactions[index]));
        let bare = listed(sent.iter().map(|it| it.offset.to_string()));
        let named =
            sent.iter().map(|it| format!("{} to {}", ledger.logs[it.log].partition, it.offset));
        let commit = json!([first.sent.number, kind, bare, printable(&listed(named))]);
        groups.entry(&first.commit.group).or_default().push(commit);
    }
    Value::from_iter(
        groups.into_iter().map(|(id, commits)| json!({"group": printable(id), "commits": commits})),
    )
}

fn fate(transaction: &Transaction<'_>) -> &'static str {
    match transaction.outcome() {
        Some(Outcome::Commit) => "committed",
        Some(Outcome::Abort) => "aborted",
        None => "open",
    }
}
