//! Sorting a promise's inputs and outputs by their identities.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use ktrial_wire::Record;
use ktrial_wire::sorted::SortedMap;

use super::offsets::GroupOffsets;
use crate::core::log::stored_records;
use crate::verdict::ledger::{FailedWrite, Ledger, StoredBatch, Visibility};
use crate::verdict::promise::{Expected, Promise};

#[derive(Default)]
pub(super) struct Matching<'l, 'a> {
    pub(super) by_identity: SortedMap<Bytes, SameIdentity<'l, 'a>>,
    /// The records that lack the identity. They count as one, but are never paired.
    pub(super) unidentified: SameIdentity<'l, 'a>,
}

/// The records that share one identity. Outputs are in the order in which they were written.
#[derive(Default)]
pub(super) struct SameIdentity<'l, 'a> {
    /// The committed inputs, or the records that the promise lists.
    pub(super) inputs: Vec<Input<'l, 'a>>,
    pub(super) uncommitted_inputs: Vec<LogRecord<'l, 'a>>,
    pub(super) outputs: Vec<LogRecord<'l, 'a>>,
    pub(super) aborted_outputs: Vec<LogRecord<'l, 'a>>,
    pub(super) open_outputs: usize,
    /// The outputs that were sent and not stored.
    pub(super) failed_outputs: Vec<(&'l FailedWrite<'a>, Content)>,
}

#[derive(Clone, Copy)]
pub(super) struct LogRecord<'l, 'a> {
    pub(super) batch: &'l StoredBatch<'a>,
    pub(super) offset: i64,
    pub(super) timestamp: i64,
    pub(super) content: Content,
}

/// A record that should have an output.
#[derive(Clone, Copy)]
pub(super) struct Input<'l, 'a> {
    /// A record that the promise lists is in no log of this cluster.
    pub(super) batch: Option<&'l StoredBatch<'a>>,
    pub(super) partition: i32,
    pub(super) offset: i64,
    pub(super) content: Content,
    pub(super) state: InputState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum InputState {
    /// Committed offsets have passed it.
    Passed,
    Waiting,
    /// An open transaction earlier in its partition keeps read-committed consumers from it.
    Blocked,
    /// It was fetched, but was gone before committed offsets passed it. An application that
    /// crashed in between could not read it again.
    RemovedAfterRead,
    /// Retention, DeleteRecords or its topic's deletion took it before it was fetched.
    DeletedUnread,
    /// Compaction took it before it was fetched, as the readers of such a topic must expect.
    CompactedUnread,
}

/// Hashes that stand for what a record holds, so that no decompressed batch has to be kept.
#[derive(Clone, Copy)]
pub(super) struct Content {
    pub(super) value: u64,
    /// The key, the value and the headers.
    pub(super) whole: u64,
}

impl<'l, 'a> Matching<'l, 'a> {
    pub(super) fn of(
        ledger: &'l Ledger<'a>,
        promise: &Promise,
        offsets: &GroupOffsets<'l, 'a>,
    ) -> Self {
        let mut matching = Self::default();
        match &promise.expected {
            Expected::Topic(topic) => matching.add_inputs(ledger, promise, topic, offsets),
            Expected::Records(records) => {
                for (partition, record) in records {
                    matching.slot(promise, record).inputs.push(Input {
                        batch: None,
                        partition: *partition,
                        offset: record.offset,
                        content: Content::of(record),
                        state: InputState::Passed,
                    });
                }
            }
        }
        matching.add_outputs(ledger, promise);
        matching
    }

    pub(super) fn sum(&self, count: impl Fn(&SameIdentity<'l, 'a>) -> usize) -> usize {
        self.by_identity.values().map(count).sum()
    }

    fn slot(&mut self, promise: &Promise, record: &Record) -> &mut SameIdentity<'l, 'a> {
        match promise.identity.of(record) {
            Some(identity) => self.by_identity.entry(identity).or_default(),
            None => &mut self.unidentified,
        }
    }

