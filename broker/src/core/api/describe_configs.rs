//! DescribeConfigs, for topics and brokers.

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
use crate::core::settings::Described;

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
            Ok(env.settings.describe_topic(&env.logs.topic(name)?.overrides))
        }
        (BROKER, "") => Ok(env.settings.describe_cluster_wide()),
        (BROKER, id) if id.parse() == Ok(call.broker) => Ok(env.settings.describe_broker()),
        _ => Err(Refusal::new(ErrorCode::InvalidRequest, "ask for a topic, or for this broker")),
    }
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
                let entry = |setting| {
                    entry(setting, request).with_read_only(resource.resource_type == BROKER)
                };
                result.with_configs(settings.iter().map(entry).collect())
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
    let documentation = setting.documentation.filter(|_| request.include_documentation);
    let synonyms = origins.map(|(name, value, source)| {
        DescribeConfigsSynonym::default()
            .with_name(text(name))
            .with_value(Some(text(value)))
            .with_source(*source as i8)
    });
    DescribeConfigsResourceResult::default()
        .with_name(text(setting.name))
        .with_value(Some(text(&setting.value)))
        .with_config_source(setting.source as i8)
        .with_config_type(setting.type_code)
        .with_synonyms(synonyms.collect())
        .with_documentation(documentation.map(Into::into))
}
