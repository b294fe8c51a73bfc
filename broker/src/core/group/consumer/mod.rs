//! The consumer group protocol (KIP-848), in which the coordinator assigns the partitions.
//!
//! A change of members, subscriptions or topics raises the group's epoch. The coordinator then
//! computes a target for each member, and moves each towards its target at its own heartbeats.
//! All of this is logged.

mod assignment;
mod assignor;
mod indexes;

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::{SortedMap, SortedSet};
use uuid::Uuid;

pub(crate) use assignment::Owned;
pub(super) use assignment::{CurrentAssignment, MemberState};
pub(crate) use assignor::Assignor;
use indexes::Indexes;

use super::embedded::NamedPartitions;
use super::member::{Claim, Client, Protocols};
use super::roster::Roster;
use super::vote::elect;
use crate::core::log::Logs;
use crate::core::types::Millis;

/// Topic ids with partition numbers.
pub(crate) type Partitions = SortedSet<(Uuid, i32)>;

static NO_PARTITIONS: Partitions = Partitions::new();

/// A table for each type of record. All but `resolved_regexes` are by member id.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ConsumerGroup {
    /// `None` if the group is not of this kind.
    pub(super) epoch: Option<Epoch>,
    pub(crate) members: SortedMap<String, MemberMetadata>,
    /// The group epoch for which the targets were computed.
    pub(crate) target_epoch: i32,
    pub(super) targets: SortedMap<String, Partitions>,
    pub(super) assignments: SortedMap<String, CurrentAssignment>,
    /// The topics that each pattern was last found to match.
    pub(super) resolved_regexes: SortedMap<String, ResolvedRegex>,
    indexes: Indexes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Epoch {
    pub(super) number: i32,
    /// Stands for the ids and sizes of the subscribed topics in this epoch.
    pub(super) topics_hash: i64,
}

/// What a member has said of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct MemberMetadata {
    pub(crate) instance_id: Option<String>,
    pub(crate) rack: Option<String>,
    pub(crate) client: Client,
    pub(crate) topics: SortedSet<String>,
    /// A regular expression for more topics, or empty.
    pub(crate) pattern: String,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) assignor: Option<String>,
    pub(crate) classic: Option<ClassicMetadata>,
}

/// What is kept of a member that still speaks the classic protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClassicMetadata {
    pub(super) session_timeout_ms: i32,
    pub(super) protocols: Protocols,
}

/// The topics that a pattern matched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ResolvedRegex {
    pub(super) topics: SortedSet<String>,
    /// How many topics had been created by then. Kafka has the version of its metadata here.
    pub(super) topic_creations: i64,
    pub(super) found_at: Millis,
}

impl ConsumerGroup {
    pub(crate) fn epoch(&self) -> i32 {
        self.epoch.unwrap_or_default().number
    }

    pub(crate) fn state(&self) -> &'static str {
        if self.members.is_empty() {
            "Empty"
        } else if self.epoch() > self.target_epoch {
            "Assigning"
        } else if self.indexes.stable_epochs.of(&self.target_epoch) == self.assignments.len() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(crate) fn target(&self, id: &str) -> &Partitions {
        self.targets.get(id).unwrap_or(&NO_PARTITIONS)
    }

    pub(crate) fn assignment(&self, id: &str) -> &CurrentAssignment {
        self.assignments.get(id).unwrap_or(&assignment::UNASSIGNED)
    }

