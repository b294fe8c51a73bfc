//! The classic protocol, in which members join a generation and its leader assigns the work.
//!
//! Kafka logs only a snapshot of each settled generation. A rebalance happens in memory.

mod join;
mod rebalance;

use std::collections::VecDeque;

use bytes::Bytes;
use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::effects::{Effects, Timer};
use super::embedded::{CONSUMER, Subscription};
use super::member::{Claim, Parked, Protocols, Reply, Sync, Synced};
use super::record::GroupRecord;
use super::roster::{Change, Roster};
use super::snapshot::{LoggedMember, Snapshot};
use super::vote::elect;
use crate::core::types::Millis;

#[derive(Debug, Default)]
pub(crate) struct ClassicGroup {
    phase: Phase,
    /// When the phase began.
    changed_at: Millis,
    generation: i32,
    /// Empty until the first member joins.
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<String>,
    members: SortedMap<String, Member>,
    roster: Roster,
    /// The id of the member that the rebalance was last found to wait for.
    last_awaited: String,
    /// Newcomers that have been given a member id and have yet to join with it, with their client ids.
    pending_members: SortedMap<String, String>,
    /// Members that have not yet asked for their assignment in this generation.
    unsynced: SortedSet<String>,
    /// What this generation subscribes to, if it is of consumers.
    topics: Option<SortedSet<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Empty,
    /// A group that was empty waits out a delay, which starts over if more members come meanwhile.
    Gathering {
        grew: bool,
        spare_ms: i32,
    },
    Joining,
    Syncing,
    Stable,
}

#[derive(Debug)]
struct Member {
    logged: LoggedMember,
    /// Set until its first JoinGroup is answered.
    is_new: bool,
    join: Option<Parked>,
    sync: Option<Parked>,
}

impl From<LoggedMember> for Member {
    fn from(logged: LoggedMember) -> Self {
        Self { logged, is_new: false, join: None, sync: None }
    }
}

impl Member {
    fn instance_id(&self) -> Option<&str> {
        self.logged.details.instance_id.as_deref()
    }

    fn index(&self, change: Change, id: &str, roster: &mut Roster) {
        roster.change(change, id, self.instance_id(), Some(&self.logged.details.protocols));
    }

    fn extend_session(&self, effects: &mut Effects<'_>, id: &str) {
        effects.extend_session(id, self.logged.details.session_timeout_ms);
    }

    fn metadata(&self, protocol: Option<&str>) -> Bytes {
        let protocols = &self.logged.details.protocols;
        protocol.and_then(|name| protocols.metadata(name)).cloned().unwrap_or_default()
    }

    fn release_parked(&mut self, id: &str, error: ErrorCode, replies: &mut VecDeque<Reply>) {
        replies.extend(self.join.take().map(|request| Reply::join(request, id, Err(error))));
        replies.extend(self.sync.take().map(|request| Reply::Sync(request, Err(error))));
    }
}

impl ClassicGroup {
    pub(super) fn new(now: Millis) -> Self {
        Self { changed_at: now, ..Self::default() }
    }

    pub(super) fn restore(snapshot: Snapshot) -> Self {
        let Snapshot { protocol_type, generation, protocol, leader, changed_at, members } =
            snapshot;
        let phase = if members.is_empty() { Phase::Empty } else { Phase::Stable };
        let mut group =
            Self { phase, generation, protocol_type, protocol, leader, ..Self::new(changed_at) };
        for (id, logged) in members {
            group.insert_member(id, logged.into());
        }
        Self { topics: group.read_topics(), ..group }
    }

    /// Logs a snapshot.
    pub(super) fn save(&self, effects: &mut Effects<'_>) {
        effects.record(self.snapshot());
    }

    fn snapshot(&self) -> GroupRecord {
        let mut members = Vec::new();
        for (id, member) in &self.members {
            let mut logged = member.logged.clone();
            let chosen = self.protocol.clone().unwrap_or_default();
            logged.details.protocols = Protocols(vec![(chosen, member.metadata(self.protocol()))]);
            members.push((id.clone(), logged));
        }
        GroupRecord::Snapshot(Some(Snapshot {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            changed_at: self.changed_at,
            members,
        }))
    }

