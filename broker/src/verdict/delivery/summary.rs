//! A record as far as it is needed to pair inputs with outputs, and how the archive keeps that.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use ktrial_wire::{Batch, BatchBuilder, Record};

use super::reading::Reading;
use crate::core::log::stored_records;
use crate::history::{Digest, Needs};
use crate::verdict::promise::Promise;

pub(super) struct Summary {
    pub(super) identity: Option<Bytes>,
    pub(super) offset: i64,
    pub(super) timestamp: i64,
    pub(super) content: Content,
}

/// Hashes that stand for what a record holds, so that no decompressed batch has to be kept.
#[derive(Clone, Copy)]
pub(super) struct Content {
    pub(super) value: u64,
    /// The key, the value and the headers.
    pub(super) whole: u64,
}

impl Content {
    pub(super) fn of(record: &Record) -> Self {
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

impl Reading<'_> {
    pub(super) fn summaries(self, batch: &Batch) -> Vec<Summary> {
        let summary = |record: Record| Summary {
            identity: self.promise.identity.of(&record),
            offset: record.offset,
            timestamp: record.timestamp,
            content: Content::of(&record),
        };
        self.records(batch).map(summary).collect()
    }

    /// Two readings that have the same name give the same summaries.
    pub(super) fn name(self) -> String {
        let Promise { identity, decoder, .. } = self.promise;
        format!("{identity:?} {} {}", decoder.is_some(), self.normalises_json)
    }
}

/// Makes a batch of summaries, each with the identity as its key and the hashes as its value.
#[derive(Debug)]
struct Summariser {
    promise: Promise,
    normalises_json: bool,
}

impl Summariser {
    fn reading(&self) -> Reading<'_> {
        Reading { promise: &self.promise, normalises_json: self.normalises_json }
    }
}

impl Digest for Summariser {
    fn name(&self) -> Arc<str> {
        self.reading().name().into()
    }

    fn of(&self, batch: &Batch) -> Batch {
        let (mut digest, base_offset) = (BatchBuilder::new(), batch.header().base_offset);
        for Summary { identity, offset, timestamp, content } in self.reading().summaries(batch) {
            let hashes = [content.value.to_be_bytes(), content.whole.to_be_bytes()];
            let (delta, hashes) = ((offset - base_offset) as i32, hashes.as_flattened());
            digest.push_at(delta, timestamp, identity.as_deref(), Some(hashes), &[]);
        }
        let mut digest = digest.finish(|header| header.base_offset = base_offset);
        // The builder's buffer has room to spare.
        digest.detach();
        digest
    }
}

/// Reads what a [`Summariser`] has made.
pub(super) fn summaries_in(digest: &Batch) -> Vec<Summary> {
    let summary = |Record { offset, timestamp, key, value, .. }| {
        let mut hashes: Bytes = value.unwrap_or_default();
        let content = Content { value: hashes.get_u64(), whole: hashes.get_u64() };
        Summary { identity: key, offset, timestamp, content }
    };
    stored_records(digest).into_iter().map(summary).collect()
}

impl Promise {
    /// What the archive has to keep of its topics' records.
    pub(crate) fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        // An output may yet turn out to be a sink, and JSON is then normalised.
        for normalises_json in [false, true] {
            let summariser = Arc::new(Summariser { promise: self.clone(), normalises_json });
            for topic in self.inputs.iter().chain(&self.outputs) {
                needs.digest(topic, summariser.clone());
            }
        }
        if self.reads_values() {
            self.outputs.iter().for_each(|output| needs.whole_records(output));
        }
        needs
    }
}
