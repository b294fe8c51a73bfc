//! Applying the records of the metadata log.

use ktrial_wire::ErrorCode;

use crate::core::acl::Acl;
use crate::core::env::Env;
use crate::core::metadata::MetadataRecord;
use crate::core::refusal::Refusal;
use crate::core::settings::{Overrides, Owner};

impl Env {
    /// Makes a change that has been checked, and has it journalled.
    pub(crate) fn apply(&mut self, record: MetadataRecord) {
        match &record {
            MetadataRecord::ScramCredentials(user, all) => self.users.set_credentials(user, all),
            MetadataRecord::AclCreated(acl) => self.authorizer.insert(acl.clone()),
            MetadataRecord::AclDeleted(acl) => self.authorizer.remove(acl),
            MetadataRecord::Settings(owner, overrides) => self.reconfigure(owner, overrides),
            MetadataRecord::Quotas(entity, values) if values.is_empty() => {
                _ = self.quotas.remove(entity)
            }
            MetadataRecord::Quotas(entity, values) => {
                _ = self.quotas.insert(entity.clone(), values.clone())
            }
        }
        self.logs.append_metadata(record);
    }

    /// The fewest records that bring a new cluster to this one's state.
    pub(crate) fn metadata_snapshot(&self) -> impl Iterator<Item = MetadataRecord> {
        let acls = self.authorizer.acls().iter().cloned().map(MetadataRecord::AclCreated);
        let settings = self
            .settings
            .dynamic()
            .map(|(owner, it)| MetadataRecord::Settings(owner.clone(), it.clone()));
        let quotas = self
            .quotas
            .iter()
            .map(|(entity, it)| MetadataRecord::Quotas(entity.clone(), it.clone()));
        acls.chain(self.users.snapshot()).chain(settings).chain(quotas)
    }

    /// Topics follow their new defaults at once.
    fn reconfigure(&mut self, owner: &Owner, overrides: &Overrides) {
        let sole_broker = match self.brokers.all() {
            [broker] => Some(broker.id),
            _ => None,
        };
        self.settings.replace(owner.clone(), overrides.clone(), sole_broker);
        if matches!(owner, Owner::Cluster | Owner::Broker(_)) {
            let topics =
                self.logs.topics().map(|topic| (topic.name.clone(), topic.overrides.clone()));
            for (name, own) in topics.collect::<Vec<_>>() {
                let settings = self.settings.for_topic(&own);
                self.logs.reconfigure(&name, own, settings, self.now);
            }
        }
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
