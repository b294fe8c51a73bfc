//! What promises still need of the events that the history drops.
//!
//! Each batch is kept, with its outcome and whether it was read. So are the offsets that say how far
//! each group has come, and whatever removed records. The requests that led there are let go.

mod commits;
mod logs;
mod needs;

use std::sync::Arc;

use ktrial_wire::Marker;
use ktrial_wire::sorted::{SortedMap, SortedSet};

use commits::Commits;
use logs::Logs;
pub(crate) use logs::{ArchivedBatch, Digests};
pub(crate) use needs::{Digest, Needs};

use super::event::{Event, EventKind, Exchange, RequestSummary, WriteOutcome};
use super::weight::weight;
use crate::core::log::Truncation;

#[derive(Debug)]
pub(crate) struct Archive {
    needs: Needs,
    /// Those of the needs that outlast a reset.
    standing_needs: Needs,
    max_bytes: usize,
    kept: Result<Kept, Gap>,
}

/// Why the archive lacks something that a promise may need. It then keeps nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    /// Events were dropped before any promise had been made.
    NoPromise,
    Full,
    /// An election took back something of which only the outcome had been kept.
    Truncated,
}

#[derive(Debug, Default)]
struct Kept {
    logs: Logs,
    commits: Commits,
    /// The events that are kept as they were, by their numbers.
    events: SortedMap<u64, Arc<Event>>,
    event_bytes: usize,
    /// The topics and groups for which an OffsetFetch is among the events.
    readers: SortedSet<(Arc<str>, Arc<str>)>,
    /// Set by an election that truncates a log. What an event came to is then no longer clear from
    /// the events before it, so each is kept as it was.
    is_verbatim: bool,
}

/// A copy of the archive, to be read outside the cluster's lock.
#[derive(Debug, Default)]
pub(crate) struct Archived {
    /// In the order of their events.
    pub(crate) batches: Vec<ArchivedBatch>,
    /// The other events, in no order. Some may be there twice.
    pub(super) events: Vec<Arc<Event>>,
    /// Each topic, with each group whose offsets were in a transaction that wrote to it.
    pub(crate) groups_in_transactions: SortedSet<(Arc<str>, Arc<str>)>,
}

impl Archive {
    pub(super) fn new(max_bytes: usize) -> Self {
        let (needs, standing_needs) = Default::default();
        Self { needs, standing_needs, max_bytes, kept: Ok(Kept::default()) }
    }

    pub(super) fn clear(&mut self) {
        (self.needs, self.kept) = (self.standing_needs.clone(), Ok(Kept::default()));
    }

    pub(crate) fn keep(&mut self, needs: &Needs) {
        self.needs.add(needs);
    }

    pub(crate) fn keep_across_resets(&mut self, needs: &Needs) {
        self.keep(needs);
        self.standing_needs.add(needs);
    }

    /// Takes the history's oldest event.
    pub(super) fn take(&mut self, event: Arc<Event>) {
        let Ok(kept) = &mut self.kept else { return };
        if self.needs.is_empty() {
            self.kept = Err(Gap::NoPromise);
            return;
        }
        kept.take(event, &self.needs);
        if kept.event_bytes + kept.logs.bytes() > self.max_bytes {
            self.kept = Err(Gap::Full);
        }
    }

    /// Hears of a truncation when it happens, and so before it takes the events that it undoes.
    pub(super) fn foresee(&mut self, truncation: &Truncation) {
        let Ok(kept) = &mut self.kept else { return };
        kept.is_verbatim = true;
        if kept.logs.end_offset(&truncation.partition) > truncation.offset {
            self.kept = Err(Gap::Truncated);
        }
    }

    pub(super) fn event_mut(&mut self, number: u64) -> Option<&mut Arc<Event>> {
        self.kept.as_mut().ok()?.events.get_mut(&number)
    }

    pub(crate) fn snapshot(&self) -> Result<Archived, Gap> {
        let Kept { logs, commits, events, .. } = self.kept.as_ref().map_err(|gap| *gap)?;
        Ok(Archived {
            batches: logs.batches().to_vec(),
            events: events.values().chain(commits.events()).cloned().collect(),
            groups_in_transactions: commits.groups_in_transactions.clone(),
        })
    }
}

impl Kept {
    fn take(&mut self, event: Arc<Event>, needs: &Needs) {
        let is_needed = match &event.kind {
            EventKind::Operation(_) | EventKind::SecurityMismatch(..) => false,
            _ if self.is_verbatim => true,
            EventKind::Restart(_) => false,
            EventKind::Truncated(_) => true,
            EventKind::Exchange(exchange) => self.exchange(&event, exchange),
            EventKind::Stored(partition, batch) => {
                self.logs.extend_to(partition, batch.header().last_offset() + 1);
                if let Some(marker) = Marker::from_batch(batch) {
                    self.logs.marker(partition, &marker);
                    self.commits.marker(partition, &marker);
                } else {
                    self.logs.batch(&event, partition, batch);
                    self.commits.batch(partition, batch);
                }
                false
            }
            EventKind::RecordsRemoved(removal) => {
                self.logs.remove_records(removal, needs);
                self.commits.before_removal(event.number);
                true
            }
            EventKind::TopicDeleted(name) => {
                self.logs.delete_topic(name, needs);
                self.commits.before_removal(event.number);
                true
            }
        };
        for event in self.commits.lasting.drain(..).chain(is_needed.then_some(event)) {
            let (number, bytes) = (event.number, weight(&event.kind));
            if self.events.insert(number, event).is_none() {
                self.event_bytes += bytes;
            }
        }
    }

    /// Takes note of what a request did, and says whether the event itself is needed too.
    fn exchange(&mut self, event: &Arc<Event>, exchange: &Exchange) -> bool {
        if exchange.answer.is_none() {
            return false;
        }
        if let Some((log, end)) = exchange.wait.as_ref().and_then(|it| it.coordinator_log.as_ref())
        {
            self.logs.extend_to(log, *end);
        }
        let mut is_needed = false;
        match &exchange.request {
            RequestSummary::Produce { writes, .. } => {
                for write in writes {
                    match write.outcome {
                        WriteOutcome::Stored { event, .. } => self.logs.sent_by_client(event),
                        // The verdict has yet to see whether these really were the same records.
                        WriteOutcome::Repeat { offset, .. } => {
                            self.logs.keep_whole(&write.partition, offset);
                            is_needed = true;
                        }
                        WriteOutcome::NotStored { .. } => {}
                    }
                }
            }
            RequestSummary::CommitOffsets(commit) => self.commits.commit(event, commit),
            RequestSummary::EndTxn { producer, outcome, .. } if exchange.succeeded() => {
                self.commits.end(producer.id, *outcome);
            }
            // A response that is being held may yet be heard.
            RequestSummary::Fetch { .. } | RequestSummary::OffsetFetch(_)
                if !exchange.was_heard() =>
            {
                is_needed = true;
            }
            RequestSummary::Fetch { committed_only, reads } => {
                for read in reads {
                    is_needed |= self.logs.read(read, *committed_only);
                }
            }
            RequestSummary::OffsetFetch(found) => {
                for told in found {
                    is_needed |=
                        self.readers.insert((told.partition.topic.clone(), told.group.clone()));
                }
            }
            _ => {}
        }
        is_needed
    }
}
