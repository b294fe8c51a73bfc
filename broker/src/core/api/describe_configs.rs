//! DescribeConfigs, for topics, brokers and groups. There are no loggers or subscriptions to metrics.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_configs_request::DescribeConfigsResource;
use ktrial_wire::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use ktrial_wire::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::serve::{Serve, text};
use super::{Call, Subject};
use crate::core::acl::{CLUSTER_NAME, ResourceType};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::log::{Logs, check_topic_name};
use crate::core::refusal::Refusal;
use crate::core::settings::{Described, Owner, Release};
use crate::core::types::BrokerId;

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

impl Serve for DescribeConfigsRequest {
    type Response = DescribeConfigsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DescribeConfigsResponse> {
        Some(answer(self, |resource| {
            check_resource(call, resource.resource_type, &resource.resource_name)?;
            describe(context.env, call, resource)
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeConfigsResponse {
        answer(self, |_| Err(error.into()))
    }

    fn error_codes(response: &DescribeConfigsResponse) -> impl Iterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        let topics = self.resources.iter().filter(|resource| resource.resource_type == TOPIC);
        topics.fold(Subject::default(), |subject, topic| subject.with_topic(&topic.resource_name))
    }
}

/// The resource whose ACLs decide who may see or change these settings.
pub(super) fn guarded_by(resource_type: i8, name: &str) -> Option<(ResourceType, &str)> {
    match resource_type {
        TOPIC => Some((ResourceType::Topic, name)),
        GROUP => Some((ResourceType::Group, name)),
        BROKER | BROKER_LOGGER | CLIENT_METRICS => Some((ResourceType::Cluster, CLUSTER_NAME)),
        _ => None,
    }
}

/// Fails if the authorizer or a fault rule denies the resource to this request.
pub(super) fn check_resource(call: &Call, resource_type: i8, name: &str) -> Result<(), ErrorCode> {
    match guarded_by(resource_type, name) {
        Some((ResourceType::Topic, topic)) => call.check_topic(topic),
        Some((guard, name)) => call.check_access(guard, name),
        None => Ok(()),
    }
}

fn describe(
    env: &Env,
    call: &Call,
    resource: &DescribeConfigsResource,
) -> Result<Vec<Described>, Refusal> {
    match (resource.resource_type, resource.resource_name.as_str()) {
        (TOPIC, name) => {
            check_topic_name(name)?;
            // Kafka sends this one error with an empty message.
            let topic = env.logs.topic(name).map_err(|error| Refusal::new(error, ""))?;
            Ok(env.settings.describe_topic(&topic.overrides))
        }
        (BROKER_LOGGER, id) if id.parse() == Ok(call.broker) => Ok(Vec::new()),
        (resource_type, name) => Ok(match owner(env, call, resource_type, name)? {
            Owner::Broker(id) => env.settings.describe_broker(id, &identity(env, id)),
            Owner::Group(id) => env.settings.describe_group(&id),
            Owner::Cluster | Owner::Features => env.settings.describe_cluster_wide(),
        }),
    }
}

/// Whose settings a resource that is not a topic stands for.
pub(super) fn owner(
    env: &Env,
    call: &Call,
    resource_type: i8,
    name: &str,
) -> Result<Owner, Refusal> {
    match (resource_type, name) {
        (BROKER, "") => Ok(Owner::Cluster),
        (BROKER, id) if id.parse() == Ok(call.broker) => Ok(Owner::Broker(call.broker)),
        (GROUP, id) if !id.is_empty() && env.settings.release > Release::V3_9 => {
            Ok(Owner::Group(id.to_owned()))
        }
        _ => Err(Refusal::new(ErrorCode::InvalidRequest, "name a topic, a group or this broker")),
    }
}

/// The settings that differ between brokers.
fn identity(env: &Env, id: BrokerId) -> Vec<(&'static str, String)> {
    let mut identity = vec![("broker.id", id.to_string()), ("node.id", id.to_string())];
    identity.extend(env.settings.rack_of(id).map(|rack| ("broker.rack", rack.to_owned())));
    identity
}

fn answer(
    request: &DescribeConfigsRequest,
    describe: impl Fn(&DescribeConfigsResource) -> Result<Vec<Described>, Refusal>,
) -> DescribeConfigsResponse {
    let results = request.resources.iter().map(|resource| {
        let result = DescribeConfigsResult::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone());
        let keys = resource.configuration_keys.as_deref().unwrap_or_default();
        match describe(resource) {
            Ok(mut settings) => {
                settings.retain(|setting| {
                    keys.is_empty() || keys.iter().any(|key| **key == *setting.name)
                });
                result
                    .with_configs(settings.iter().map(|setting| entry(setting, request)).collect())
            }
            Err(Refusal { error, message }) => {
                result.with_error_code(error.code()).with_error_message(message.map(Into::into))
            }
        }
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn entry(setting: &Described, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let origins = setting.origins.iter().filter(|_| request.include_synonyms);
    let documentation = setting.documentation().filter(|_| request.include_documentation);
    let synonyms = origins.map(|(name, value, source)| {
        DescribeConfigsSynonym::default()
            .with_name(text(name))
            .with_value(value.as_deref().map(text))
            .with_source(*source as i8)
    });
    DescribeConfigsResourceResult::default()
        .with_name(text(setting.name))
        .with_value(setting.value.as_deref().map(text))
        .with_read_only(setting.is_read_only)
        .with_is_sensitive(setting.is_sensitive)
        .with_config_source(setting.source() as i8)
        .with_config_type(setting.type_code)
        .with_synonyms(synonyms.collect())
        .with_documentation(documentation.map(Into::into))
}
