//! TxnOffsetCommit. From version 5 it adds the group to the transaction itself.

use std::sync::Arc;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::txn_offset_commit_request::TxnOffsetCommitRequestPartition;
use ktrial_wire::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use ktrial_wire::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::groups::{Outcomes, check_group_id, claim, commit_offsets, new_offset, with_group};
use super::serve::Serve;
use super::{Call, Subject};
use crate::core::context::{Context, TxnSupport, TxnWrite};
use crate::core::log::{InternalTopic, Logs};
use crate::core::settings::Release;
use crate::core::types::{Producer, TopicPartition};

const FIRST_VERSION_WITH_TXN_V2: i16 = 5;
const NO_SEQUENCE: i32 = -1;

impl Serve for TxnOffsetCommitRequest {
    type Response = TxnOffsetCommitResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<TxnOffsetCommitResponse> {
        let claim = claim(&self.member_id, &self.group_instance_id, self.generation_id);
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let offsets = partitions(self).map(|(id, sent)| {
            (
                id,
                new_offset(
                    context.env,
                    sent.committed_offset,
                    sent.committed_leader_epoch,
                    &sent.committed_metadata,
                ),
            )
        });
        let offsets = offsets.collect();
        Some(response(commit_offsets(context, call, offsets, |context, offsets| {
            // Kafka 3.9 makes the group before it looks at anything else.
            if context.env.settings.release == Release::V3_9 {
                with_group(context, call, &self.group_id, |group| {
                    group.create_if_missing();
                    Ok(())
                })?;
            }
            verify_transaction(context, call, &self.group_id, &self.transactional_id, producer)?;
            with_group(context, call, &self.group_id, |group| {
                group.commit_in(producer, claim, offsets)
            })
        })))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> TxnOffsetCommitResponse {
        response(Outcomes::all_failed(partitions(self).map(|(id, _)| id), error))
    }

    fn error_codes(response: &TxnOffsetCommitResponse) -> impl Iterator<Item = i16> {
        response
            .topics
            .iter()
            .flat_map(|topic| &topic.partitions)
            .map(|partition| partition.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        let ids = Subject::default().with_transactional_id(&self.transactional_id);
        self.topics.iter().fold(ids.with_group(&self.group_id), |subject, topic| {
            subject.with_partitions(
                &topic.name,
                topic.partitions.iter().map(|one| one.partition_index),
            )
        })
    }
}

/// Asks the transaction's coordinator about the write to the group's partition of the log.
fn verify_transaction(
    context: &mut Context<'_>,
    call: &Call,
    group: &str,
    transactional_id: &str,
    producer: Producer,
) -> Result<(), ErrorCode> {
    check_group_id(group)?;
    let partition = context.env.state_partition(InternalTopic::Offsets, group)?.id.clone();
    context.env.check_coordinator(InternalTopic::Offsets, group, call.broker)?;
    let support = TxnSupport::of(call.version, FIRST_VERSION_WITH_TXN_V2);
    let write = TxnWrite { partition, first_sequence: NO_SEQUENCE };
    let outcomes = context.verify_writes(transactional_id, producer, &[write], support);
    outcomes.into_iter().try_for_each(|outcome| outcome.map_err(|refusal| refusal.error))
}

fn response(outcomes: Outcomes) -> TxnOffsetCommitResponse {
    let partition = |(index, error_code)| {
        TxnOffsetCommitResponsePartition::default()
            .with_partition_index(index)
            .with_error_code(error_code)
    };
    let topics = outcomes.by_topic().map(|(name, partitions)| {
        TxnOffsetCommitResponseTopic::default()
            .with_name(name)
            .with_partitions(partitions.into_iter().map(partition).collect())
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}

fn partitions(
    request: &TxnOffsetCommitRequest,
) -> impl Iterator<Item = (TopicPartition, &TxnOffsetCommitRequestPartition)> {
    request.topics.iter().flat_map(|topic| {
        let name: Arc<str> = topic.name.as_str().into();
        topic.partitions.iter().map(move |one| {
            (TopicPartition { topic: name.clone(), index: one.partition_index }, one)
        })
    })
}
