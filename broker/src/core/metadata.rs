//! Changes to what Kafka's controller keeps in its metadata log, apart from topics.

use ktrial_wire::scram::Credential;

use crate::core::acl::Acl;
use crate::core::quotas::{QuotaEntity, QuotaValues};
use crate::core::settings::{Overrides, Owner};

/// Requests and recovery both change the cluster by applying these.
#[derive(Clone, Debug)]
pub(crate) enum MetadataRecord {
    /// These take the place of all that the user had.
    ScramCredentials(String, Vec<Credential>),
    AclCreated(Acl),
    AclDeleted(Acl),
    /// These take the place of all that the owner had.
    Settings(Owner, Overrides),
    /// These take the place of all that the entity had.
    Quotas(QuotaEntity, QuotaValues),
}
