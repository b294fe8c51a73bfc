//! Fetch. No fetch session is ever granted, which the protocol allows, so every fetch is full.

use std::iter::once;

use ktrial_wire::messages::FetchRequest;
use ktrial_wire::{EncodeError, ErrorCode, Frame};

use super::serve::{Outbound, Serve};
use super::{Api, Call, Subject};
use crate::core::context::Context;
use crate::core::fetch::{FetchReply, Fetched, FetchedTopic, Plan};
use crate::core::log::Logs;
use crate::core::types::Isolation;

/// The session epochs of a full fetch: one that wants no session, and one that asks for a new one.
const FULL_FETCH_EPOCHS: [i32; 2] = [-1, 0];

impl Serve for FetchRequest {
    type Response = FetchReply;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<FetchReply> {
        if !FULL_FETCH_EPOCHS.contains(&self.session_epoch) {
            return Some(FetchReply {
                error: Some(ErrorCode::FetchSessionIdNotFound),
                ..FetchReply::default()
            });
        }
        let Some(isolation) = Isolation::from_level(self.isolation_level) else {
            return Some(self.refuse(call.version, ErrorCode::UnknownServerError));
        };
        let denied = |topic: &str, index| call.check_partition(topic, index).err();
        let plan = Plan::new(self, call.broker, call.version, isolation, context.env, denied);
        if self.max_wait_ms <= 0 || plan.is_ready(context.env) {
            return Some(plan.read(context.env));
        }
        context.fetches.park(
            call.ticket,
            plan,
            context.env.now.saturating_add(self.max_wait_ms.into()),
        );
        None
    }

    /// Only errors about the session go at the top: a client drops a response that has one there.
    fn refuse(&self, _: i16, error: ErrorCode) -> FetchReply {
        let topics = self.topics.iter().map(|topic| FetchedTopic {
            name: topic.topic.as_str().into(),
            id: topic.topic_id,
            partitions: topic
                .partitions
                .iter()
                .map(|wanted| Fetched::failed(wanted.partition, error))
                .collect(),
        });
        FetchReply {
            error: Api::Fetch.fails_whole_with(error).then_some(error),
            topics: topics.collect(),
            ..FetchReply::default()
        }
    }

    fn error_codes(reply: &FetchReply) -> impl Iterator<Item = i16> {
        let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        once(reply.error)
            .chain(partitions.map(|fetched| fetched.error))
            .flatten()
            .map(|error| error.code())
    }

    fn subject<'a>(&'a self, logs: &'a Logs) -> Subject<'a> {
        self.topics.iter().fold(Subject::default(), |subject, topic| {
            let known = logs.find_topic(&topic.topic, topic.topic_id);
            let name = known.map_or(topic.topic.as_str(), |known| &known.name);
            subject.with_partitions(name, topic.partitions.iter().map(|wanted| wanted.partition))
        })
    }
}

impl Outbound for FetchReply {
    fn write(&self, version: i16, correlation_id: i32) -> Result<Frame, EncodeError> {
        self.encode(version, correlation_id)
    }
}
