//! Changes to what Kafka's controller keeps in its metadata log, apart from topics.

use crate::core::acl::Acl;

/// Requests and recovery both change the cluster by applying these.
#[derive(Clone, Debug)]
pub(crate) enum MetadataRecord {
    AclCreated(Acl),
    AclDeleted(Acl),
}