    fn add_inputs(
        &mut self,
        ledger: &'l Ledger<'a>,
        promise: &Promise,
        topic: &str,
        offsets: &GroupOffsets<'l, 'a>,
    ) {
        for log in ledger.logs_of(topic) {
            let mut is_blocked = false;
            for batch in ledger.batches_in(log) {
                is_blocked |= batch.visibility() == Visibility::Open;
                for record in batch.records() {
                    let same = self.slot(promise, &record);
                    if batch.visibility() != Visibility::Committed {
                        same.uncommitted_inputs.push(LogRecord::new(batch, &record));
                        continue;
                    }
                    let state = match state_of(ledger, offsets, batch, record.offset) {
                        InputState::Waiting if is_blocked => InputState::Blocked,
                        state => state,
                    };
                    same.inputs.push(Input {
                        batch: Some(batch),
                        partition: batch.partition.index,
                        offset: record.offset,
                        content: Content::of(&record),
                        state,
                    });
                }
            }
        }
    }

    fn add_outputs(&mut self, ledger: &'l Ledger<'a>, promise: &Promise) {
        let output = &*promise.output;
        for batch in ledger.batches.iter().filter(|batch| *batch.partition.topic == *output) {
            for record in batch.records() {
                let same = self.slot(promise, &record);
                match batch.visibility() {
                    Visibility::Committed => same.outputs.push(LogRecord::new(batch, &record)),
                    Visibility::Aborted => {
                        same.aborted_outputs.push(LogRecord::new(batch, &record))
                    }
                    Visibility::Open => same.open_outputs += 1,
                }
            }
        }
        for failed in
            ledger.failed_writes.iter().filter(|failed| *failed.partition.topic == *output)
        {
            for record in stored_records(failed.batch) {
                self.slot(promise, &record).failed_outputs.push((failed, Content::of(&record)));
            }
        }
    }
}

fn state_of(
    ledger: &Ledger<'_>,
    offsets: &GroupOffsets<'_, '_>,
    batch: &StoredBatch<'_>,
    offset: i64,
) -> InputState {
    let log = &ledger.logs[batch.log];
    let removal = log.removal_of(offset);
    let removed = removal.map(|(event, _)| event).or(log.deleted);
    if offsets.have_passed(batch, offset, removed) {
        return InputState::Passed;
    }
    let Some(removed) = removed else { return InputState::Waiting };
    if batch.first_read().is_some_and(|read| read.number < removed.number) {
        InputState::RemovedAfterRead
    } else if removal.is_some_and(|(_, removal)| offset >= removal.start_offset) {
        InputState::CompactedUnread
    } else {
        InputState::DeletedUnread
    }
}

impl<'l, 'a> SameIdentity<'l, 'a> {
    pub(super) fn has_input(&self) -> bool {
        !self.inputs.is_empty() || !self.uncommitted_inputs.is_empty()
    }

    pub(super) fn count_inputs(&self, state: InputState) -> usize {
        self.inputs.iter().filter(|input| input.state == state).count()
    }

    /// The inputs that the application has had, or can still get.
    pub(super) fn readable_inputs(&self) -> impl Iterator<Item = &Input<'l, 'a>> + Clone {
        let is_unread =
            |state| matches!(state, InputState::DeletedUnread | InputState::CompactedUnread);
        self.inputs.iter().filter(move |input| !is_unread(input.state))
    }
}

impl<'l, 'a> LogRecord<'l, 'a> {
    fn new(batch: &'l StoredBatch<'a>, record: &Record) -> Self {
        Self {
            batch,
            offset: record.offset,
            timestamp: record.timestamp,
            content: Content::of(record),
        }
    }
}

impl Content {
    fn of(record: &Record) -> Self {
        let mut hasher = DefaultHasher::new();
        record.value.hash(&mut hasher);
        let value = hasher.finish();
        record.key.hash(&mut hasher);
        for header in &record.headers {
            (&header.key, &header.value).hash(&mut hasher);
        }
        Self { value, whole: hasher.finish() }
    }
}
