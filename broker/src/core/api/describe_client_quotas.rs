//! DescribeClientQuotas.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_client_quotas_request::ComponentData;
use ktrial_wire::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use ktrial_wire::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::Call;
use super::serve::{Serve, text};
use crate::core::context::Context;
use crate::core::quotas::{CLIENT_ID, IP, QuotaEntity, QuotaValues, USER};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const SPECIFIED: i8 = 2;

impl Serve for DescribeClientQuotasRequest {
    type Response = DescribeClientQuotasResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        if let Err(error) = check(&self.components) {
            return Some(self.refuse(call.version, error));
        }
        let wanted = context.env.quotas.iter().filter(|(entity, _)| {
            self.components.iter().all(|component| matches(component, entity))
                && (!self.strict || entity.0.len() == self.components.len())
        });
        let entries = wanted.map(|(entity, values)| describe(entity, values));
        Some(Self::Response::default().with_entries(Some(entries.collect())))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        Self::Response::default()
            .with_error_code(error.code())
            .with_error_message(None)
            .with_entries(None)
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}

fn check(components: &[ComponentData]) -> Result<(), ErrorCode> {
    let mut types = Vec::new();
    for ComponentData { entity_type, match_type, _match: name, .. } in components {
        let entity_type = entity_type.as_str();
        if entity_type.is_empty() || types.contains(&entity_type) {
            return Err(ErrorCode::InvalidRequest);
        }
        if ![USER, CLIENT_ID, IP].contains(&entity_type) {
            return Err(ErrorCode::UnsupportedVersion);
        }
        if !matches!((*match_type, name), (EXACT, Some(_)) | (DEFAULT | SPECIFIED, None)) {
            return Err(ErrorCode::InvalidRequest);
        }
        types.push(entity_type);
    }
    if types.contains(&IP) && types.len() > 1 { Err(ErrorCode::InvalidRequest) } else { Ok(()) }
}

fn matches(component: &ComponentData, entity: &QuotaEntity) -> bool {
    let name = entity.name_by(&component.entity_type);
    name.is_some_and(|name| {
        component.match_type == SPECIFIED || name == component._match.as_deref()
    })
}

fn describe(entity: &QuotaEntity, values: &QuotaValues) -> EntryData {
    let names = entity.0.iter().map(|(entity_type, name)| {
        EntityData::default()
            .with_entity_type(text(entity_type))
            .with_entity_name(name.as_deref().map(text))
    });
    let values = values
        .iter()
        .map(|(key, value)| ValueData::default().with_key(text(key)).with_value(*value));
    EntryData::default().with_entity(names.collect()).with_values(values.collect())
}