    /// Starts the sessions of a restored group.
    pub(super) fn resume(&mut self, effects: &mut Effects<'_>) {
        for (id, member) in &self.members {
            member.extend_session(effects, id);
        }
        if self.members.len() > effects.env.settings.group_max_size {
            self.rebalance(effects);
        }
    }

    pub(crate) fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Gathering { .. } | Phase::Joining => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.phase == Phase::Empty
    }

    pub(crate) fn is_stable(&self) -> bool {
        self.phase == Phase::Stable
    }

    pub(super) fn generation(&self) -> i32 {
        self.generation
    }

    pub(crate) fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub(crate) fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    pub(super) fn topics(&self) -> Option<&SortedSet<String>> {
        self.topics.as_ref()
    }

    pub(crate) fn members(&self) -> impl ExactSizeIterator<Item = (&str, &LoggedMember)> {
        self.members.iter().map(|(id, member)| (id.as_str(), &member.logged))
    }

    pub(super) fn pending_members(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pending_members.iter().map(|(id, client_id)| (&**id, &**client_id))
    }

    pub(super) fn awaited(&self) -> SortedSet<&str> {
        match self.phase {
            Phase::Joining => {
                let absent = self.members.iter().filter(|(_, member)| member.join.is_none());
                absent
                    .map(|(id, _)| id)
                    .chain(self.pending_members.keys())
                    .map(String::as_str)
                    .collect()
            }
            Phase::Syncing => self.leader.as_deref().into_iter().collect(),
            Phase::Empty | Phase::Gathering { .. } | Phase::Stable => SortedSet::new(),
        }
    }

    pub(super) fn lets_offsets_expire(&self) -> bool {
        self.is_empty() || self.is_stable() && self.topics.is_some()
    }

    /// When the last member went, if the group has had members and has none.
    pub(super) fn emptied_at(&self) -> Option<Millis> {
        (self.is_empty() && !self.protocol_type.is_empty()).then_some(self.changed_at)
    }

    pub(super) fn sync(
        &mut self,
        effects: &mut Effects<'_>,
        sync: &Sync<'_>,
    ) -> Result<(), ErrorCode> {
        let id = sync.claim.member_id;
        let assignment = self.current_member(sync.claim)?.logged.assignment.clone();
        sync.check_protocol(Some(&self.protocol_type), self.protocol())?;
        if self.is_joining() {
            return Err(ErrorCode::RebalanceInProgress);
        }
        self.unsynced.remove(id);
        if self.unsynced.is_empty() {
            effects.timers.cancel(&Timer::SyncPhase);
        }
        if self.is_stable() {
            effects.replies.push_back(Reply::Sync(sync.request, Ok(self.synced(assignment))));
        } else if let Some(member) = self.members.get_mut(id) {
            member.sync = Some(sync.request);
            if self.is_leader(id) {
                self.distribute(effects, &sync.assignments);
            }
        }
        Ok(())
    }

    pub(super) fn heartbeat(
        &self,
        effects: &mut Effects<'_>,
        claim: Claim<'_>,
    ) -> Result<(), ErrorCode> {
        self.current_member(claim)?.extend_session(effects, claim.member_id);
        if self.is_joining() { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    pub(super) fn leave(
        &mut self,
        effects: &mut Effects<'_>,
        leavers: &[Claim<'_>],
    ) -> Vec<Result<(), ErrorCode>> {
        let leave = |leaver: &Claim<'_>| {
            let id = match leaver.member_id {
                // An administrator removes a static member by its instance id alone.
                "" => self.holder_of(leaver.instance_id).ok_or(ErrorCode::UnknownMemberId)?,
                id if self.pending_members.contains_key(id) => id.to_owned(),
                id => leaver.identify(&self.members, Member::instance_id).map(|_| id.to_owned())?,
            };
            self.remove(effects, &id);
            Ok(())
        };
        let outcomes: Vec<_> = leavers.iter().map(leave).collect();
        if !self.is_empty() && outcomes.iter().any(Result::is_ok) {
            self.rebalance(effects);
        }
        outcomes
    }

    /// Whether a member waits for the coordinator's answer, and so cannot send heartbeats.
    pub(super) fn is_awaiting_reply(&self, id: &str) -> bool {
        let waits = |member: &Member| member.join.is_some() || member.sync.is_some();
        self.members.get(id).is_some_and(|member| !member.is_new && waits(member))
    }

    /// Removes a member, or forgets a pending one. Says whether there was one.
    pub(super) fn evict(&mut self, effects: &mut Effects<'_>, id: &str) -> bool {
        let was_pending = self.pending_members.contains_key(id);
        let member = self.remove(effects, id);
        if self.is_joining() && self.have_all_joined() && (was_pending || member.is_some()) {
            self.start_generation(effects);
        } else if member.is_some() {
            self.rebalance(effects);
        }
        let Some(mut member) = member else { return was_pending };
        member.release_parked(id, ErrorCode::UnknownMemberId, effects.replies);
        true
    }

    pub(super) fn release_parked(&mut self, error: ErrorCode, replies: &mut VecDeque<Reply>) {
        for (id, member) in self.members.iter_mut() {
            member.release_parked(id, error, replies);
        }
    }

    /// Checks the sender of an OffsetCommit, which also counts as its heartbeat.
    pub(super) fn admit_commit(
        &self,
        effects: &mut Effects<'_>,
        claim: Claim<'_>,
    ) -> Result<(), ErrorCode> {
        if claim.generation >= 0 || !self.is_empty() {
            let member = self.current_member(claim)?;
            if self.phase == Phase::Syncing {
                return Err(ErrorCode::RebalanceInProgress);
            }
            member.extend_session(effects, claim.member_id);
        }
        Ok(())
    }

    /// A producer that names no member, as none could before KIP-447, escapes fencing.
    pub(super) fn admit_transactional_commit(&self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        let anonymous = claim.member_id.is_empty() && claim.instance_id.is_none();
        if claim.generation < 0 && (anonymous || self.is_empty()) {
            return Ok(());
        }
        self.current_member(claim).map(drop)
    }

    fn current_member(&self, claim: Claim<'_>) -> Result<&Member, ErrorCode> {
        let member = claim.identify(&self.members, Member::instance_id)?;
        if claim.generation == self.generation {
            Ok(member)
        } else {
            Err(ErrorCode::IllegalGeneration)
        }
    }

    /// The id of the member that has an instance id.
    fn holder_of(&self, instance_id: Option<&str>) -> Option<String> {
        self.roster.holder_of(instance_id).map(str::to_owned)
    }

    fn insert_member(&mut self, id: String, member: Member) {
        self.take_member(&id);
        member.index(Change::Add, &id, &mut self.roster);
        self.members.insert(id, member);
    }

    fn take_member(&mut self, id: &str) -> Option<Member> {
        self.members.remove(id).inspect(|member| member.index(Change::Remove, id, &mut self.roster))
    }

    fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining)
    }

    /// Forgets an id. As in Kafka, its parked JoinGroup is refused but its SyncGroup is left waiting.
    fn remove(&mut self, effects: &mut Effects<'_>, id: &str) -> Option<Member> {
        effects.cancel_timers_of(id);
        self.pending_members.remove(id);
        self.unsynced.remove(id);
        let mut member = self.take_member(id)?;
        let refuse = |request| Reply::join(request, "", Err(ErrorCode::UnknownMemberId));
        effects.replies.extend(member.join.take().map(refuse));
        if self.is_leader(id) {
            self.leader = self.members.keys().next().cloned();
        }
        Some(member)
    }

    fn synced(&self, assignment: Bytes) -> Synced {
        Synced {
            protocol_type: Some(self.protocol_type.clone()),
            protocol: self.protocol.clone(),
            assignment,
        }
    }

    fn read_topics(&self) -> Option<SortedSet<String>> {
        if self.protocol_type != CONSUMER {
            return None;
        }
        self.members.values().try_fold(SortedSet::new(), |mut topics, member| {
            topics.extend(Subscription::decode_topics(&member.metadata(self.protocol())).ok()?);
            Some(topics)
        })
    }
}

/// Of the protocols that all the members speak, the one that most of them like best.
pub(super) fn choose_protocol<'a>(
    members: impl Iterator<Item = &'a Protocols> + Clone,
) -> Option<String> {
    let shared = members.clone().next()?.shared_with(members.clone());
    let mut votes = SortedMap::new();
    for name in members.filter_map(|protocols| protocols.names().find(|name| shared.contains(name)))
    {
        *votes.entry(name).or_default() += 1;
    }
    elect(votes.into_iter()).map(str::to_owned)
}
