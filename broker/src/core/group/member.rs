//! What members send in the classic requests, and what they are told.

use bytes::Bytes;
use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::{SortedMap, SortedSet};

use crate::core::acl::Requester;
use crate::core::types::Ticket;

/// Who the sender of a request says it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim<'a> {
    pub(crate) member_id: &'a str,
    pub(crate) instance_id: Option<&'a str>,
    /// The group's generation in the classic protocol, the member's epoch in the consumer protocol.
    pub(crate) generation: i32,
}

impl Claim<'_> {
    /// Checks the claimed ids, given each member's id and instance id.
    pub(super) fn identify<'m, M>(
        &self,
        members: &'m SortedMap<String, M>,
        instance_of: impl Fn(&M) -> Option<&str>,
    ) -> Result<&'m M, ErrorCode> {
        let fits = |member: &&M| self.instance_id.is_none_or(|id| instance_of(member) == Some(id));
        members.get(self.member_id).filter(fits).ok_or_else(|| {
            match self.instance_id.is_some() && members.values().any(|member| fits(&member)) {
                true => ErrorCode::FencedInstanceId,
                false => ErrorCode::UnknownMemberId,
            }
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Client {
    pub(crate) id: String,
    pub(crate) host: String,
}

/// The protocols that a member speaks, its favourite first, each with the member's metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Protocols(pub(crate) Vec<(String, Bytes)>);

impl Protocols {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(crate) fn metadata(&self, name: &str) -> Option<&Bytes> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, metadata)| metadata)
    }

    /// Those of these protocols that all of `others` speak too.
    pub(super) fn shared_with<'a>(
        &self,
        others: impl Iterator<Item = &'a Self>,
    ) -> SortedSet<&str> {
        others.fold(self.names().collect(), |shared, other| {
            other.names().filter_map(|name| shared.get(name).copied()).collect()
        })
    }
}

/// What a member says of itself in JoinGroup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct JoinDetails {
    pub(crate) instance_id: Option<String>,
    pub(crate) client: Client,
    pub(crate) rebalance_timeout_ms: i32,
    pub(crate) session_timeout_ms: i32,
    pub(crate) protocols: Protocols,
}

/// A request that waits for its answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parked {
    pub(crate) ticket: Ticket,
    pub(crate) version: i16,
}

#[derive(Debug)]
pub(crate) struct Join<'a> {
    pub(crate) requester: Requester<'a>,
    pub(crate) request: Parked,
    /// Empty if the member has no id yet.
    pub(crate) member_id: &'a str,
    pub(crate) protocol_type: &'a str,
    pub(crate) details: JoinDetails,
}

impl Join<'_> {
    /// From version 4 a newcomer must come back with its id, so that retries add no extra members.
    pub(super) fn must_fetch_id(&self) -> bool {
        self.member_id.is_empty() && self.details.instance_id.is_none() && self.request.version >= 4
    }

    pub(super) fn claim(&self) -> Claim<'_> {
        let instance_id = self.details.instance_id.as_deref();
        Claim { member_id: self.member_id, instance_id, generation: -1 }
    }
}

#[derive(Debug)]
pub(crate) struct Sync<'a> {
    pub(crate) request: Parked,
    pub(crate) claim: Claim<'a>,
    pub(crate) protocol_type: Option<&'a str>,
    pub(crate) protocol: Option<&'a str>,
    /// The leader's assignment for each member.
    pub(crate) assignments: SortedMap<&'a str, &'a [u8]>,
}

impl Sync<'_> {
    pub(super) fn check_protocol(
        &self,
        kind: Option<&str>,
        name: Option<&str>,
    ) -> Result<(), ErrorCode> {
        let differ =
            |sent: Option<&str>, own: Option<&str>| sent.is_some() && own.is_some() && sent != own;
        match differ(self.protocol_type, kind) || differ(self.protocol, name) {
            true => Err(ErrorCode::InconsistentGroupProtocol),
            false => Ok(()),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Reply {
    Join(Parked, Joined),
    Sync(Parked, Result<Synced, ErrorCode>),
}

#[derive(Debug)]
pub(crate) struct Joined {
    pub(crate) member_id: String,
    pub(crate) outcome: Result<Generation, ErrorCode>,
}

/// A generation, as one of its members is told of it.
#[derive(Debug, Default)]
pub(crate) struct Generation {
    pub(crate) number: i32,
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol: Option<String>,
    pub(crate) leader: String,
    /// For the leader alone: each member's id, instance id and metadata.
    pub(crate) members: Vec<(String, Option<String>, Bytes)>,
    pub(crate) skip_assignment: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Synced {
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol: Option<String>,
    pub(crate) assignment: Bytes,
}

impl Reply {
    pub(super) fn join(
        request: Parked,
        member_id: &str,
        outcome: Result<Generation, ErrorCode>,
    ) -> Self {
        Self::Join(request, Joined { member_id: member_id.to_owned(), outcome })
    }
}
