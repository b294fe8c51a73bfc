//! Reading the records that a promise is about, in the form in which they are compared.

use bytes::Bytes;
use ktrial_wire::{Batch, Record};

use super::reading::Reading;
use super::summary::{Summary, summaries_in};
use crate::text::preview;
use crate::verdict::Claims;
use crate::verdict::finding::RecordRef;
use crate::verdict::ledger::{FailedWrite, Ledger, StoredBatch, Visibility};
use crate::verdict::promise::{Promise, Values};
use crate::verdict::row::{Extent, Row, Sinks};

#[derive(Clone, Copy)]
pub(super) struct Reader<'l, 'a> {
    pub(super) ledger: &'l Ledger<'a>,
    pub(super) promise: &'l Promise,
    sinks: &'l Sinks,
    reading: Reading<'l>,
}

/// A committed record, a row of a sink, or a listed record.
pub(super) struct Located<'l, 'a> {
    pub(super) topic: &'l str,
    pub(super) partition: i32,
    pub(super) batch: Option<&'l StoredBatch<'a>>,
    pub(super) record: Record,
    pub(super) extent: Extent,
}

impl<'l, 'a> Reader<'l, 'a> {
    pub(super) fn new(ledger: &'l Ledger<'a>, promise: &'l Promise, sinks: &'l Sinks) -> Self {
        let has_sink = promise.outputs.iter().any(|name| sinks.contains_key(name));
        let normalises_json = has_sink || promise.values != Values::Nothing;
        Self { ledger, promise, sinks, reading: Reading { promise, normalises_json } }
    }

    /// A topic that matters to the promise, and of whose records the archive has kept too little.
    pub(super) fn unreadable_topic(self, claims: &Claims) -> Option<&'a str> {
        let Self { ledger, promise, .. } = self;
        let is_digested = |batch: &&StoredBatch<'_>| batch.digests.is_some();
        let inputs = promise.inputs.iter().map(String::as_str).chain(claims.other_inputs(promise));
        let batches =
            inputs.flat_map(|topic| ledger.batches_of(topic)).chain(self.output_batches());
        let needed_whole = match promise.is_learned {
            true => ledger.batches.iter().find(is_digested),
            false => self.output_batches().filter(|_| promise.reads_values()).find(is_digested),
        };
        let mut digested = batches.filter(is_digested);
        let unreadable = needed_whole.or_else(|| digested.find(|it| self.digest_of(it).is_none()));
        unreadable.map(|batch| &*batch.partition.topic)
    }

    fn digest_of(self, batch: &StoredBatch<'a>) -> Option<&'a Batch> {
        let (digests, wanted) = (batch.digests?, self.reading.name());
        digests.iter().find(|(name, _)| **name == wanted).map(|(_, digest)| digest)
    }

    pub(super) fn summaries(self, batch: &StoredBatch<'a>) -> Vec<Summary> {
        self.digest_of(batch).map_or_else(|| self.reading.summaries(batch.batch), summaries_in)
    }

    pub(super) fn summaries_of_failed(self, failed: &FailedWrite<'_>) -> Vec<Summary> {
        self.reading.summaries(failed.batch)
    }

    /// The batches of the outputs that are topics, log by log.
    pub(super) fn output_batches(self) -> impl Iterator<Item = &'l StoredBatch<'a>> {
        let topics = self.promise.outputs.iter().filter(move |name| self.is_output_topic(name));
        topics.flat_map(move |topic| self.ledger.batches_of(topic))
    }

    pub(super) fn has_sink(self) -> bool {
        self.promise.outputs.iter().any(|name| self.sinks.contains_key(name))
    }

    /// A sink hides a topic of the same name.
    pub(super) fn is_output_topic(self, topic: &str) -> bool {
        self.promise.has_output(topic) && !self.sinks.contains_key(topic)
    }

    pub(super) fn identity(self, located: &Located<'_, '_>) -> Option<Bytes> {
        match located.extent {
            Extent::Identity => located.record.key.clone(),
            _ => self.promise.identity.of(&located.record),
        }
    }

    pub(super) fn listed(self) -> impl Iterator<Item = Located<'l, 'a>> {
        self.promise.listed.iter().flat_map(move |list| self.rows(&list.output, &list.rows))
    }

    pub(super) fn sink_rows(self) -> impl Iterator<Item = Located<'l, 'a>> {
        self.promise.outputs.iter().flat_map(move |name| {
            self.rows(name, self.sinks.get(name).map_or(&[][..], |rows| rows))
        })
    }

    /// The committed records of the outputs, by partition and then offset, and the sinks' rows.
    pub(super) fn outputs(self) -> impl Iterator<Item = Located<'l, 'a>> {
        let committed = self.output_batches().filter(|it| it.visibility() == Visibility::Committed);
        let records = committed.flat_map(move |batch| {
            self.reading.records(batch.batch).map(move |record| Located {
                topic: &batch.partition.topic,
                partition: batch.partition.index,
                batch: Some(batch),
                record,
                extent: Extent::Whole,
            })
        });
        records.chain(self.sink_rows())
    }

    pub(super) fn rows(
        self,
        topic: &'l str,
        rows: &'l [Row],
    ) -> impl Iterator<Item = Located<'l, 'a>> {
        rows.iter().zip(1..).map(move |(row, number)| {
            let mut record = self.reading.readable(row.record.clone());
            if row.partition == RecordRef::NO_PARTITION {
                record.offset = number;
            }
            Located { topic, partition: row.partition, batch: None, record, extent: row.extent }
        })
    }
}

impl Located<'_, '_> {
    pub(super) fn has_value(&self) -> bool {
        self.extent == Extent::Whole
    }

    pub(super) fn reference(&self, identity: &[u8]) -> RecordRef {
        RecordRef {
            topic: self.topic.to_owned(),
            partition: self.partition,
            offset: self.record.offset,
            label: preview(identity),
        }
    }

    pub(super) fn value_in_words(&self) -> String {
        self.record.value.as_deref().map_or_else(|| "null".to_owned(), preview)
    }
}
