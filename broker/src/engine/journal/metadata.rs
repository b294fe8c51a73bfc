//! The frames for what Kafka keeps in its metadata log, apart from topics.

use ktrial_wire::{FieldReader, FieldWriter};

use super::credentials;
use crate::core::acl::{Acl, ResourcePattern};
use crate::core::metadata::MetadataRecord;
use crate::core::quotas::QuotaEntity;
use crate::core::settings::{Overrides, Owner};

const SCRAM_CREDENTIALS: i8 = 19;
const ACL_CREATED: i8 = 20;
const ACL_DELETED: i8 = 21;
const FEATURES: i8 = 22;
const CLUSTER_SETTINGS: i8 = 23;
const BROKER_SETTINGS: i8 = 24;
const GROUP_SETTINGS: i8 = 25;
const QUOTAS: i8 = 26;

pub(super) fn write(record: &MetadataRecord, fields: &mut FieldWriter<'_>) {
    match record {
        MetadataRecord::ScramCredentials(user, all) => {
            credentials::write(fields.i8(SCRAM_CREDENTIALS), user, all)
        }
        MetadataRecord::AclCreated(acl) => write_acl(acl, fields.i8(ACL_CREATED)),
        MetadataRecord::AclDeleted(acl) => write_acl(acl, fields.i8(ACL_DELETED)),
        MetadataRecord::Settings(owner, overrides) => {
            match owner {
                Owner::Features => fields.i8(FEATURES),
                Owner::Cluster => fields.i8(CLUSTER_SETTINGS),
                Owner::Broker(id) => fields.i8(BROKER_SETTINGS).i32(*id),
                Owner::Group(id) => fields.i8(GROUP_SETTINGS).string(id),
            };
            fields.array(overrides.iter(), |fields, (name, value)| {
                _ = fields.string(name).string(value)
            });
        }
        MetadataRecord::Quotas(entity, values) => {
            fields.i8(QUOTAS).array(&entity.0, |fields, (entity_type, name)| {
                fields.string(entity_type).nullable_string(name.as_deref());
            });
            fields.array(values.iter(), |fields, (key, value)| {
                _ = fields.string(key).i64(value.to_bits() as i64)
            });
        }
    }
}

/// `None` if the frame is of no such kind, or makes no sense.
pub(super) fn read(kind: i8, fields: &mut FieldReader) -> Option<MetadataRecord> {
    match kind {
        SCRAM_CREDENTIALS => credentials::read(fields).ok(),
        ACL_CREATED => read_acl(fields).map(MetadataRecord::AclCreated),
        ACL_DELETED => read_acl(fields).map(MetadataRecord::AclDeleted),
        FEATURES => read_settings(Owner::Features, fields),
        CLUSTER_SETTINGS => read_settings(Owner::Cluster, fields),
        BROKER_SETTINGS => read_settings(Owner::Broker(fields.i32().ok()?), fields),
        GROUP_SETTINGS => read_settings(Owner::Group(fields.string().ok()?), fields),
        QUOTAS => read_quotas(fields),
        _ => None,
    }
}

fn write_acl(acl: &Acl, fields: &mut FieldWriter<'_>) {
    let pattern = &acl.pattern;
    fields.i8(pattern.resource_type as i8).string(&pattern.name).i8(pattern.pattern_type());
    fields.string(&acl.principal).string(&acl.host);
    fields.i8(acl.operation as i8).i8(acl.permission_type());
}

fn read_acl(fields: &mut FieldReader) -> Option<Acl> {
    let pattern =
        ResourcePattern::from_codes(fields.i8().ok()?, &fields.string().ok()?, fields.i8().ok()?)?;
    let (principal, host) = (fields.string().ok()?, fields.string().ok()?);
    let acl = Acl::from_codes(pattern, &principal, &host, fields.i8().ok()?, fields.i8().ok()?)?;
    acl.validate().is_ok().then_some(acl)
}

fn read_settings(owner: Owner, fields: &mut FieldReader) -> Option<MetadataRecord> {
    let mut overrides = Overrides::default();
    for (name, value) in fields.array(|fields| Ok((fields.string()?, fields.string()?))).ok()? {
        overrides.set(owner.level(), &name, &value).ok()?;
    }
    Some(MetadataRecord::Settings(owner, overrides))
}

fn read_quotas(fields: &mut FieldReader) -> Option<MetadataRecord> {
    let names = fields.array(|fields| Ok((fields.string()?, fields.nullable_string()?))).ok()?;
    let values =
        fields.array(|fields| Ok((fields.string()?, f64::from_bits(fields.i64()? as u64)))).ok()?;
    Some(MetadataRecord::Quotas(QuotaEntity::new(names), values.into_iter().collect()))
}
