//! Access control lists, and deciding by them as Kafka's StandardAuthorizer does.

mod authorizer;
mod binding;
mod denials;
mod filter;
mod syntax;

pub(crate) use authorizer::{Authorizer, Requester};
pub(crate) use binding::{Acl, AclOperation, CLUSTER_NAME, ResourcePattern, ResourceType};
pub(crate) use denials::DeniedRequest;
pub(crate) use filter::AclFilter;
