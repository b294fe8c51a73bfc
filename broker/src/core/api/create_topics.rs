//! CreateTopics.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::create_topics_request::CreatableTopic;
use ktrial_wire::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use ktrial_wire::messages::{CreateTopicsRequest, CreateTopicsResponse};
use ktrial_wire::sorted::SortedMap;

use super::serve::{Serve, mentions, text};
use super::{Call, Subject};
use crate::core::acl::{AclOperation, ResourceType};
use crate::core::context::Context;
use crate::core::controller::{DEFAULT, Placement};
use crate::core::env::Env;
use crate::core::log::Logs;
use crate::core::refusal::Refusal;
use crate::core::settings::Overrides;

/// The most that Kafka's controller creates in one request.
const MAX_PARTITIONS_PER_REQUEST: i64 = 10_000;
pub(super) const METADATA_LOG: &str = "__cluster_metadata";

impl Serve for CreateTopicsRequest {
    type Response = CreateTopicsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<CreateTopicsResponse> {
        let env = &mut *context.env;
        let size = |topic: &CreatableTopic| match (topic.assignments.len(), topic.num_partitions) {
            (0, -1) => env.settings.num_partitions.into(),
            (0, partitions) => partitions.max(0).into(),
            (assigned, _) => assigned as i64,
        };
        let mut mentions = mentions(self.topics.iter().map(|topic| &topic.name));
        let distinct = self.topics.iter().filter(|topic| {
            mentions[&topic.name] == 1
                && call.check_access(ResourceType::Topic, &topic.name).is_ok()
        });
        if distinct.map(size).sum::<i64>() > MAX_PARTITIONS_PER_REQUEST {
            return Some(self.refuse(call.version, ErrorCode::PolicyViolation));
        }
        let results = self.topics.iter().filter_map(|topic| {
            let created = match mentions.remove(&topic.name)? {
                _ if topic.name.as_str() == METADATA_LOG => Err(invalid("that name is reserved")),
                1 => call
                    .check_topic(&topic.name)
                    .map_err(Refusal::from)
                    .and_then(|()| create(env, topic, self.validate_only))
                    .map(|created| disclose(env, call, &topic.name, created)),
                _ => Err(invalid("the request names this topic more than once")),
            };
            Some(created.unwrap_or_else(failed).with_name(topic.name.clone()))
        });
        Some(CreateTopicsResponse::default().with_topics(results.collect()))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> CreateTopicsResponse {
        let results =
            self.topics.iter().map(|topic| failed(error.into()).with_name(topic.name.clone()));
        CreateTopicsResponse::default().with_topics(results.collect())
    }

    fn error_codes(response: &CreateTopicsResponse) -> impl Iterator<Item = i16> {
        response.topics.iter().map(|topic| topic.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics
            .iter()
            .fold(Subject::default(), |subject, topic| subject.with_topic(&topic.name))
    }
}

fn create(
    env: &mut Env,
    topic: &CreatableTopic,
    validate_only: bool,
) -> Result<CreatableTopicResult, Refusal> {
    env.check_new_topic_name(&topic.name)?;
    let overrides = overrides(env, topic)?;
    let placement = match topic.assignments.is_empty() {
        true => env.place(topic.num_partitions, topic.replication_factor)?,
        false => chosen_placement(env, topic)?,
    };
    let configs = env.settings.describe_topic(&overrides).into_iter().map(|setting| {
        CreatableTopicConfigs::default()
            .with_name(text(setting.name))
            .with_config_source(setting.source() as i8)
            .with_value(overrides.get(setting.name).map(text).or(setting.value.map(Into::into)))
    });
    let result = CreatableTopicResult::default()
        .with_error_message(None)
        .with_num_partitions(placement.len() as i32)
        .with_replication_factor(placement.first().map_or(0, Vec::len) as i16)
        .with_configs(Some(configs.collect()));
    Ok(result.with_topic_id(match validate_only {
        true => env.ids.uuid(),
        false => env.insert_topic(&topic.name, placement, overrides),
    }))
}

/// A topic's creator is not told of its settings unless it may describe them.
fn disclose(
    env: &Env,
    call: &Call,
    name: &str,
    created: CreatableTopicResult,
) -> CreatableTopicResult {
    if env.authorizer.allows(
        call.requester(),
        AclOperation::DescribeConfigs,
        ResourceType::Topic,
        name,
    ) {
        return created;
    }
    let code = if call.version >= 5 { ErrorCode::TopicAuthorizationFailed.code() } else { 0 };
    CreatableTopicResult::default()
        .with_error_message(None)
        .with_topic_id(created.topic_id)
        .with_topic_config_error_code(code)
}

fn overrides(env: &Env, topic: &CreatableTopic) -> Result<Overrides, Refusal> {
    let mut overrides = Overrides::default();
    // Of two values for one setting, only the last is checked.
    let last: SortedMap<_, _> =
        topic.configs.iter().map(|config| (&config.name, &config.value)).collect();
    for config in &topic.configs {
        let set = match config.value.as_ref().and(last[&config.name].as_ref()) {
            Some(value) => env
                .settings
                .set_for_topic(&mut overrides, &config.name, value)
                .map_err(|error| error.to_string()),
            None => Err(format!("{} has no value", config.name)),
        };
        set.map_err(|message| Refusal::new(ErrorCode::InvalidConfig, message))?;
    }
    Ok(overrides)
}

fn chosen_placement(env: &Env, topic: &CreatableTopic) -> Result<Placement, Refusal> {
    if topic.replication_factor != DEFAULT || topic.num_partitions != i32::from(DEFAULT) {
        return Err(invalid("with an assignment, the partition and replica counts must be -1"));
    }
    let mut assignments: Vec<_> = topic.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if !assignments.iter().zip(0..).all(|(assignment, index)| assignment.partition_index == index) {
        let message = "the partitions must be numbered from 0, without gaps or repeats";
        return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, message));
    }
    let placement = assignments
        .iter()
        .map(|chosen| chosen.broker_ids.iter().map(|id| id.0).collect())
        .collect();
    env.check_placement(&placement)?;
    Ok(placement)
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}

fn failed(refusal: Refusal) -> CreatableTopicResult {
    CreatableTopicResult::default()
        .with_error_code(refusal.error.code())
        .with_error_message(refusal.message.map(Into::into))
}
