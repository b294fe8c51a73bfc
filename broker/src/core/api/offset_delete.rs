//! OffsetDelete.

use std::iter::once;
use std::sync::Arc;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use ktrial_wire::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::groups::{Outcomes, with_group};
use super::serve::Serve;
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::Logs;
use crate::core::types::TopicPartition;

impl Serve for OffsetDeleteRequest {
    type Response = OffsetDeleteResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<OffsetDeleteResponse> {
        let mut outcomes = Outcomes::default();
        let known: Vec<_> =
            partitions(self).filter(|id| outcomes.screen(call, &context.env.logs, id)).collect();
        Some(
            match with_group(context, call, &self.group_id, |group| group.delete_offsets(&known)) {
                Ok(deleted) => {
                    for (id, outcome) in known.into_iter().zip(deleted) {
                        outcomes.push(id, outcome);
                    }
                    response(outcomes)
                }
                Err(error) => self.refuse(call.version, error),
            },
        )
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> OffsetDeleteResponse {
        OffsetDeleteResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &OffsetDeleteResponse) -> impl Iterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        once(response.error_code).chain(partitions.map(|partition| partition.error_code))
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics.iter().fold(Subject::default().with_group(&self.group_id), |subject, topic| {
            subject.with_partitions(
                &topic.name,
                topic.partitions.iter().map(|one| one.partition_index),
            )
        })
    }
}

fn response(outcomes: Outcomes) -> OffsetDeleteResponse {
    let partition = |(index, error_code)| {
        OffsetDeleteResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(error_code)
    };
    let topics = outcomes.by_topic().map(|(name, partitions)| {
        OffsetDeleteResponseTopic::default()
            .with_name(name)
            .with_partitions(partitions.into_iter().map(partition).collect())
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}

fn partitions(request: &OffsetDeleteRequest) -> impl Iterator<Item = TopicPartition> {
    request.topics.iter().flat_map(|topic| {
        let name: Arc<str> = topic.name.as_str().into();
        topic
            .partitions
            .iter()
            .map(move |one| TopicPartition { topic: name.clone(), index: one.partition_index })
    })
}
