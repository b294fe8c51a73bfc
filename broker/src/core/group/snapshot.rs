//! What is logged of a classic group: each generation, once it has settled.

use bytes::Bytes;

use super::member::JoinDetails;
use crate::core::types::Millis;

/// What is logged of a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LoggedMember {
    pub(crate) details: JoinDetails,
    pub(crate) assignment: Bytes,
}

/// What is logged of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Snapshot {
    pub(super) protocol_type: String,
    pub(super) generation: i32,
    pub(super) protocol: Option<String>,
    pub(super) leader: Option<String>,
    pub(super) changed_at: Millis,
    /// Of each member's protocols, only the chosen one is kept.
    pub(super) members: Vec<(String, LoggedMember)>,
}
