//! ElectLeaders: going back to the preferred leader, or giving an offline partition any leader.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use ktrial_wire::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::serve::{Serve, text};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::log::{Logs, Standing};
use crate::core::refusal::Refusal;
use crate::core::types::TopicPartition;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

impl Serve for ElectLeadersRequest {
    type Response = ElectLeadersResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<ElectLeadersResponse> {
        if ![PREFERRED, UNCLEAN].contains(&self.election_type) {
            return Some(self.refuse(call.version, ErrorCode::InvalidRequest));
        }
        let env = &mut *context.env;
        let indexes = |count: usize| (0..count as i32).collect();
        let everything = || {
            env.logs.topics().map(|topic| (topic.name.to_string(), indexes(topic.partitions.len())))
        };
        let wanted = named(self).unwrap_or_else(|| everything().collect());
        let mut response = answer(wanted, |topic, index| {
            call.check_partition(topic, index)?;
            elect(env, &TopicPartition::new(topic, index), self.election_type)
        });
        if self.topic_partitions.is_none() {
            let not_needed = ErrorCode::ElectionNotNeeded.code();
            for topic in &mut response.replica_election_results {
                topic.partition_result.retain(|result| result.error_code != not_needed);
            }
        }
        Some(response)
    }

    fn refuse(&self, version: i16, error: ErrorCode) -> ElectLeadersResponse {
        let response = answer(named(self).unwrap_or_default(), |_, _| Err(error.into()));
        response.with_error_code(if version >= 1 { error.code() } else { 0 })
    }

    fn error_codes(response: &ElectLeadersResponse) -> impl Iterator<Item = i16> {
        let topics = response.replica_election_results.iter();
        let results = topics.flat_map(|topic| &topic.partition_result);
        once(response.error_code).chain(results.map(|result| result.error_code))
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topic_partitions.iter().flatten().fold(Subject::default(), |subject, topic| {
            subject.with_partitions(&topic.topic, topic.partitions.iter().copied())
        })
    }
}

fn named(request: &ElectLeadersRequest) -> Option<Vec<(String, Vec<i32>)>> {
    let topics = request.topic_partitions.as_ref()?.iter();
    Some(topics.map(|topic| (topic.topic.to_string(), topic.partitions.clone())).collect())
}

fn elect(env: &mut Env, id: &TopicPartition, election_type: i8) -> Result<(), Refusal> {
    let missing = |error| Refusal::new(error, format!("there is no partition {id}"));
    let leadership = &env.logs.partition(id).map_err(missing)?.leadership;
    let replicas = leadership.replicas();
    let elected = match (election_type, leadership.leader()) {
        (UNCLEAN, None) => {
            replicas.best_candidate(&env.brokers, Standing::OutOfSync).ok_or_else(|| {
                let message = format!("no replica of {id} is running");
                Refusal::new(ErrorCode::EligibleLeadersNotAvailable, message)
            })?
        }
        (PREFERRED, leader) if leader != replicas.first().copied() => {
            let in_sync = |&broker: &_| replicas.standing_of(broker) == Standing::InSync;
            replicas.first().copied().filter(in_sync).ok_or_else(|| {
                let message = format!("the preferred leader of {id} is not in sync");
                Refusal::new(ErrorCode::PreferredLeaderNotAvailable, message)
            })?
        }
        _ => {
            return Err(Refusal::new(
                ErrorCode::ElectionNotNeeded,
                format!("{id} needs no election"),
            ));
        }
    };
    env.logs.elect(id, elected, &env.brokers, env.now);
    Ok(())
}

fn answer(
    wanted: Vec<(String, Vec<i32>)>,
    mut elect: impl FnMut(&str, i32) -> Result<(), Refusal>,
) -> ElectLeadersResponse {
    let topics = wanted.into_iter().map(|(topic, indexes)| {
        let results = indexes.into_iter().map(|index| {
            let refusal = elect(&topic, index).err();
            PartitionResult::default()
                .with_partition_id(index)
                .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.error.code()))
                .with_error_message(refusal.and_then(|refusal| refusal.message).map(Into::into))
        });
        ReplicaElectionResult::default()
            .with_partition_result(results.collect())
            .with_topic(text(&topic))
    });
    ElectLeadersResponse::default().with_replica_election_results(topics.collect())
}
