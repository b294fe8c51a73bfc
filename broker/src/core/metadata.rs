//! Changes to what Kafka's controller keeps in its metadata log, apart from topics.

use ktrial_wire::scram::Credential;

use crate::core::acl::Acl;

/// Requests and recovery both change the cluster by applying these.
#[derive(Clone, Debug)]
pub(crate) enum MetadataRecord {
    /// These take the place of all that the user had.
    ScramCredentials(String, Vec<Credential>),
    AclCreated(Acl),
    AclDeleted(Acl),
}
