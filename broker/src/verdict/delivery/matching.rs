//! Sorting a promise's inputs and outputs by their identities.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use ktrial_wire::Record;
use ktrial_wire::sorted::SortedMap;

use super::offsets::GroupOffsets;
use super::reader::{Located, Reader};
use crate::verdict::ledger::{FailedWrite, Ledger, StoredBatch, Visibility};
use crate::verdict::promise::Promise;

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
    /// The outputs that are in a sink.
    pub(super) rows: Vec<SinkRow<'l>>,
    pub(super) aborted_outputs: Vec<LogRecord<'l, 'a>>,
    pub(super) open_outputs: usize,
    /// The outputs that were sent and not stored.
    pub(super) failed_outputs: Vec<(&'l FailedWrite<'a>, Content)>,
    /// Whether an input of another promise has this identity, and accounts for its outputs.
    pub(super) is_claimed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct SinkRow<'l> {
    pub(super) sink: &'l str,
    pub(super) number: i64,
    pub(super) content: Content,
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
    /// For a listed record, the output that it is listed for.
    pub(super) topic: &'l str,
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
        reader: Reader<'l, 'a>,
        offsets: &GroupOffsets<'l, 'a>,
        all_promises: &[Promise],
    ) -> Self {
        let mut matching = Self::default();
        for topic in &reader.promise.inputs {
            matching.add_inputs(reader, topic, offsets);
        }
        for listed @ Located { topic, partition, .. } in reader.listed() {
            matching.slot(reader.identity(&listed)).inputs.push(Input {
                batch: None,
                topic,
                partition,
                offset: listed.record.offset,
                content: Content::of(&listed.record),
                state: InputState::Passed,
            });
        }
        if reader.promise.is_learned {
            matching.unlist_aborted(reader);
        }
        matching.add_outputs(reader);
        matching.add_claims(reader, all_promises);
        matching
    }

    pub(super) fn sum(&self, count: impl Fn(&SameIdentity<'l, 'a>) -> usize) -> usize {
        self.by_identity.values().map(count).sum()
    }

    fn slot(&mut self, identity: Option<Bytes>) -> &mut SameIdentity<'l, 'a> {
        match identity {
            Some(identity) => self.by_identity.entry(identity).or_default(),
            None => &mut self.unidentified,
        }
    }

    fn add_inputs(
        &mut self,
        reader: Reader<'l, 'a>,
        topic: &'l str,
        offsets: &GroupOffsets<'l, 'a>,
    ) {
        let Reader { ledger, promise, .. } = reader;
        for log in ledger.logs_of(topic) {
            let mut is_blocked = false;
            for batch in ledger.batches_in(log) {
                is_blocked |= batch.visibility() == Visibility::Open;
                for record in reader.records(batch.batch) {
                    let same = self.slot(promise.identity.of(&record));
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
                        topic,
                        partition: batch.partition.index,
                        offset: record.offset,
                        content: Content::of(&record),
                        state,
                    });
                }
            }
        }
    }

    /// The run that the list comes from may itself have copied aborted input.
    fn unlist_aborted(&mut self, reader: Reader<'l, 'a>) {
        let Reader { ledger, promise, .. } = reader;
        let inputs = || ledger.batches.iter().filter(|it| !promise.has_output(&it.partition.topic));
        let mut aborted: SortedMap<_, Vec<_>> = SortedMap::new();
        // What a client has written may be the application's own, on its way to the output.
        let is_dirty = |batch: &&StoredBatch<'_>| {
            batch.sent.is_none()
                && batch.read_uncommitted.is_some()
                && batch.visibility() == Visibility::Aborted
        };
        for batch in inputs().filter(is_dirty) {
            for record in reader.records(batch.batch) {
                aborted
                    .entry(promise.identity.of(&record))
                    .or_default()
                    .push(LogRecord::new(batch, &record));
            }
        }
        if aborted.is_empty() {
            return;
        }
        let fixtures =
            inputs().filter(|it| it.sent.is_none() && it.visibility() == Visibility::Committed);
        for record in fixtures.flat_map(|batch| reader.records(batch.batch)) {
            aborted.remove(&promise.identity.of(&record));
        }
        while let Some((identity, records)) = aborted.pop_first() {
            if let Some(same) = identity.and_then(|it| self.by_identity.get_mut(&it)) {
                (same.inputs, same.uncommitted_inputs) = (Vec::new(), records);
            }
        }
    }

    fn add_outputs(&mut self, reader: Reader<'l, 'a>) {
        let Reader { ledger, promise, .. } = reader;
        for batch in ledger.batches.iter().filter(|it| reader.is_output_topic(&it.partition.topic))
        {
            for record in reader.records(batch.batch) {
                let same = self.slot(promise.identity.of(&record));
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
            ledger.failed_writes.iter().filter(|it| reader.is_output_topic(&it.partition.topic))
        {
            for record in reader.records(failed.batch) {
                self.slot(promise.identity.of(&record))
                    .failed_outputs
                    .push((failed, Content::of(&record)));
            }
        }
        for row in reader.sink_rows() {
            let (number, content) = (row.record.offset, Content::of(&row.record));
            self.slot(reader.identity(&row)).rows.push(SinkRow {
                sink: row.topic,
                number,
                content,
            });
        }
    }

    /// Several promises may share an output, as when two topics are merged into one.
    fn add_claims(&mut self, reader: Reader<'l, 'a>, all_promises: &[Promise]) {
        let Reader { ledger, promise, .. } = reader;
        let sharers = all_promises.iter().filter(|other| {
            !promise.is_listed() && other.outputs.iter().any(|name| promise.has_output(name))
        });
        let topics =
            sharers.flat_map(|other| &other.inputs).filter(|it| !promise.inputs.contains(it));
        let batches =
            topics.flat_map(|it| ledger.logs_of(it)).flat_map(|log| ledger.batches_in(log));
        for record in batches.flat_map(|batch| reader.records(batch.batch)) {
            if let Some(same) =
                promise.identity.of(&record).and_then(|it| self.by_identity.get_mut(&it))
            {
                same.is_claimed = true;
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

    /// The committed outputs, in topics and in sinks.
    pub(super) fn output_count(&self) -> usize {
        self.outputs.len() + self.rows.len()
    }

    pub(super) fn output_contents(&self) -> impl Iterator<Item = Content> {
        let records = self.outputs.iter().map(|output| output.content);
        records.chain(self.rows.iter().map(|row| row.content))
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
