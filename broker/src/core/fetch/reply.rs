//! The Fetch response. It is encoded here so that stored batches go out without being copied.

use std::sync::Arc;

use ktrial_wire::{EncodeError, ErrorCode, FieldWriter, Frame, FrameWriter};
use uuid::Uuid;

use crate::core::brokers::Broker;
use crate::core::log::Excerpt;
use crate::core::types::BrokerId;

const FIRST_FLEXIBLE_VERSION: i16 = 12;

#[derive(Clone, Debug, Default)]
pub(crate) struct FetchReply {
    pub(crate) throttle_ms: i32,
    pub(crate) error: Option<ErrorCode>,
    pub(crate) topics: Vec<FetchedTopic>,
    /// The brokers that the partitions' `leader` fields name.
    pub(crate) new_leaders: Vec<Broker>,
}

#[derive(Clone, Debug)]
pub(crate) struct FetchedTopic {
    pub(crate) name: Arc<str>,
    pub(crate) id: Uuid,
    pub(crate) partitions: Vec<Fetched>,
}

#[derive(Clone, Debug)]
pub(crate) struct Fetched {
    pub(crate) index: i32,
    pub(crate) error: Option<ErrorCode>,
    pub(crate) start_offset: i64,
    pub(crate) stable_offset: i64,
    /// The high watermark.
    pub(crate) end_offset: i64,
    pub(crate) excerpt: Excerpt,
    /// The epoch and offset at which the client's log departs from this one.
    pub(crate) diverging: Option<(i32, i64)>,
    /// The leader and its epoch, for a client that asked the wrong broker.
    pub(crate) leader: Option<(BrokerId, i32)>,
    /// The follower that the client should fetch from instead.
    pub(crate) preferred_replica: Option<BrokerId>,
}

impl FetchReply {
    pub(crate) fn has_batches(&self) -> bool {
        self.topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .any(|fetched| !fetched.excerpt.batches.is_empty())
    }

    pub(crate) fn encode(&self, version: i16, correlation_id: i32) -> Result<Frame, EncodeError> {
        let session_id = 0;
        let mut frame = FrameWriter::new();
        let mut out = fields(&mut frame, version);
        out.i32(correlation_id).end();
        out.i32(self.throttle_ms);
        if version >= 7 {
            out.i16(self.error.map_or(0, |error| error.code())).i32(session_id);
        }
        out.length(Some(self.topics.len()));
        for topic in &self.topics {
            let mut out = fields(&mut frame, version);
            if version >= 13 {
                out.u128(topic.id.as_u128())
            } else {
                out.string(&topic.name)
            };
            out.length(Some(topic.partitions.len()));
            for fetched in &topic.partitions {
                fetched.write(&mut frame, version);
            }
            fields(&mut frame, version).end();
        }
        let endpoints = (!self.new_leaders.is_empty()).then(|| {
            FieldWriter::tagged(0, |out| {
                out.array(&self.new_leaders, |out, broker| {
                    let rack = None;
                    out.i32(broker.id)
                        .string(&broker.host)
                        .i32(broker.port.into())
                        .nullable_string(rack)
                        .end();
                });
            })
        });
        fields(&mut frame, version).tagged_fields(&[endpoints]);
        frame.finish()
    }
}

impl Fetched {
    pub(crate) fn failed(index: i32, error: ErrorCode) -> Self {
        Self {
            index,
            error: Some(error),
            start_offset: -1,
            stable_offset: -1,
            end_offset: -1,
            excerpt: Excerpt::default(),
            diverging: None,
            leader: None,
            preferred_replica: None,
        }
    }

    /// For a partition that is missing or forbidden, the aborted transactions are empty, not null.
    pub(crate) fn unknown(index: i32, error: ErrorCode) -> Self {
        Self {
            excerpt: Excerpt { aborted: Some(Vec::new()), ..Excerpt::default() },
            ..Self::failed(index, error)
        }
    }

    fn write(&self, frame: &mut FrameWriter, version: i16) {
        let mut out = fields(frame, version);
        out.i32(self.index).i16(self.error.map_or(0, |error| error.code()));
        out.i64(self.end_offset).i64(self.stable_offset);
        if version >= 5 {
            out.i64(self.start_offset);
        }
        match &self.excerpt.aborted {
            None => out.length(None),
            Some(aborted) => {
                out.array(aborted, |out, txn| out.i64(txn.producer_id).i64(txn.first_offset).end())
            }
        };
        if version >= 11 {
            out.i32(self.preferred_replica.unwrap_or(-1));
        }
        out.length(Some(self.excerpt.charged_bytes));
        for batch in &self.excerpt.batches {
            batch.share(frame);
        }
        if let Some((batch, length)) = &self.excerpt.partial {
            batch.share_start(frame, *length);
        }
        fields(frame, version).tagged_fields(&[
            self.diverging.map(|(epoch, offset)| {
                FieldWriter::tagged(0, |out| out.i32(epoch).i64(offset).end())
            }),
            self.leader.map(|(leader, epoch)| {
                FieldWriter::tagged(1, |out| out.i32(leader).i32(epoch).end())
            }),
        ]);
    }
}

fn fields(frame: &mut FrameWriter, version: i16) -> FieldWriter<'_> {
    FieldWriter::new(frame.buffer(), version >= FIRST_FLEXIBLE_VERSION)
}
