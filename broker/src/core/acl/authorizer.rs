//! The ACLs of a cluster, and the decisions that follow from them.

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedSet;

use super::binding::{Acl, AclOperation, ResourcePattern, ResourceType, WILDCARD};
use super::denials::{Denials, DeniedRequest};
use super::filter::AclFilter;
use crate::core::refusal::Refusal;
use crate::core::settings::Settings;

const EVERY_USER: &str = "User:*";
/// ktrial shares its memory with a test.
const MAX_ACL_BYTES: usize = 16 << 20;

/// Who asks, and from which address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Requester<'a> {
    pub(crate) principal: &'a str,
    pub(crate) host: &'a str,
}

impl Requester<'_> {
    fn is_named_by(self, acl: &Acl) -> bool {
        (acl.principal == self.principal || acl.principal == EVERY_USER)
            && (acl.host == self.host || acl.host == WILDCARD)
    }
}

impl DeniedRequest {
    pub(crate) fn requester(&self) -> Requester<'_> {
        Requester { principal: &self.principal, host: &self.host }
    }

    pub(crate) fn is_allowed_by(&self, authorizer: &Authorizer) -> bool {
        let ResourcePattern { resource_type, name, .. } = &self.resource;
        authorizer.allows(self.requester(), self.operation, *resource_type, name)
            || self.operation == AclOperation::IdempotentWrite
                && authorizer.allows_writing_some_topic(self.requester())
    }
}

/// One that is not enabled allows everything, and still keeps the ACLs of a data folder.
#[derive(Debug)]
pub(crate) struct Authorizer {
    enabled: bool,
    super_users: SortedSet<String>,
    allows_unprotected: bool,
    acls: SortedSet<Acl>,
    acl_bytes: usize,
    /// The lengths that prefixes have had, so that only those prefixes of a name are looked up.
    prefix_lengths: SortedSet<usize>,
    pub(crate) denials: Denials,
}

impl Authorizer {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            enabled: !settings.authorizer.is_empty(),
            super_users: settings
                .super_users
                .split(';')
                .map(|user| user.trim().to_owned())
                .collect(),
            allows_unprotected: settings.allow_if_no_acl,
            acls: SortedSet::new(),
            acl_bytes: 0,
            prefix_lengths: SortedSet::new(),
            denials: Denials::default(),
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Those of one pattern are next to each other.
    pub(crate) fn acls(&self) -> &SortedSet<Acl> {
        &self.acls
    }

    pub(crate) fn check_room_for(&self, acl: &Acl) -> Result<(), Refusal> {
        if self.acl_bytes + acl.footprint() > MAX_ACL_BYTES {
            let message = format!("the cluster holds at most {} MiB of ACLs", MAX_ACL_BYTES >> 20);
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        Ok(())
    }

    pub(crate) fn insert(&mut self, acl: Acl) {
        if acl.pattern.prefixed {
            self.prefix_lengths.insert(acl.pattern.name.len());
        }
        let bytes = acl.footprint();
        if self.acls.insert(acl) {
            self.acl_bytes += bytes;
        }
    }

    pub(crate) fn remove(&mut self, acl: &Acl) {
        if self.acls.remove(acl) {
            self.acl_bytes -= acl.footprint();
        }
    }

    pub(crate) fn allows(
        &self,
        who: Requester<'_>,
        operation: AclOperation,
        resource_type: ResourceType,
        name: &str,
    ) -> bool {
        if !self.enabled || self.super_users.contains(who.principal) {
            return true;
        }
        let mut acls = self.protecting(resource_type, name).peekable();
        if acls.peek().is_none() {
            return self.allows_unprotected;
        }
        let grants = |acl: &Acl| {
            acl.allows && (is_about(acl, operation) || acl.operation.implies(operation))
        };
        acls.any(|acl| who.is_named_by(acl) && grants(acl))
            && self.denying(who, operation, resource_type, name).is_none()
    }

    /// An ACL that denies the operation, whatever others allow.
    pub(crate) fn denying(
        &self,
        who: Requester<'_>,
        operation: AclOperation,
        resource_type: ResourceType,
        name: &str,
    ) -> Option<&Acl> {
        let mut acls = self.protecting(resource_type, name);
        acls.find(|acl| !acl.allows && who.is_named_by(acl) && is_about(acl, operation))
    }

    /// Whether there could be a topic that it may write to, which lets a producer be idempotent.
    pub(crate) fn allows_writing_some_topic(&self, who: Requester<'_>) -> bool {
        use {AclOperation::Write, ResourceType::Topic};

        // Kafka tries this very name, to cover super users and the default.
        if self.allows(who, Write, Topic, "hardcode") {
            return true;
        }
        let is_cancelled = |allowed: &ResourcePattern| {
            let mut acls = self.protecting(Topic, &allowed.name);
            acls.any(|acl| {
                let spares_longer_names =
                    allowed.prefixed && !acl.pattern.prefixed && acl.pattern.name != WILDCARD;
                !acl.allows && who.is_named_by(acl) && is_about(acl, Write) && !spares_longer_names
            })
        };
        self.acls.iter().any(|acl| {
            acl.allows
                && acl.pattern.resource_type == Topic
                && who.is_named_by(acl)
                && is_about(acl, Write)
                && !is_cancelled(&acl.pattern)
        })
    }

    /// The operations that it may do on a resource, as the bits that responses carry.
    pub(crate) fn authorized_operations(
        &self,
        who: Requester<'_>,
        resource_type: ResourceType,
        name: &str,
    ) -> i32 {
        let operations = resource_type.operations().iter();
        let allowed =
            operations.filter(|&&operation| self.allows(who, operation, resource_type, name));
        allowed.fold(0, |bits, &operation| bits | 1 << operation as i8)
    }

    /// Every ACL whose pattern covers a resource, whoever it is for.
    fn protecting<'a>(
        &'a self,
        resource_type: ResourceType,
        name: &str,
    ) -> impl Iterator<Item = &'a Acl> {
        let lengths = self.prefix_lengths.iter().take_while(|&&length| length <= name.len());
        let prefixes = lengths.filter_map(|&length| Some((true, name.get(..length)?)));
        let patterns = [(false, name), (false, WILDCARD)].into_iter().chain(prefixes);
        patterns.flat_map(move |(prefixed, name)| {
            self.of_pattern(ResourcePattern { resource_type, prefixed, name: name.to_owned() })
        })
    }

    /// The ACLs that a filter picks, in order. One that names a resource looks at no others.
    pub(crate) fn matching(&self, filter: &AclFilter<'_>) -> Vec<&Acl> {
        let Some((resource_type, name)) =
            ResourceType::from_code(filter.resource_type).zip(filter.name)
        else {
            return self.acls.iter().filter(|acl| filter.matches(acl)).collect();
        };
        let candidates: SortedSet<_> = self.protecting(resource_type, name).collect();
        candidates.into_iter().filter(|acl| filter.matches(acl)).collect()
    }

    fn of_pattern(&self, pattern: ResourcePattern) -> impl Iterator<Item = &Acl> {
        let (principal, host) = Default::default();
        let lowest = Acl { pattern, principal, host, operation: AclOperation::All, allows: false };
        self.acls.iter_from(&lowest).take_while(move |acl| acl.pattern == lowest.pattern)
    }
}

fn is_about(acl: &Acl, operation: AclOperation) -> bool {
    acl.operation == operation || acl.operation == AclOperation::All
}
