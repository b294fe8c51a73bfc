//! CreatePartitions.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::create_partitions_request::CreatePartitionsTopic;
use ktrial_wire::messages::create_partitions_response::CreatePartitionsTopicResult;
use ktrial_wire::messages::{CreatePartitionsRequest, CreatePartitionsResponse, TopicName};

use super::serve::{Serve, mentions};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::controller::Placement;
use crate::core::env::Env;
use crate::core::log::{InternalTopic, Logs};
use crate::core::refusal::Refusal;

impl Serve for CreatePartitionsRequest {
    type Response = CreatePartitionsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<CreatePartitionsResponse> {
        let env = &mut *context.env;
        let mut mentions = mentions(self.topics.iter().map(|topic| &topic.name));
        let results = self.topics.iter().filter_map(|topic| {
            let placed = match mentions.remove(&topic.name)? {
                1 => call
                    .check_topic(&topic.name)
                    .map_err(Refusal::from)
                    .and_then(|()| place(env, topic)),
                _ => Err(Refusal::new(ErrorCode::InvalidRequest, "the topic is named twice")),
            };
            if let Some(placement) = placed.as_ref().ok().filter(|_| !self.validate_only) {
                env.logs.add_partitions(&topic.name, placement.clone(), &env.brokers);
            }
            Some(result(&topic.name, placed.err()))
        });
        Some(CreatePartitionsResponse::default().with_results(results.collect()))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> CreatePartitionsResponse {
        let results = self.topics.iter().map(|topic| result(&topic.name, Some(error.into())));
        CreatePartitionsResponse::default().with_results(results.collect())
    }

    fn error_codes(response: &CreatePartitionsResponse) -> impl Iterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics
            .iter()
            .fold(Subject::default(), |subject, topic| subject.with_topic(&topic.name))
    }
}

fn place(env: &Env, wanted: &CreatePartitionsTopic) -> Result<Placement, Refusal> {
    let topic = env.logs.topic(&wanted.name)?;
    if InternalTopic::named(&topic.name).is_some() {
        return Err(Refusal::new(ErrorCode::PolicyViolation, "an internal topic cannot grow"));
    }
    let replicas = topic.partition(0)?.leadership.replicas().len();
    let additional = wanted.count.saturating_sub(topic.partitions.len() as i32);
    if additional < 1 {
        let message = format!("the topic has {} partitions; ask for more", topic.partitions.len());
        return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
    }
    let Some(chosen) = &wanted.assignments else { return env.place(additional, replicas as i16) };
    if chosen.len() != additional as usize
        || chosen.iter().any(|assignment| assignment.broker_ids.len() != replicas)
    {
        let message = format!("assign {replicas} replicas to each of {additional} new partitions");
        return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
    }
    let placement = chosen
        .iter()
        .map(|assignment| assignment.broker_ids.iter().map(|id| id.0).collect())
        .collect();
    env.check_placement(&placement).map(|()| placement)
}

fn result(name: &TopicName, refusal: Option<Refusal>) -> CreatePartitionsTopicResult {
    CreatePartitionsTopicResult::default()
        .with_name(name.clone())
        .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.error.code()))
        .with_error_message(refusal.and_then(|refusal| refusal.message).map(Into::into))
}
