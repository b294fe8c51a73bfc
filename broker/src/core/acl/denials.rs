//! The requests that the authorizer has denied, for the state report.

use std::sync::Arc;

use ktrial_wire::sorted::SortedMap;

use super::binding::{Acl, AclOperation, ResourcePattern, WILDCARD};

/// A client chooses the names in its requests, so only the first of them are remembered.
const MAX_DENIALS: usize = 1000;

/// A permission that a kind of request lacked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeniedRequest {
    pub(crate) principal: String,
    pub(crate) host: String,
    pub(crate) client_id: Arc<str>,
    pub(crate) api: &'static str,
    pub(crate) resource: ResourcePattern,
    pub(crate) operation: AclOperation,
}

impl DeniedRequest {
    /// The narrowest ACL that allows it, unless another denies it.
    pub(crate) fn needed_acl(&self) -> Acl {
        Acl {
            pattern: self.resource.clone(),
            principal: self.principal.clone(),
            host: WILDCARD.to_owned(),
            operation: self.operation,
            allows: true,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Denials(SortedMap<DeniedRequest, u64>);

impl Denials {
    pub(crate) fn record(&mut self, denied: DeniedRequest) {
        if let Some(count) = self.0.get_mut(&denied) {
            *count += 1;
        } else if self.0.len() < MAX_DENIALS {
            let needs = denied.needed_acl().to_string();
            tracing::warn!(api = denied.api, needs, "the authorizer denied a request");
            self.0.insert(denied, 1);
        }
    }

    /// Each with the number of times that it happened.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&DeniedRequest, u64)> {
        self.0.iter().map(|(denied, count)| (denied, *count))
    }
}
