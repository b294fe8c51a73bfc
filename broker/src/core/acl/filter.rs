//! Picking the ACLs to describe or delete.

use super::binding::{Acl, AclOperation, LITERAL, PREFIXED, ResourceType};

const ANY: i8 = 1;
/// The pattern type that picks every ACL which applies to the named resource.
const MATCH: i8 = 2;
const LAST_PERMISSION_TYPE: i8 = 3;

/// The fields are the protocol's. `None` and the number 1 pick everything.
#[derive(Debug)]
pub(crate) struct AclFilter<'a> {
    pub(crate) resource_type: i8,
    pub(crate) name: Option<&'a str>,
    pub(crate) pattern_type: i8,
    pub(crate) principal: Option<&'a str>,
    pub(crate) host: Option<&'a str>,
    pub(crate) operation: i8,
    pub(crate) permission_type: i8,
}

impl AclFilter<'_> {
    /// Whether each of its numbers stands for something.
    pub(crate) fn is_known(&self) -> bool {
        (self.resource_type == ANY || ResourceType::from_code(self.resource_type).is_some())
            && (self.operation == ANY || AclOperation::from_code(self.operation).is_some())
            && [ANY, MATCH, LITERAL, PREFIXED].contains(&self.pattern_type)
            && (ANY..=LAST_PERMISSION_TYPE).contains(&self.permission_type)
    }

    pub(crate) fn matches(&self, acl: &Acl) -> bool {
        let picks = |wanted, code| wanted == ANY || wanted == code;
        let pattern = &acl.pattern;
        let picks_resource = match self.pattern_type {
            MATCH => self.name.is_none_or(|name| pattern.covers(name)),
            wanted => {
                picks(wanted, pattern.pattern_type())
                    && self.name.is_none_or(|name| name == pattern.name)
            }
        };
        picks_resource
            && picks(self.resource_type, pattern.resource_type as i8)
            && picks(self.operation, acl.operation as i8)
            && picks(self.permission_type, acl.permission_type())
            && self.principal.is_none_or(|principal| principal == acl.principal)
            && self.host.is_none_or(|host| host == acl.host)
    }
}
