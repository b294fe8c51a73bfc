//! One ACL, and the protocol's numbers for its parts.

use ktrial_wire::ErrorCode;

use crate::core::refusal::Refusal;

/// The only name that the cluster has as a resource.
pub(crate) const CLUSTER_NAME: &str = "kafka-cluster";
/// Stands for every host, or as a literal name for every resource of its type.
pub(super) const WILDCARD: &str = "*";

pub(super) const LITERAL: i8 = 3;
pub(super) const PREFIXED: i8 = 4;
const DENY: i8 = 2;
const ALLOW: i8 = 3;

macro_rules! coded {
    (enum $type:ident { $($variant:ident = $code:literal $label:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum $type {
            $($variant = $code,)*
        }

        impl $type {
            pub(super) const ALL: &[Self] = &[$(Self::$variant),*];

            pub(super) fn from_code(code: i8) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| *known as i8 == code)
            }

            /// Its word in an ACL as people type it.
            pub(crate) fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }
    };
}

coded! {
    enum ResourceType {
        Topic = 2 "topic",
        Group = 3 "group",
        Cluster = 4 "cluster",
        TransactionalId = 5 "transactional_id",
        DelegationToken = 6 "delegation_token",
        User = 7 "user",
    }
}

coded! {
    enum AclOperation {
        All = 2 "all",
        Read = 3 "read",
        Write = 4 "write",
        Create = 5 "create",
        Delete = 6 "delete",
        Alter = 7 "alter",
        Describe = 8 "describe",
        ClusterAction = 9 "cluster_action",
        DescribeConfigs = 10 "describe_configs",
        AlterConfigs = 11 "alter_configs",
        IdempotentWrite = 12 "idempotent_write",
        CreateTokens = 13 "create_tokens",
        DescribeTokens = 14 "describe_tokens",
        TwoPhaseCommit = 15 "two_phase_commit",
    }
}

impl ResourceType {
    /// What a request gets if it may not use a resource of this type.
    pub(crate) fn authorization_error(self) -> ErrorCode {
        match self {
            Self::Topic => ErrorCode::TopicAuthorizationFailed,
            Self::Group => ErrorCode::GroupAuthorizationFailed,
            Self::Cluster => ErrorCode::ClusterAuthorizationFailed,
            Self::TransactionalId => ErrorCode::TransactionalIdAuthorizationFailed,
            Self::DelegationToken | Self::User => ErrorCode::DelegationTokenAuthorizationFailed,
        }
    }

    /// The operations that a response may list as authorized.
    pub(super) fn operations(self) -> &'static [AclOperation] {
        use AclOperation::*;

        match self {
            Self::Topic => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}

impl AclOperation {
    /// Whether an ACL that allows this operation also allows `other`. A denial implies nothing.
    pub(super) fn implies(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::Read | Self::Write | Self::Delete | Self::Alter, Self::Describe)
                | (Self::AlterConfigs, Self::DescribeConfigs)
        )
    }
}

/// The resources that an ACL is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResourcePattern {
    pub(crate) resource_type: ResourceType,
    pub(crate) prefixed: bool,
    pub(crate) name: String,
}

impl ResourcePattern {
    pub(crate) fn literal(resource_type: ResourceType, name: &str) -> Self {
        Self { resource_type, prefixed: false, name: name.to_owned() }
    }

    pub(crate) fn from_codes(resource_type: i8, name: &str, pattern_type: i8) -> Option<Self> {
        let prefixed =
            [LITERAL, PREFIXED].contains(&pattern_type).then_some(pattern_type == PREFIXED)?;
        Some(Self { prefixed, ..Self::literal(ResourceType::from_code(resource_type)?, name) })
    }

    pub(crate) fn pattern_type(&self) -> i8 {
        if self.prefixed { PREFIXED } else { LITERAL }
    }

    pub(super) fn covers(&self, name: &str) -> bool {
        match self.prefixed {
            true => name.starts_with(&self.name),
            false => self.name == name || self.name == WILDCARD,
        }
    }
}

/// Allows or denies one operation on some resources to a principal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Acl {
    pub(crate) pattern: ResourcePattern,
    pub(crate) principal: String,
    pub(crate) host: String,
    pub(crate) operation: AclOperation,
    pub(crate) allows: bool,
}

impl Acl {
    /// `None` if a number does not stand for one operation or permission.
    pub(crate) fn from_codes(
        pattern: ResourcePattern,
        principal: &str,
        host: &str,
        operation: i8,
        permission_type: i8,
    ) -> Option<Self> {
        Some(Self {
            pattern,
            principal: principal.to_owned(),
            host: host.to_owned(),
            operation: AclOperation::from_code(operation)?,
            allows: [DENY, ALLOW].contains(&permission_type).then_some(permission_type == ALLOW)?,
        })
    }

    pub(crate) fn permission_type(&self) -> i8 {
        if self.allows { ALLOW } else { DENY }
    }

    /// Checks an ACL that is about to be created.
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        let ResourcePattern { resource_type, name, .. } = &self.pattern;
        let problem = if *resource_type == ResourceType::Cluster && name != CLUSTER_NAME {
            format!("the cluster's name in an ACL is {CLUSTER_NAME}")
        } else if name.is_empty() {
            "an ACL needs the name of a resource".to_owned()
        } else if !self.principal.contains(':') {
            format!("a principal has a type and a name, as in User:{}", self.principal)
        } else if [name, &self.principal, &self.host]
            .iter()
            .any(|text| text.len() > i16::MAX as usize)
        {
            format!("a name in an ACL has at most {} bytes", i16::MAX)
        } else {
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::InvalidRequest, problem))
    }

    pub(super) fn footprint(&self) -> usize {
        size_of::<Self>() + self.pattern.name.len() + self.principal.len() + self.host.len()
    }
}
