//! JoinGroup: how members enter a classic group, return to it and take over from a static member.

use bytes::Bytes;
use ktrial_wire::ErrorCode;

use super::{ClassicGroup, Member, Phase, choose_protocol};
use crate::core::group::effects::Effects;
use crate::core::group::member::{Generation, Join, Protocols, Reply};
use crate::core::group::snapshot::LoggedMember;

/// How long a newcomer may wait for its first answer. It sends no heartbeats, and may have given up.
const NEWCOMER_TIMEOUT_MS: i32 = 5 * 60 * 1000;

/// Keeps a member id within the length of a string on the wire.
const MAX_PREFIX_CHARS: usize = 8000;

/// The first version of JoinGroup whose answer can tell a leader not to assign.
const FIRST_VERSION_TO_SKIP_ASSIGNMENT: i16 = 9;

impl ClassicGroup {
    pub(in crate::core::group) fn join(&mut self, effects: &mut Effects<'_>, join: Join<'_>) {
        let (request, id) = (join.request, join.member_id);
        let refusal = |id, error| Reply::join(request, id, Err(error));
        if self.is_full_for(id, effects.env.settings.group_max_size) {
            self.remove(effects, id);
            effects.replies.push_back(refusal("", ErrorCode::GroupMaxSizeReached));
        } else if !self.supports_protocols(&join) {
            effects.replies.push_back(refusal(id, ErrorCode::InconsistentGroupProtocol));
        } else if id.is_empty() {
            self.join_without_id(effects, join);
        } else if self.pending_members.contains_key(id) && join.details.instance_id.is_some() {
            effects.replies.push_back(refusal("", ErrorCode::UnknownServerError));
        } else if self.pending_members.remove(id).is_some() {
            self.add(effects, id.to_owned(), join);
        } else if let Err(error) = self.rejoin(effects, join) {
            effects.replies.push_back(refusal(id, error));
        }
    }

    /// During a rebalance the places go to those who join first.
    fn is_full_for(&self, id: &str, max_size: usize) -> bool {
        let has_place = |member: &&Member| !self.is_joining() || member.join.is_some();
        self.members.len() >= max_size
            && self.members.get(id).filter(has_place).is_none()
            && self.members.values().filter(has_place).count() >= max_size
    }

    fn supports_protocols(&self, join: &Join<'_>) -> bool {
        let same_type = match self.phase {
            Phase::Empty => !join.protocol_type.is_empty(),
            _ => join.protocol_type == self.protocol_type,
        };
        same_type && self.roster.share_any(&join.details.protocols)
    }

    fn join_without_id(&mut self, effects: &mut Effects<'_>, join: Join<'_>) {
        let instance_id = join.details.instance_id.as_deref();
        let prefix = instance_id.unwrap_or(&join.details.client.id);
        let id = format!("{prefix:.MAX_PREFIX_CHARS$}-{}", effects.env.ids.uuid());
        if join.must_fetch_id() {
            effects.extend_session(&id, join.details.session_timeout_ms);
            effects.replies.push_back(Reply::join(
                join.request,
                &id,
                Err(ErrorCode::MemberIdRequired),
            ));
            self.pending_members.insert(id, join.details.client.id);
        } else if let Some(old_id) = self.holder_of(instance_id) {
            self.replace(effects, &old_id, &id, join);
        } else {
            self.add(effects, id, join);
        }
    }

    fn add(&mut self, effects: &mut Effects<'_>, id: String, join: Join<'_>) {
        if let Phase::Gathering { grew, .. } = &mut self.phase {
            *grew = true;
        }
        join.protocol_type.clone_into(&mut self.protocol_type);
        self.leader.get_or_insert_with(|| id.clone());
        effects.extend_session(&id, NEWCOMER_TIMEOUT_MS);
        let logged = LoggedMember { details: join.details, assignment: Bytes::new() };
        self.insert_member(
            id,
            Member { logged, is_new: true, join: Some(join.request), sync: None },
        );
        self.rebalance(effects);
    }

    fn rejoin(&mut self, effects: &mut Effects<'_>, join: Join<'_>) -> Result<(), ErrorCode> {
        let id = join.member_id;
        let member = join.claim().identify(&self.members, Member::instance_id)?;
        let unchanged = member.logged.details.protocols == join.details.protocols;
        // The leader of a stable group rejoins to have the work assigned afresh.
        let is_retry =
            unchanged && (self.phase == Phase::Syncing || self.is_stable() && !self.is_leader(id));
        if is_retry {
            effects.replies.push_back(Reply::join(join.request, id, Ok(self.generation_for(id))));
        } else if let Some(mut member) = self.take_member(id) {
            member.renew(join);
            self.insert_member(id.to_owned(), member);
            self.rebalance(effects);
        }
        Ok(())
    }

    /// Gives a static member's place to its successor. A stable group need not rebalance for that.
    fn replace(&mut self, effects: &mut Effects<'_>, old_id: &str, id: &str, join: Join<'_>) {
        let Some(mut old) = self.take_member(old_id) else { return };
        old.release_parked(old_id, ErrorCode::FencedInstanceId, effects.replies);
        effects.cancel_timers_of(old_id);
        let mut member = Member::from(old.logged);
        member.extend_session(effects, id);
        member.renew(join);
        self.insert_member(id.to_owned(), member);
        let former_leader = self.leader.clone().unwrap_or_default();
        if former_leader == old_id {
            self.leader = Some(id.to_owned());
        }
        if !self.is_stable() || choose_protocol(self.protocols()) != self.protocol {
            return self.rebalance(effects);
        }
        self.save(effects);
        let Some(request) = self.members.get_mut(id).and_then(|member| member.join.take()) else {
            return;
        };
        let current = self.generation_for(id);
        // A client too old to be told not to assign must not learn that it leads.
        let generation = match request.version >= FIRST_VERSION_TO_SKIP_ASSIGNMENT {
            true => Generation { skip_assignment: self.is_leader(id), ..current },
            false => Generation { leader: former_leader, members: Vec::new(), ..current },
        };
        effects.replies.push_back(Reply::join(request, id, Ok(generation)));
    }

    pub(super) fn protocols(&self) -> impl Iterator<Item = &Protocols> + Clone {
        self.members.values().map(|member| &member.logged.details.protocols)
    }
}

impl Member {
    /// As in Kafka, a JoinGroup that this one supersedes is never answered.
    fn renew(&mut self, join: Join<'_>) {
        let details = &mut self.logged.details;
        details.protocols = join.details.protocols;
        details.rebalance_timeout_ms = join.details.rebalance_timeout_ms;
        details.session_timeout_ms = join.details.session_timeout_ms;
        self.join = Some(join.request);
    }
}
