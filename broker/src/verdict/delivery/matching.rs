//! Sorting a promise's inputs and outputs by their identities.

use bytes::Bytes;
use ktrial_wire::sorted::SortedMap;

use super::offsets::GroupOffsets;
use super::reader::{Located, Reader};
use super::summary::{Content, Summary};
use crate::verdict::Claims;
use crate::verdict::ledger::{FailedWrite, Ledger, StoredBatch, Visibility};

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

impl<'l, 'a> Matching<'l, 'a> {
    pub(super) fn of(
        reader: Reader<'l, 'a>,
        offsets: &GroupOffsets<'l, 'a>,
        claims: &Claims,
    ) -> Self {
        let mut matching = Self::default();
        for topic in &reader.promise.inputs {
            matching.add_inputs(reader, topic, offsets);
        }
        for listed @ Located { topic, partition, .. } in reader.listed() {
            push(
                &mut matching.slot(reader.identity(&listed)).inputs,
                Input {
                    batch: None,
                    topic,
                    partition,
                    offset: listed.record.offset,
                    content: Content::of(&listed.record),
                    state: InputState::Passed,
                },
            );
        }
        if reader.promise.is_learned {
            matching.unlist_aborted(reader);
        }
        matching.add_outputs(reader);
        matching.add_claims(reader, claims);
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
        let ledger = reader.ledger;
        for log in ledger.logs_of(topic) {
            let mut is_blocked = false;
            for batch in ledger.batches_in(log) {
                is_blocked |= batch.visibility() == Visibility::Open;
                for mut record in reader.summaries(batch) {
                    let same = self.slot(record.identity.take());
                    if batch.visibility() != Visibility::Committed {
                        same.uncommitted_inputs.push(LogRecord::new(batch, &record));
                        continue;
                    }
                    let state = match state_of(ledger, offsets, batch, record.offset) {
                        InputState::Waiting if is_blocked => InputState::Blocked,
                        state => state,
                    };
                    push(
                        &mut same.inputs,
                        Input {
                            batch: Some(batch),
                            topic,
                            partition: batch.partition.index,
                            offset: record.offset,
                            content: record.content,
                            state,
                        },
                    );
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
            for mut record in reader.summaries(batch) {
                aborted
                    .entry(record.identity.take())
                    .or_default()
                    .push(LogRecord::new(batch, &record));
            }
        }
        if aborted.is_empty() {
            return;
        }
        let fixtures =
            inputs().filter(|it| it.sent.is_none() && it.visibility() == Visibility::Committed);
        for record in fixtures.flat_map(|batch| reader.summaries(batch)) {
            aborted.remove(&record.identity);
        }
        while let Some((identity, records)) = aborted.pop_first() {
            if let Some(same) = identity.and_then(|it| self.by_identity.get_mut(&it)) {
                (same.inputs, same.uncommitted_inputs) = (Vec::new(), records);
            }
        }
    }

    fn add_outputs(&mut self, reader: Reader<'l, 'a>) {
        let mut batches: Vec<_> = reader.output_batches().collect();
        batches.sort_by_key(|batch| batch.stored.number);
        for batch in batches {
            for mut record in reader.summaries(batch) {
                let same = self.slot(record.identity.take());
                match batch.visibility() {
                    Visibility::Committed => {
                        push(&mut same.outputs, LogRecord::new(batch, &record))
                    }
                    Visibility::Aborted => {
                        same.aborted_outputs.push(LogRecord::new(batch, &record))
                    }
                    Visibility::Open => same.open_outputs += 1,
                }
            }
        }
        let failed_writes = reader.ledger.failed_writes.iter();
        for failed in failed_writes.filter(|it| reader.is_output_topic(&it.partition.topic)) {
            for record in reader.summaries_of_failed(failed) {
                self.slot(record.identity).failed_outputs.push((failed, record.content));
            }
        }
        for row in reader.sink_rows() {
            let (number, content) = (row.record.offset, Content::of(&row.record));
            push(
                &mut self.slot(reader.identity(&row)).rows,
                SinkRow { sink: row.topic, number, content },
            );
        }
    }

    fn add_claims(&mut self, reader: Reader<'l, 'a>, claims: &Claims) {
        let batches =
            claims.other_inputs(reader.promise).flat_map(|it| reader.ledger.batches_of(it));
        for record in batches.flat_map(|batch| reader.summaries(batch)) {
            if let Some(same) = record.identity.and_then(|it| self.by_identity.get_mut(&it)) {
                same.is_claimed = true;
            }
        }
    }
}

/// Most identities have one record on each side, and a first `Vec::push` makes room for four.
pub(super) fn push<T>(records: &mut Vec<T>, record: T) {
    if records.is_empty() {
        records.reserve_exact(1);
    }
    records.push(record);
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
    fn new(batch: &'l StoredBatch<'a>, record: &Summary) -> Self {
        Self { batch, offset: record.offset, timestamp: record.timestamp, content: record.content }
    }
}
