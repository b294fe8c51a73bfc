//! AlterConfigs and IncrementalAlterConfigs. The settings of topics, brokers and groups can change.

use ktrial_wire::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, alter_configs_response, incremental_alter_configs_response,
};
use ktrial_wire::{ErrorCode, StrBytes};

use super::describe_configs::{TOPIC, check_resource, owner};
use super::serve::{Serve, mentions};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::log::Logs;
use crate::core::metadata::MetadataRecord;
use crate::core::refusal::Refusal;
use crate::core::settings::{Level, Overrides};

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

/// The two requests have one shape and no common type. Only the incremental one keeps what a resource has.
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
                            let (changes, validate_only) = (&changes[..], self.validate_only);
                            let alteration = Alteration { changes, keep: $keep, validate_only };
                            match kind {
                                TOPIC => alteration.of_topic(context.env, call, name),
                                _ => alteration.of_other(context.env, call, kind, name),
                            }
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

/// What a request does to one resource.
struct Alteration<'a> {
    changes: &'a [Change<'a>],
    keep: bool,
    validate_only: bool,
}

impl Alteration<'_> {
    fn of_topic(&self, env: &mut Env, call: &Call, name: &str) -> Result<(), Refusal> {
        call.check_topic(name)?;
        let topic = env.logs.topic(name);
        let old = topic.map(|topic| topic.overrides.clone()).unwrap_or_default();
        let overrides = self.applied_to(old, env, Level::Topic)?;
        topic?;
        if !self.validate_only {
            let settings = env.settings.for_topic(&overrides);
            env.logs.reconfigure(name, overrides, settings, env.now);
        }
        Ok(())
    }

    /// A broker checks its own settings before its controller asks the authorizer.
    fn of_other(
        &self,
        env: &mut Env,
        call: &Call,
        resource_type: i8,
        name: &str,
    ) -> Result<(), Refusal> {
        let owner = owner(env, call, resource_type, name)?;
        let allowed = check_resource(call, resource_type, name);
        if owner.level() == Level::Group {
            allowed?;
        }
        let overrides = self.applied_to(env.settings.overrides_of(&owner), env, owner.level())?;
        env.settings.check_dynamic(&owner, &overrides)?;
        allowed?;
        if !self.validate_only {
            env.apply(MetadataRecord::Settings(owner, overrides));
        }
        Ok(())
    }

    fn applied_to(&self, old: Overrides, env: &Env, level: Level) -> Result<Overrides, Refusal> {
        let mut overrides = if self.keep { old } else { Overrides::default() };
        for change in self.changes {
            apply(env, level, &mut overrides, change)?;
        }
        Ok(overrides)
    }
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

fn apply(
    env: &Env,
    level: Level,
    overrides: &mut Overrides,
    change: &Change<'_>,
) -> Result<(), Refusal> {
    let &Change { name, operation, value } = change;
    let value = value.map_or("", |value| value.as_str());
    let value = match operation {
        SET => Ok(value.to_owned()),
        DELETE => {
            overrides.unset(name);
            return Ok(());
        }
        APPEND | SUBTRACT => {
            env.settings.edited_list(level, overrides, name, value, operation == APPEND)
        }
        _ => return Err(invalid("there is no such operation")),
    };
    let applied = value.and_then(|value| match level {
        Level::Topic => env.settings.set_for_topic(overrides, name, &value),
        _ => overrides.set(level, name, &value),
    });
    let code =
        if level == Level::Broker { ErrorCode::InvalidRequest } else { ErrorCode::InvalidConfig };
    applied.map_err(|error| Refusal::new(code, error.to_string()))
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
