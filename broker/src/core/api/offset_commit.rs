//! OffsetCommit.

use std::sync::Arc;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::offset_commit_request::OffsetCommitRequestPartition;
use ktrial_wire::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use ktrial_wire::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::groups::{Outcomes, claim, commit_offsets, new_offset};
use super::serve::Serve;
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::group::Offset;
use crate::core::log::Logs;
use crate::core::types::TopicPartition;

impl Serve for OffsetCommitRequest {
    type Response = OffsetCommitResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<OffsetCommitResponse> {
        let claim =
            claim(&self.member_id, &self.group_instance_id, self.generation_id_or_member_epoch);
        let retention = Some(self.retention_time_ms).filter(|retention| *retention != -1);
        let expires_at = retention.map(|retention| context.env.now.wrapping_add(retention));
        let offsets = partitions(self).map(|(id, sent)| {
            let offset = new_offset(
                context.env,
                sent.committed_offset,
                sent.committed_leader_epoch,
                &sent.committed_metadata,
            );
            (id, Offset { expires_at, ..offset })
        });
        let offsets = offsets.collect();
        Some(response(commit_offsets(context, call, offsets, |context, offsets| {
            context.groups.serve(context.env, call.broker, &self.group_id, |group| {
                group.commit(claim, call.version, offsets)
            })
        })))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> OffsetCommitResponse {
        response(Outcomes::all_failed(partitions(self).map(|(id, _)| id), error))
    }

    fn error_codes(response: &OffsetCommitResponse) -> impl Iterator<Item = i16> {
        response
            .topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .map(|partition| partition.error_code)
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

fn response(outcomes: Outcomes) -> OffsetCommitResponse {
    let partition = |(index, error_code)| {
        OffsetCommitResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(error_code)
    };
    let topics = outcomes.by_topic().map(|(name, partitions)| {
        OffsetCommitResponseTopic::default()
            .with_name(name)
            .with_partitions(partitions.into_iter().map(partition).collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

fn partitions(
    request: &OffsetCommitRequest,
) -> impl Iterator<Item = (TopicPartition, &OffsetCommitRequestPartition)> {
    request.topics.iter().flat_map(|topic| {
        let name: Arc<str> = topic.name.as_str().into();
        topic.partitions.iter().map(move |one| {
            (TopicPartition { topic: name.clone(), index: one.partition_index }, one)
        })
    })
}
