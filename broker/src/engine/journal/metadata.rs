//! The frames for what Kafka keeps in its metadata log, apart from topics.

use ktrial_wire::{FieldReader, FieldWriter};

use super::credentials;
use crate::core::acl::{Acl, ResourcePattern};
use crate::core::metadata::MetadataRecord;

const SCRAM_CREDENTIALS: i8 = 19;
const ACL_CREATED: i8 = 20;
const ACL_DELETED: i8 = 21;

pub(super) fn write(record: &MetadataRecord, fields: &mut FieldWriter<'_>) {
    match record {
        MetadataRecord::ScramCredentials(user, all) => {
            credentials::write(fields.i8(SCRAM_CREDENTIALS), user, all)
        }
        MetadataRecord::AclCreated(acl) => write_acl(acl, fields.i8(ACL_CREATED)),
        MetadataRecord::AclDeleted(acl) => write_acl(acl, fields.i8(ACL_DELETED)),
    }
}

/// `None` if the frame is of no such kind, or makes no sense.
pub(super) fn read(kind: i8, fields: &mut FieldReader) -> Option<MetadataRecord> {
    match kind {
        SCRAM_CREDENTIALS => credentials::read(fields).ok(),
        ACL_CREATED => read_acl(fields).map(MetadataRecord::AclCreated),
        ACL_DELETED => read_acl(fields).map(MetadataRecord::AclDeleted),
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
