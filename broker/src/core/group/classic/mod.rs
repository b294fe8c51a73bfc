//! The classic protocol, in which members join a generation and its leader assigns the work.
//!
//! Kafka logs only a snapshot of each settled generation. A rebalance happens in memory.

mod join;
mod rebalance;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use ktrial_wire::ErrorCode;

use super::embedded::{CONSUMER, Subscription};
use super::logged::Entry;
use super::member::{Claim, Enrolment, Parked, Protocols, Reply, Sync, Synced};
use super::turn::{Effects, Timer};
use crate::core::types::Millis;

#[derive(Debug, Default)]
pub(crate) struct Classic {
    phase: Phase,
    /// When the phase began.
    changed_at: Millis,
    generation: i32,
    /// Empty until the first member joins.
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<String>,
    members: BTreeMap<String, Member>,
    /// The ids of newcomers that have yet to join with them, each with its client id.
    invited: BTreeMap<String, String>,
    /// Members that have not yet asked for their assignment in this generation.
    unsynced: BTreeSet<String>,
    /// What this generation subscribes to, if it is of consumers.
    topics: Option<BTreeSet<String>>,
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
    seat: Seat,
    /// Set until its first JoinGroup is answered.
    is_new: bool,
    join: Option<Parked>,
    sync: Option<Parked>,
}

/// What is logged of a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub(crate) enrolment: Enrolment,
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
    pub(super) seats: Vec<(String, Seat)>,
}

impl From<Seat> for Member {
    fn from(seat: Seat) -> Self {
        Self { seat, is_new: false, join: None, sync: None }
    }
}

impl Member {
    fn instance_id(&self) -> Option<&str> {
        self.seat.enrolment.instance_id.as_deref()
    }

    fn extend_session(&self, effects: &mut Effects<'_>, id: &str) {
        effects.extend_session(id, self.seat.enrolment.session_timeout_ms);
    }

    fn metadata(&self, protocol: Option<&str>) -> Bytes {
        let protocols = &self.seat.enrolment.protocols;
        protocol.and_then(|name| protocols.metadata(name)).cloned().unwrap_or_default()
    }

    fn release_parked(&mut self, id: &str, error: ErrorCode, replies: &mut VecDeque<Reply>) {
        replies.extend(self.join.take().map(|request| Reply::join(request, id, Err(error))));
        replies.extend(self.sync.take().map(|request| Reply::Sync(request, Err(error))));
    }
}

impl Classic {
    pub(super) fn new(now: Millis) -> Self {
        Self { changed_at: now, ..Self::default() }
    }

    pub(super) fn restore(snapshot: Snapshot) -> Self {
        let Snapshot { protocol_type, generation, protocol, leader, changed_at, seats } = snapshot;
        let phase = if seats.is_empty() { Phase::Empty } else { Phase::Stable };
        let members = seats.into_iter().map(|(id, seat)| (id, seat.into())).collect();
        let group = Self {
            phase,
            generation,
            protocol_type,
            protocol,
            leader,
            members,
            ..Self::new(changed_at)
        };
        Self { topics: group.read_topics(), ..group }
    }

    /// Logs a snapshot.
    pub(super) fn save(&self, effects: &mut Effects<'_>) {
        let seat = |(id, member): (&String, &Member)| {
            let mut seat = member.seat.clone();
            let chosen = self.protocol.clone().unwrap_or_default();
            seat.enrolment.protocols = Protocols(vec![(chosen, member.metadata(self.protocol()))]);
            (id.clone(), seat)
        };
        effects.record(Entry::Snapshot(Some(Snapshot {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            changed_at: self.changed_at,
            seats: self.members.iter().map(seat).collect(),
        })));
    }

    /// Starts the sessions of a restored group.
    pub(super) fn resume(&mut self, effects: &mut Effects<'_>) {
        self.members.iter().for_each(|(id, member)| member.extend_session(effects, id));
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

    pub(super) fn topics(&self) -> Option<&BTreeSet<String>> {
        self.topics.as_ref()
    }

    pub(crate) fn seats(&self) -> impl ExactSizeIterator<Item = (&str, &Seat)> {
        self.members.iter().map(|(id, member)| (id.as_str(), &member.seat))
    }

    pub(super) fn invited(&self) -> impl Iterator<Item = (&str, &str)> {
        self.invited.iter().map(|(id, client_id)| (&**id, &**client_id))
    }

    pub(super) fn awaited(&self) -> BTreeSet<&str> {
        match self.phase {
            Phase::Joining => {
                let absent = self.members.iter().filter(|(_, member)| member.join.is_none());
                absent.map(|(id, _)| id).chain(self.invited.keys()).map(String::as_str).collect()
            }
            Phase::Syncing => self.leader.as_deref().into_iter().collect(),
            Phase::Empty | Phase::Gathering { .. } | Phase::Stable => BTreeSet::new(),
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
        let assignment = self.current_member(sync.claim)?.seat.assignment.clone();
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
                id if self.invited.contains_key(id) => id.to_owned(),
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

    /// Whether a member's silence is the coordinator's doing.
    pub(super) fn is_excused(&self, id: &str) -> bool {
        let waits = |member: &Member| member.join.is_some() || member.sync.is_some();
        self.members.get(id).is_some_and(|member| !member.is_new && waits(member))
    }

    /// Removes a member, or withdraws an invitation. Says whether there was one.
    pub(super) fn evict(&mut self, effects: &mut Effects<'_>, id: &str) -> bool {
        let was_invited = self.invited.contains_key(id);
        let member = self.remove(effects, id);
        if self.is_joining() && self.have_all_joined() && (was_invited || member.is_some()) {
            self.start_generation(effects);
        } else if member.is_some() {
            self.rebalance(effects);
        }
        let Some(mut member) = member else { return was_invited };
        member.release_parked(id, ErrorCode::UnknownMemberId, effects.replies);
        true
    }

    pub(super) fn release_parked(&mut self, error: ErrorCode, replies: &mut VecDeque<Reply>) {
        self.members.iter_mut().for_each(|(id, member)| member.release_parked(id, error, replies));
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
        let instance_id = Some(instance_id?);
        self.members
            .iter()
            .find(|(_, member)| member.instance_id() == instance_id)
            .map(|(id, _)| id.clone())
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
        self.invited.remove(id);
        self.unsynced.remove(id);
        let mut member = self.members.remove(id)?;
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

    fn read_topics(&self) -> Option<BTreeSet<String>> {
        (self.protocol_type == CONSUMER).then_some(())?;
        self.members.values().try_fold(BTreeSet::new(), |mut topics, member| {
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
    let votes =
        members.filter_map(|protocols| protocols.names().find(|name| shared.contains(name)));
    super::elect(votes).map(str::to_owned)
}
