//! A Produce request whose batches have been read and checked, outside the core.

use bytes::Bytes;
use ktrial_wire::messages::{ProduceRequest, TopicName};
use ktrial_wire::protocol::VersionRange;
use ktrial_wire::{Batch, DecodeError, ErrorCode, StrBytes};
use uuid::Uuid;

use super::is_transactional;
use crate::core::api::serve::{DecodeLimits, Inbound};
use crate::core::log::{DecompressionBudget, Inspected, Logs};
use crate::core::refusal::Refusal;

#[derive(Clone, Debug)]
pub(crate) struct Produce {
    pub(crate) transactional_id: Option<StrBytes>,
    pub(crate) acks: i16,
    pub(crate) timeout_ms: i32,
    pub(crate) writes: Vec<Write>,
}

/// The part of a Produce request for one partition.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(super) topic_name: TopicName,
    pub(super) topic_id: Uuid,
    pub(crate) partition: i32,
    /// Whether its first batch is transactional, which Kafka asks before anything else.
    pub(super) transactional: Result<bool, Refusal>,
    pub(crate) batch: Result<Inspected, Refusal>,
}

impl Write {
    /// The name of the topic, which is empty if the request gave an unknown id.
    pub(crate) fn topic<'a>(&'a self, logs: &'a Logs) -> &'a str {
        logs.find_topic(&self.topic_name, self.topic_id)
            .map_or(&self.topic_name, |topic| &topic.name)
    }
}

impl Produce {
    /// As Kafka does, this stops looking at a batch that cannot be framed.
    pub(crate) fn has_transactional_batch(&self) -> bool {
        let mut writes = self.writes.iter().map(|write| &write.transactional);
        let is_decisive = |found: &&Result<bool, Refusal>| {
            matches!(found, Ok(true) | Err(Refusal { error: ErrorCode::CorruptMessage, .. }))
        };
        writes.find(is_decisive) == Some(&Ok(true))
    }

    /// A request with only the writes that `select` picks.
    pub(crate) fn only(&self, select: impl Fn(&Write) -> bool) -> Self {
        let writes = self.writes.iter().filter(|write| select(write)).cloned().collect();
        Self { transactional_id: self.transactional_id.clone(), writes, ..*self }
    }
}

impl Inbound for Produce {
    const VERSIONS: VersionRange = <ProduceRequest as Inbound>::VERSIONS;

    fn read(body: Bytes, version: i16, limits: DecodeLimits) -> Result<Self, DecodeError> {
        let request_len = body.len();
        let request = ProduceRequest::read(body, version, limits)?;
        let count = request.topic_data.iter().map(|topic| topic.partition_data.len()).sum();
        let mut writes = Vec::with_capacity(count);
        let mut budget = DecompressionBudget::new(limits.decompressed_bytes);
        for topic in request.topic_data {
            for data in topic.partition_data {
                let records = data.records.unwrap_or_default();
                let first = Batch::take(&mut records.clone()).map_err(Refusal::from);
                let transactional =
                    first.map(|first| first.is_some_and(|batch| is_transactional(batch.header())));
                let mut batch = Inspected::new(records, version, &mut budget);
                // A stored batch keeps its whole request alive, which must not be mostly waste.
                if let Ok(Inspected { batch, .. }) = &mut batch
                    && batch.body().len() < request_len - request_len / 8
                {
                    batch.detach();
                }
                let (topic_name, topic_id) = (topic.name.clone(), topic.topic_id);
                writes.push(Write {
                    topic_name,
                    topic_id,
                    partition: data.index,
                    transactional,
                    batch,
                });
            }
        }
        Ok(Self {
            transactional_id: request.transactional_id.map(|id| id.0),
            acks: request.acks,
            timeout_ms: request.timeout_ms,
            writes,
        })
    }
}
