//! ListConfigResources. Version 0 lists only subscriptions to client metrics, and there are none.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::list_config_resources_response::ConfigResource;
use ktrial_wire::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::Call;
use super::describe_configs::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use super::serve::Serve;
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::settings::Owner;

const RESOURCE_TYPES: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

impl Serve for ListConfigResourcesRequest {
    type Response = ListConfigResourcesResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        let named = &self.resource_types;
        if !named.iter().all(|resource_type| RESOURCE_TYPES.contains(resource_type)) {
            return Some(self.refuse(call.version, ErrorCode::UnsupportedVersion));
        }
        let wanted = RESOURCE_TYPES
            .into_iter()
            .filter(|it| call.version > 0 && (named.is_empty() || named.contains(it)));
        let resources = wanted.flat_map(|resource_type| {
            names(context.env, resource_type).into_iter().map(move |name| {
                ConfigResource::default()
                    .with_resource_type(resource_type)
                    .with_resource_name(name.into())
            })
        });
        Some(Self::Response::default().with_config_resources(resources.collect()))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        Self::Response::default().with_error_code(error.code())
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}

fn names(env: &Env, resource_type: i8) -> Vec<String> {
    let group = |(owner, _): (&Owner, _)| match owner {
        Owner::Group(id) => Some(id.clone()),
        _ => None,
    };
    match resource_type {
        TOPIC => env.logs.topics().map(|topic| topic.name.to_string()).collect(),
        BROKER | BROKER_LOGGER => {
            env.brokers.all().iter().map(|broker| broker.id.to_string()).collect()
        }
        GROUP => env.settings.dynamic().filter_map(group).collect(),
        _ => Vec::new(),
    }
}