    /// The members that have a step to take. One that waits for another's partitions has none.
    pub(super) fn awaited(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str).filter(|id| {
            let current = self.assignment(id);
            let blocked = current.state == MemberState::UnreleasedPartitions
                && !self.awaited_by(id).is_empty();
            !current.has_reached(self.epoch()) && !blocked
        })
    }

    /// The assignor that most members ask for.
    pub(crate) fn assignor(&self) -> Assignor {
        let votes = self.indexes.assignors.iter().map(|(name, count)| (name.as_str(), count));
        elect(votes).and_then(Assignor::named).unwrap_or(Assignor::Uniform)
    }

    /// The topics that any member subscribes to, whether or not they exist.
    pub(super) fn topics(&self) -> SortedSet<&str> {
        let matched = self.patterns().filter_map(|pattern| self.resolved_regexes.get(pattern));
        let named = self.indexes.topics.iter().map(|(topic, _)| topic);
        named.chain(matched.flat_map(|found| &found.topics)).map(String::as_str).collect()
    }

    /// The regular expressions that any member subscribes to.
    pub(super) fn patterns(&self) -> impl Iterator<Item = &str> {
        self.indexes.patterns.iter().map(|(pattern, _)| pattern.as_str())
    }

    pub(super) fn has_pattern(&self, pattern: &str) -> bool {
        self.indexes.patterns.of(pattern) > 0
    }

    pub(super) fn roster(&self) -> &Roster {
        &self.indexes.roster
    }

    fn topics_of<'a>(&'a self, member: &'a MemberMetadata) -> impl Iterator<Item = &'a str> {
        let matched =
            self.resolved_regexes.get(&member.pattern).into_iter().flat_map(|found| &found.topics);
        member.topics.iter().chain(matched).map(String::as_str)
    }

    /// Zero if none of the group's topics exists.
    pub(super) fn topics_hash(&self, logs: &Logs) -> i64 {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        let topics = self.topics().into_iter().filter_map(|name| logs.topic(name).ok());
        let words = topics.flat_map(|topic| {
            let (high, low) = topic.id.as_u64_pair();
            [high, low, topic.partitions.len() as u64]
        });
        words.fold(0, |hash, word| (hash ^ word).wrapping_mul(FNV_PRIME)).cast_signed()
    }

    pub(super) fn identify(&self, claim: Claim<'_>) -> Result<&MemberMetadata, ErrorCode> {
        claim.identify(&self.members, |member| member.instance_id.as_deref())
    }

    /// The member that has an instance id.
    pub(super) fn holder_of(
        &self,
        instance_id: Option<&str>,
    ) -> Option<(&String, &MemberMetadata)> {
        self.members.get_key_value(self.roster().holder_of(instance_id)?)
    }

    pub(super) fn check_room_for(&self, id: &str, max_size: usize) -> Result<(), ErrorCode> {
        match self.members.len() < max_size || self.members.contains_key(id) {
            true => Ok(()),
            false => Err(ErrorCode::GroupMaxSizeReached),
        }
    }

    pub(super) fn admit_commit(
        &self,
        claim: Claim<'_>,
        knows_epochs: bool,
    ) -> Result<(), ErrorCode> {
        if claim.generation < 0 && self.members.is_empty() {
            return Ok(());
        }
        match self.members.get(claim.member_id) {
            Some(MemberMetadata { classic: None, .. }) if !knows_epochs => {
                Err(ErrorCode::UnsupportedVersion)
            }
            _ => self.check_epoch(claim.member_id, claim.generation),
        }
    }

    /// A producer that names no member, as none could before KIP-447, escapes fencing.
    pub(super) fn admit_transactional_commit(&self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        if matches!(claim, Claim { member_id: "", instance_id: None, generation: -1 }) {
            return Ok(());
        }
        match self.admit_commit(claim, true) {
            Err(ErrorCode::StaleMemberEpoch) => Err(ErrorCode::IllegalGeneration),
            outcome => outcome,
        }
    }

    /// Anyone may fetch offsets, but a member that names itself must be up to date.
    pub(crate) fn admit_fetch(&self, id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        match id {
            None if epoch < 0 => Ok(()),
            None => Err(ErrorCode::UnknownMemberId),
            Some(id) => self.check_epoch(id, epoch),
        }
    }

    pub(super) fn check_epoch(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        match self.members.get(id).ok_or(ErrorCode::UnknownMemberId)?.classic {
            _ if self.assignment(id).epoch == epoch => Ok(()),
            Some(_) => Err(ErrorCode::IllegalGeneration),
            None => Err(ErrorCode::StaleMemberEpoch),
        }
    }
}

pub(crate) fn by_topic(partitions: &Partitions) -> SortedMap<Uuid, Vec<i32>> {
    let mut topics = SortedMap::<_, Vec<_>>::new();
    for &(topic, index) in partitions {
        topics.entry(topic).or_default().push(index);
    }
    topics
}

/// Leaves out topics that no longer exist.
pub(super) fn named(partitions: &Partitions, logs: &Logs) -> NamedPartitions {
    let name = |(id, indexes)| Some((logs.topic_by_id(id).ok()?.name.to_string(), indexes));
    by_topic(partitions).into_iter().filter_map(name).collect()
}
