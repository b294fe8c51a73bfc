//! The consumer group protocol (KIP-848), in which the coordinator assigns the partitions.
//!
//! A change of members, subscriptions or topics raises the group's epoch. The coordinator then
//! computes a target for each member, and moves each towards its target at its own heartbeats.
//! All of this is logged.

mod assignor;
mod heartbeat;
mod holding;
mod legacy;
mod migration;
mod pattern;

use std::collections::{BTreeMap, BTreeSet};

use ktrial_wire::ErrorCode;
use uuid::Uuid;

pub(crate) use assignor::Assignor;
pub(crate) use heartbeat::Heartbeat;
pub(crate) use holding::Owned;
pub(super) use holding::{Holding, Progress};
pub(super) use pattern::Matches;

use super::embedded::NamedPartitions;
use super::logged::Entry;
use super::member::{Claim, Client, Protocols};
use crate::core::log::Logs;

/// Topic ids with partition numbers.
pub(crate) type Partitions = BTreeSet<(Uuid, i32)>;

static NO_PARTITIONS: Partitions = Partitions::new();

/// A table for each type of record. All but `matches` are by member id.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ConsumerGroup {
    /// `None` if the group is not of this kind.
    pub(super) epoch: Option<Epoch>,
    pub(crate) profiles: BTreeMap<String, Profile>,
    /// The group epoch for which the targets were computed.
    pub(crate) target_epoch: i32,
    pub(super) targets: BTreeMap<String, Partitions>,
    pub(super) holdings: BTreeMap<String, Holding>,
    /// The topics that each pattern was last found to match.
    pub(super) matches: BTreeMap<String, Matches>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Epoch {
    pub(super) number: i32,
    /// Stands for the ids and sizes of the subscribed topics in this epoch.
    pub(super) topics_hash: i64,
}

/// What a member has said of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Profile {
    pub(crate) instance_id: Option<String>,
    pub(crate) rack: Option<String>,
    pub(crate) client: Client,
    pub(crate) topics: BTreeSet<String>,
    /// A regular expression for more topics, or empty.
    pub(crate) pattern: String,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) assignor: Option<String>,
    pub(crate) legacy: Option<Legacy>,
}

/// What is kept of a member that still speaks the classic protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Legacy {
    pub(super) session_timeout_ms: i32,
    pub(super) protocols: Protocols,
}

impl ConsumerGroup {
    pub(crate) fn epoch(&self) -> i32 {
        self.epoch.unwrap_or_default().number
    }

    pub(crate) fn state(&self) -> &'static str {
        if self.profiles.is_empty() {
            "Empty"
        } else if self.epoch() > self.target_epoch {
            "Assigning"
        } else if self.holdings.values().all(|holding| holding.has_reached(self.target_epoch)) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(crate) fn target(&self, id: &str) -> &Partitions {
        self.targets.get(id).unwrap_or(&NO_PARTITIONS)
    }

    pub(crate) fn holding(&self, id: &str) -> &Holding {
        self.holdings.get(id).unwrap_or(&holding::NOTHING_YET)
    }

    /// The members that have a step to take. One that waits for another's partitions has none.
    pub(super) fn awaited(&self) -> impl Iterator<Item = &str> {
        self.profiles.keys().map(String::as_str).filter(|id| {
            let holding = self.holding(id);
            let blocked = holding.progress == Progress::Waiting && !self.awaited_by(id).is_empty();
            !holding.has_reached(self.epoch()) && !blocked
        })
    }

    /// The assignor that most members ask for.
    pub(crate) fn assignor(&self) -> Assignor {
        let votes = self.profiles.values().filter_map(|profile| profile.assignor.as_deref());
        super::elect(votes).and_then(Assignor::named).unwrap_or(Assignor::Uniform)
    }

    /// The topics that any member subscribes to, whether or not they exist.
    pub(super) fn topics(&self) -> BTreeSet<&str> {
        self.profiles.values().flat_map(|profile| self.topics_of(profile)).collect()
    }

    fn topics_of<'a>(&'a self, profile: &'a Profile) -> impl Iterator<Item = &'a str> {
        let matched =
            self.matches.get(&profile.pattern).into_iter().flat_map(|found| &found.topics);
        profile.topics.iter().chain(matched).map(String::as_str)
    }

    /// Zero if none of the group's topics exists.
    fn topics_hash(&self, logs: &Logs) -> i64 {
        const FNV_PRIME: u64 = 0x100_0000_01b3;
        let topics = self.topics().into_iter().filter_map(|name| logs.topic(name).ok());
        let words = topics.flat_map(|topic| {
            let (high, low) = topic.id.as_u64_pair();
            [high, low, topic.partitions.len() as u64]
        });
        words.fold(0, |hash, word| (hash ^ word).wrapping_mul(FNV_PRIME)).cast_signed()
    }

    fn identify(&self, claim: Claim<'_>) -> Result<&Profile, ErrorCode> {
        claim.identify(&self.profiles, |profile| profile.instance_id.as_deref())
    }

    /// The member that has an instance id.
    fn holder_of(&self, instance_id: Option<&str>) -> Option<(&String, &Profile)> {
        let instance_id = Some(instance_id?);
        self.profiles.iter().find(|(_, profile)| profile.instance_id.as_deref() == instance_id)
    }

    fn check_room_for(&self, id: &str, max_size: usize) -> Result<(), ErrorCode> {
        match self.profiles.len() < max_size || self.profiles.contains_key(id) {
            true => Ok(()),
            false => Err(ErrorCode::GroupMaxSizeReached),
        }
    }

    pub(super) fn admit_commit(
        &self,
        claim: Claim<'_>,
        knows_epochs: bool,
    ) -> Result<(), ErrorCode> {
        if claim.generation < 0 && self.profiles.is_empty() {
            return Ok(());
        }
        match self.profiles.get(claim.member_id) {
            Some(Profile { legacy: None, .. }) if !knows_epochs => {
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

    fn check_epoch(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        match self.profiles.get(id).ok_or(ErrorCode::UnknownMemberId)?.legacy {
            _ if self.holding(id).epoch == epoch => Ok(()),
            Some(_) => Err(ErrorCode::IllegalGeneration),
            None => Err(ErrorCode::StaleMemberEpoch),
        }
    }

    /// The entries that erase the group, in Kafka's order.
    pub(super) fn tombstones(&self) -> Vec<Entry> {
        let ids = || self.profiles.keys().cloned();
        ids()
            .map(|id| Entry::Holding(id, None))
            .chain(ids().map(|id| Entry::Target(id, None)))
            .chain([Entry::TargetEpoch(None)])
            .chain(ids().map(|id| Entry::Profile(id, None)))
            .chain(self.matches.keys().map(|pattern| Entry::Matches(pattern.clone(), None)))
            .chain([Entry::RetiredTopicList, Entry::Epoch(None)])
            .collect()
    }
}

pub(crate) fn by_topic(partitions: &Partitions) -> BTreeMap<Uuid, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions.iter().for_each(|&(topic, index)| topics.entry(topic).or_default().push(index));
    topics
}

/// Leaves out topics that no longer exist.
pub(super) fn named(partitions: &Partitions, logs: &Logs) -> NamedPartitions {
    let name = |(id, indexes)| Some((logs.topic_by_id(id).ok()?.name.to_string(), indexes));
    by_topic(partitions).into_iter().filter_map(name).collect()
}
