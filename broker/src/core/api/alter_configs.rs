//! AlterConfigs and IncrementalAlterConfigs. Only a topic's settings can change.

use ktrial_wire::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, alter_configs_response, incremental_alter_configs_response,
};
use ktrial_wire::{ErrorCode, StrBytes};

use super::describe_configs::{TOPIC, check_resource};
use super::serve::{Serve, mentions};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::log::Logs;
use crate::core::refusal::Refusal;
use crate::core::settings::Overrides;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// What a request does to one setting.
struct Change<'a> {
    name: &'a str,
    operation: i8,
    value: Option<&'a StrBytes>,
}

/// The two requests have one shape and no common type. Only the incremental one keeps what a topic has.
macro_rules! serve {
    ($request:ty => $response:ident in $module:ident, keep: $keep:literal, $operation:expr) => {
        impl Serve for $request {
            type Response = $response;

            fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<$response> {
                let mentions = mentions(
                    self.resources.iter().map(|named| (named.resource_type, &named.resource_name)),
                );
                let mut response = self.refuse(call.version, ErrorCode::InvalidRequest);
                for (resource, result) in self.resources.iter().zip(&mut response.responses) {
                    let (kind, name) = (resource.resource_type, &resource.resource_name);
                    let changes = resource.configs.iter().map(|config| Change {
                        name: &config.name,
                        operation: $operation(config),
                        value: config.value.as_ref(),
                    });
                    let changes: Vec<_> = changes.collect();
                    let outcome = match mentions[&(kind, name)] {
                        1 => check_changes(&changes).and_then(|()| {
                            check_resource(call, kind, name)?;
                            alter(context.env, kind, name, &changes, $keep, self.validate_only)
                        }),
                        _ => Err(invalid("the resource is named twice")),
                    };
                    result.error_code =
                        outcome.as_ref().err().map_or(0, |refusal| refusal.error.code());
                    result.error_message =
                        outcome.err().and_then(|refusal| refusal.message).map(Into::into);
                }
                Some(response)
            }

            fn refuse(&self, _: i16, error: ErrorCode) -> $response {
                let results = self.resources.iter().map(|resource| {
                    $module::AlterConfigsResourceResponse::default()
                        .with_resource_type(resource.resource_type)
                        .with_resource_name(resource.resource_name.clone())
                        .with_error_code(error.code())
                });
                $response::default().with_responses(results.collect())
            }

            fn error_codes(response: &$response) -> impl Iterator<Item = i16> {
                response.responses.iter().map(|result| result.error_code)
            }

            fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
                let topics = self.resources.iter().filter(|named| named.resource_type == TOPIC);
                topics.fold(Subject::default(), |subject, named| {
                    subject.with_topic(&named.resource_name)
                })
            }
        }
    };
}

serve!(AlterConfigsRequest => AlterConfigsResponse in alter_configs_response, keep: false, |_| SET);
serve!(
    IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse in incremental_alter_configs_response,
    keep: true,
    |change: &ktrial_wire::messages::incremental_alter_configs_request::AlterableConfig| change.config_operation
);

fn alter(
    env: &mut Env,
    resource_type: i8,
    name: &StrBytes,
    changes: &[Change<'_>],
    keep: bool,
    validate_only: bool,
) -> Result<(), Refusal> {
    if resource_type != TOPIC {
        return Err(invalid("only a topic's settings can change while ktrial runs"));
    }
    let topic = env.logs.topic(name);
    let mut overrides =
        topic.ok().filter(|_| keep).map(|topic| topic.overrides.clone()).unwrap_or_default();
    for change in changes {
        apply(env, &mut overrides, change)?;
    }
    topic?;
    if !validate_only {
        let settings = env.settings.for_topic(&overrides);
        env.logs.reconfigure(name, overrides, settings, env.now);
    }
    Ok(())
}

fn check_changes(changes: &[Change<'_>]) -> Result<(), Refusal> {
    if mentions(changes.iter().map(|change| change.name)).len() < changes.len() {
        return Err(invalid("a setting is named twice"));
    }
    if changes.iter().any(|change| change.value.is_none() && change.operation != DELETE) {
        return Err(invalid("a setting has no value"));
    }
    Ok(())
}

fn apply(env: &Env, overrides: &mut Overrides, change: &Change<'_>) -> Result<(), Refusal> {
    let &Change { name, operation, value } = change;
    let value = value.map_or("", |value| value.as_str());
    let applied = match operation {
        SET => overrides.set_for_topic(name, value),
        DELETE => {
            overrides.unset(name);
            Ok(())
        }
        APPEND | SUBTRACT => overrides.edit_list(&env.settings, name, value, operation == APPEND),
        _ => return Err(invalid("there is no such operation")),
    };
    applied.map_err(|error| Refusal::new(ErrorCode::InvalidConfig, error.to_string()))
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
