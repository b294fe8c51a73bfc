//! AlterPartitionReassignments. A new replica on a running broker catches up at once, so a
//! reassignment lasts only while one of its brokers is stopped.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::alter_partition_reassignments_request::ReassignablePartition;
use ktrial_wire::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use ktrial_wire::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::serve::{Serve, mentions};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::log::Logs;
use crate::core::refusal::Refusal;
use crate::core::types::{BrokerId, TopicPartition};

impl Serve for AlterPartitionReassignmentsRequest {
    type Response = AlterPartitionReassignmentsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        let env = &mut *context.env;
        Some(answer(self, |topic, wanted| {
            call.check_partition(topic, wanted.partition_index)?;
            let id = TopicPartition::new(topic, wanted.partition_index);
            let missing = |error| Refusal::new(error, format!("there is no partition {id}"));
            env.logs.partition(&id).map_err(missing)?;
            match &wanted.replicas {
                Some(target) => {
                    let target = target.iter().map(|broker| broker.0).collect();
                    reassign(env, &id, target, self.allow_replication_factor_change)
                }
                None => cancel(env, &id),
            }
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        answer(self, |_, _| Err(error.into())).with_error_code(error.code())
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        let results = response.responses.iter().flat_map(|topic| &topic.partitions);
        once(response.error_code).chain(results.map(|result| result.error_code))
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics.iter().fold(Subject::default(), |subject, topic| {
            let indexes = topic.partitions.iter().map(|wanted| wanted.partition_index);
            subject.with_partitions(&topic.name, indexes)
        })
    }
}

fn reassign(
    env: &mut Env,
    id: &TopicPartition,
    target: Vec<BrokerId>,
    may_change_count: bool,
) -> Result<(), Refusal> {
    let invalid = |problem| Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, problem));
    if target.is_empty() {
        return invalid("a partition needs at least one replica");
    } else if target.iter().any(|&broker| env.brokers.get(broker).is_none()) {
        return invalid("a replica is not a broker of this cluster");
    } else if mentions(&target).len() < target.len() {
        return invalid("a broker is listed twice for one partition");
    }
    let replicas = env.logs.partition(id)?.leadership.replicas();
    let count = replicas.len() - replicas.reassignment().map_or(0, |it| it.removing.len());
    if !may_change_count && target.len() != count {
        let message = format!("{id} would go from {count} replicas to {}", target.len());
        return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
    }
    env.logs.reassign(id, target, &env.brokers, env.now);
    Ok(())
}

fn cancel(env: &mut Env, id: &TopicPartition) -> Result<(), Refusal> {
    let topic = env.logs.topic(&id.topic)?;
    let replicas = topic.partition(id.index)?.leadership.replicas();
    let Some(reassignment) = replicas.reassignment() else {
        let message = format!("{id} is not being reassigned");
        return Err(Refusal::new(ErrorCode::NoReassignmentInProgress, message));
    };
    let only_new_are_in_sync =
        replicas.in_sync().all(|broker| reassignment.adding.contains(&broker));
    if only_new_are_in_sync && !topic.settings.unclean_election {
        let message = format!("none of the old replicas of {id} is in sync");
        return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
    }
    env.logs.cancel_reassignment(id, &env.brokers, env.now);
    Ok(())
}

fn answer(
    request: &AlterPartitionReassignmentsRequest,
    mut alter: impl FnMut(&str, &ReassignablePartition) -> Result<(), Refusal>,
) -> AlterPartitionReassignmentsResponse {
    let topics = request.topics.iter().map(|topic| {
        let results = topic.partitions.iter().map(|wanted| {
            let refusal = alter(&topic.name, wanted).err();
            ReassignablePartitionResponse::default()
                .with_partition_index(wanted.partition_index)
                .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.error.code()))
                .with_error_message(refusal.and_then(|refusal| refusal.message).map(Into::into))
        });
        ReassignableTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(results.collect())
    });
    AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(request.allow_replication_factor_change)
        .with_error_message(None)
        .with_responses(topics.collect())
}
