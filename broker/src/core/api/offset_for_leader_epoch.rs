//! OffsetForLeaderEpoch: where an earlier leader's part of the log ends.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use ktrial_wire::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use ktrial_wire::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::serve::{Serve, code_of, led_partition};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::Logs;

impl Serve for OffsetForLeaderEpochRequest {
    type Response = OffsetForLeaderEpochResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        Some(answer(self, |topic, wanted| {
            let partition = led_partition(
                context.env,
                call,
                topic,
                wanted.partition,
                wanted.current_leader_epoch,
            )?;
            Ok(partition.end_of_epoch(wanted.leader_epoch))
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        answer(self, |_, _| Err(error))
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics.iter().fold(Subject::default(), |subject, topic| {
            subject.with_partitions(
                &topic.topic,
                topic.partitions.iter().map(|wanted| wanted.partition),
            )
        })
    }
}

fn answer(
    request: &OffsetForLeaderEpochRequest,
    find: impl Fn(&str, &OffsetForLeaderPartition) -> Result<Option<(i32, i64)>, ErrorCode>,
) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let found = find(&topic.topic, wanted);
            let (epoch, end_offset) = found.ok().flatten().unwrap_or((-1, -1));
            EpochEndOffset::default()
                .with_partition(wanted.partition)
                .with_error_code(code_of(&found))
                .with_leader_epoch(epoch)
                .with_end_offset(end_offset)
        });
        OffsetForLeaderTopicResult::default()
            .with_topic(topic.topic.clone())
            .with_partitions(partitions.collect())
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}
