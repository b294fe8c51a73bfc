//! The history as one self-contained web page.

use std::io::{self, Write};
use std::time::SystemTime;

use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{Marker, Outcome};
use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;
use serde_json::{Value, json};

use super::ledger::{self, ByTopic, Ledger, StoredBatch, Transaction, Visibility, log_of};
use super::{Finding, Verdict};
use crate::core::log::{InternalTopic, Truncation};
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

/// What the page's script draws.
#[derive(Serialize)]
struct Data<'a> {
    caption: &'a str,
    outcome: super::Outcome,
    report: String,
    findings: &'a [Finding],
    first: u64,
    #[serde(serialize_with = "each_step")]
    steps: &'a History,
    transactions: Value,
    offsets: Value,
    logs: Vec<LogLane>,
    run: Value,
}

#[derive(Default, Serialize)]
struct LogLane {
    name: String,
    /// Each batch and marker, as its step, first offset, last offset, kind and label.
    cells: Vec<(u64, i64, i64, &'static str, Option<String>)>,
    stable: i64,
    end: i64,
}

/// Writes JSON with no `<` in it, so that nothing in the data can end its element.
struct InsideScript;

impl Formatter for InsideScript {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        match text.contains('<') {
            true => out.write_all(text.replace('<', "\\u003c").as_bytes()),
            false => out.write_all(text.as_bytes()),
        }
    }
}

impl History {
    /// One web page with a timeline of the clients, transactions, faults, findings and logs. It
    /// needs no network. `caption` is shown above the verdict, as plain text.
    pub fn to_html(&self, verdict: &Verdict, caption: &str) -> String {
        in_memory(|out| self.write_html(verdict, caption, out))
    }

    /// Like [`to_html`](Self::to_html), without ever holding the whole page.
    #[doc(hidden)]
    pub fn write_html(
        &self,
        verdict: &Verdict,
        caption: &str,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.page(verdict.outcome, verdict, caption, Value::Null, out)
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
        in_memory(|out| self.page(run.outcome, verdict, caption, details, out))
    }

    fn page(
        &self,
        outcome: super::Outcome,
        verdict: &Verdict,
        caption: &str,
        run: Value,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let lanes = catch_panic(|| {
            let ledger = ledger::build(self);
            (transactions(&ledger), offsets(&ledger), self.logs(&ledger))
        });
        // A history that cannot be read must not be shown under a verdict that held.
        let failed = lanes.as_ref().err().map(Verdict::of_broker_fault);
        let verdict = failed.as_ref().unwrap_or(verdict);
        let (transactions, offsets, logs) = lanes.unwrap_or((json!([]), json!([]), Vec::new()));
        let data = Data {
            caption,
            outcome: failed.as_ref().map_or(outcome, |failed| failed.outcome),
            report: verdict.to_string(),
            findings: &verdict.findings,
            first: self.dropped() + 1,
            steps: self,
            transactions,
            offsets,
            logs,
            run,
        };
        let frame = format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            script = include_str!("page.js"),
            data = '\0',
        );
        let (start, end) = frame.split_once('\0').unwrap_or_default();
        out.write_all(start.as_bytes())?;
        data.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, InsideScript))?;
        out.write_all(end.as_bytes())
    }

    fn logs(&self, ledger: &Ledger<'_>) -> Vec<LogLane> {
        let mut batches = ledger.batches.iter().peekable();
        let mut logs: ByTopic<'_, LogLane> = SortedMap::new();
        for event in &self.events {
            let stored = batches.next_if(|batch| batch.stored.number == event.number);
            match &event.kind {
                EventKind::TopicDeleted(name) => _ = logs.remove(&**name),
                EventKind::Stored(partition, batch)
                    if InternalTopic::named(&partition.topic).is_none() =>
                {
                    let lane = log_of(&mut logs, partition);
                    let (first, last) = (batch.header().base_offset, batch.header().last_offset());
                    let kind = match Marker::from_batch(batch) {
                        Some(marker) => verb(marker.outcome),
                        None => stored.map_or("plain", kind),
                    };
                    let key = stored.and_then(|stored| stored.records().into_iter().next()?.key);
                    lane.cells.push((event.number, first, last, kind, key.as_deref().map(preview)));
                    lane.end = last + 1;
                }
                EventKind::Truncated(Truncation { partition, offset, .. }) => {
                    let lanes = logs.get_mut(&*partition.topic);
                    if let Some(lane) = lanes.and_then(|lanes| lanes.get_mut(&partition.index)) {
                        lane.cells.truncate(lane.cells.partition_point(|cell| cell.2 < *offset));
                        lane.end = *offset;
                    }
                }
                _ => {}
            }
        }
        let lanes = logs.into_iter().flat_map(|(topic, lanes)| std::iter::repeat(topic).zip(lanes));
        let lanes = lanes.map(|(topic, (index, lane))| {
            let first_open = lane.cells.iter().find(|cell| cell.3 == "open").map(|cell| cell.1);
            LogLane {
                name: format!("{topic}-{index}"),
                stable: first_open.unwrap_or(lane.end),
                ..lane
            }
        });
        lanes.collect()
    }
}

fn in_memory(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut page = Vec::new();
    // A vector takes whatever is written to it, and a page is UTF-8.
    _ = write(&mut page);
    String::from_utf8(page).unwrap_or_default()
}

fn each_step<S: Serializer>(history: &&History, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(history.steps().map(|step| {
        (step.at_ms, step.instance, step.client.as_deref().map(printable), step.injected, step.text)
    }))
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
