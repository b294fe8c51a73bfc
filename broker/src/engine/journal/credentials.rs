//! A user's SCRAM credentials as the fields of a frame.

use ktrial_wire::scram::{Credential, Hash};
use ktrial_wire::{DecodeError, FieldReader, FieldWriter};

use crate::core::metadata::MetadataRecord;

pub(super) fn write(fields: &mut FieldWriter<'_>, name: &str, credentials: &[Credential]) {
    fields.string(name).array(credentials, |fields, credential| {
        let Credential { hash, salt, iterations, stored_key, server_key } = credential;
        fields.i8(*hash as i8).bytes(salt).i32(*iterations as i32);
        fields.bytes(stored_key).bytes(server_key);
    });
}

pub(super) fn read(fields: &mut FieldReader) -> Result<MetadataRecord, DecodeError> {
    let name = fields.string()?;
    let credentials = fields.array(|fields| {
        let unknown = || DecodeError::Malformed("unknown SCRAM mechanism".to_owned());
        Ok(Credential {
            hash: Hash::with_code(fields.i8()?).ok_or_else(unknown)?,
            salt: fields.bytes()?.into(),
            iterations: fields.i32()? as u32,
            stored_key: fields.bytes()?.into(),
            server_key: fields.bytes()?.into(),
        })
    })?;
    Ok(MetadataRecord::ScramCredentials(name, credentials))
}
