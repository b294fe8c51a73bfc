//! The requests that the authorizer has denied, and what would allow them.

use serde::Serialize;

use crate::core::acl::Authorizer;

/// A permission that one client's requests of one kind have lacked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Denial {
    /// Who sent them, such as `User:alice`.
    pub principal: String,
    /// Their `client.id`.
    pub client_id: String,
    /// The name of the request, such as `Produce`.
    pub request: String,
    /// How many were denied.
    pub count: u64,
    /// The ACL that allows them, in the form that [`Builder::acl`](crate::Builder::acl) takes.
    pub needs: String,
    /// An ACL that denies them whatever others allow, and so has to be deleted.
    pub denied_by: Option<String>,
    /// Whether the ACLs have changed since, so that such a request would now be allowed.
    pub allowed_now: bool,
}

impl Denial {
    pub(super) fn all(authorizer: &Authorizer) -> Vec<Self> {
        let denials = authorizer.denials.iter().map(|(denied, count)| {
            let (who, operation) = (denied.requester(), denied.operation);
            let (resource_type, name) = (denied.resource.resource_type, &denied.resource.name);
            Self {
                principal: denied.principal.clone(),
                client_id: denied.client_id.to_string(),
                request: denied.api.to_owned(),
                count,
                needs: denied.needed_acl().to_string(),
                denied_by: authorizer
                    .denying(who, operation, resource_type, name)
                    .map(ToString::to_string),
                allowed_now: denied.is_allowed_by(authorizer),
            }
        });
        denials.collect()
    }

    pub(super) fn obstacle(&self) -> Option<String> {
        let Self { client_id, request, needs, .. } = self;
        let remedy = match &self.denied_by {
            Some(acl) => format!("delete the ACL {acl}"),
            None => format!("create the ACL {needs}"),
        };
        (!self.allowed_now).then(|| format!("client {client_id:?} is denied {request}; {remedy}"))
    }
}
