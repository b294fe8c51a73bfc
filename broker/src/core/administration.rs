//! Applying the records of the metadata log.

use ktrial_wire::ErrorCode;

use crate::core::acl::Acl;
use crate::core::env::Env;
use crate::core::metadata::MetadataRecord;
use crate::core::refusal::Refusal;

impl Env {
    /// Makes a change that has been checked, and has it journalled.
    pub(crate) fn apply(&mut self, record: MetadataRecord) {
        match &record {
            MetadataRecord::ScramCredentials(user, all) => self.users.set_credentials(user, all),
            MetadataRecord::AclCreated(acl) => self.authorizer.insert(acl.clone()),
            MetadataRecord::AclDeleted(acl) => self.authorizer.remove(acl),
        }
        self.logs.append_metadata(record);
    }

    /// The fewest records that bring a new cluster to this one's state.
    pub(crate) fn metadata_snapshot(&self) -> impl Iterator<Item = MetadataRecord> {
        let acls = self.authorizer.acls().iter().cloned().map(MetadataRecord::AclCreated);
        acls.chain(self.users.snapshot())
    }

    pub(crate) fn check_authorizer(&self) -> Result<(), Refusal> {
        let message =
            "the cluster has no authorizer; set authorizer.class.name, or start it with an ACL";
        match self.authorizer.is_enabled() {
            true => Ok(()),
            false => Err(Refusal::new(ErrorCode::SecurityDisabled, message)),
        }
    }

    /// As in Kafka, creating an ACL that exists is no error.
    pub(crate) fn create_acl(&mut self, acl: Acl) -> Result<(), Refusal> {
        self.check_authorizer()?;
        acl.validate()?;
        if !self.authorizer.acls().contains(&acl) {
            self.authorizer.check_room_for(&acl)?;
            self.apply(MetadataRecord::AclCreated(acl));
        }
        Ok(())
    }
}
