//! AlterClientQuotas.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::alter_client_quotas_request::EntryData;
use ktrial_wire::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, alter_client_quotas_response as answered,
};

use super::Call;
use super::serve::{Serve, mentions};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::metadata::MetadataRecord;
use crate::core::quotas::{QuotaEntity, QuotaValues};
use crate::core::refusal::Refusal;

/// A client chooses the names, and each is kept for good.
const MAX_ENTITIES: usize = 10_000;
const MAX_NAME_BYTES: usize = 1000;

impl Serve for AlterClientQuotasRequest {
    type Response = AlterClientQuotasResponse;

    fn serve(&self, _: &Call, context: &mut Context<'_>) -> Option<AlterClientQuotasResponse> {
        let env = &mut *context.env;
        let mentions = mentions(self.entries.iter().map(entity));
        Some(answer(self, |entry| {
            let entity = entity(entry);
            let names = entity.0.iter().filter_map(|(_, name)| name.as_ref());
            if names.map(String::len).any(|length| length > MAX_NAME_BYTES)
                || env.quotas.len() >= MAX_ENTITIES && !env.quotas.contains_key(&entity)
            {
                return Err(Refusal::new(
                    ErrorCode::PolicyViolation,
                    "ktrial has no room for this quota",
                ));
            }
            let values = match mentions[&entity] {
                1 => altered(env, &entity, entry),
                _ => Err("the entity is named twice"),
            };
            let values =
                values.map_err(|problem| Refusal::new(ErrorCode::InvalidRequest, problem))?;
            if !self.validate_only {
                env.apply(MetadataRecord::Quotas(entity, values));
            }
            Ok(())
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> AlterClientQuotasResponse {
        answer(self, |_| Err(error.into()))
    }

    fn error_codes(response: &AlterClientQuotasResponse) -> impl Iterator<Item = i16> {
        response.entries.iter().map(|entry| entry.error_code)
    }
}

fn entity(entry: &EntryData) -> QuotaEntity {
    let parts = entry.entity.iter();
    QuotaEntity::new(
        parts.map(|part| {
            (part.entity_type.to_string(), part.entity_name.as_deref().map(str::to_owned))
        }),
    )
}

fn altered(
    env: &Env,
    entity: &QuotaEntity,
    entry: &EntryData,
) -> Result<QuotaValues, &'static str> {
    if mentions(entry.ops.iter().map(|change| &change.key)).len() < entry.ops.len() {
        return Err("a quota is named twice");
    }
    entity.check()?;
    let mut values = env.quotas.get(entity).cloned().unwrap_or_default();
    for change in &entry.ops {
        if change.remove {
            values.remove(change.key.as_str());
        } else {
            entity.check_quota(&change.key, change.value)?;
            values.insert(change.key.to_string(), change.value);
        }
    }
    Ok(values)
}

fn answer(
    request: &AlterClientQuotasRequest,
    mut alter: impl FnMut(&EntryData) -> Result<(), Refusal>,
) -> AlterClientQuotasResponse {
    let entries = request.entries.iter().map(|entry| {
        let entity = entry.entity.iter().map(|part| {
            answered::EntityData::default()
                .with_entity_type(part.entity_type.clone())
                .with_entity_name(part.entity_name.clone())
        });
        let refusal = alter(entry).err();
        answered::EntryData::default()
            .with_entity(entity.collect())
            .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.error.code()))
            .with_error_message(refusal.and_then(|refusal| refusal.message).map(Into::into))
    });
    AlterClientQuotasResponse::default().with_entries(entries.collect())
}
