//! A member's current assignment, and the steps by which it reaches its target.

use uuid::Uuid;

use super::{ConsumerGroup, Partitions};
use crate::core::group::embedded::NamedPartitions;
use crate::core::log::Logs;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CurrentAssignment {
    pub(crate) epoch: i32,
    pub(crate) previous_epoch: i32,
    pub(crate) state: MemberState,
    pub(crate) assigned: Partitions,
    /// What the member has been told to give up, and nobody else can have until it does.
    pub(crate) revoking: Partitions,
}

/// How far a member is from its target. The numbers are those in Kafka's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemberState {
    Stable = 0,
    /// The member has yet to give up partitions that are no longer in its target.
    UnrevokedPartitions = 1,
    /// Others still hold part of the member's target.
    UnreleasedPartitions = 2,
}

pub(super) static UNASSIGNED: CurrentAssignment = CurrentAssignment {
    epoch: 0,
    previous_epoch: -1,
    state: MemberState::Stable,
    assigned: Partitions::new(),
    revoking: Partitions::new(),
};

/// The partitions that a member says it has, by topic id.
#[derive(Debug)]
pub(crate) struct Owned(pub(crate) Vec<(Uuid, Vec<i32>)>);

impl Owned {
    /// Leaves out topics that do not exist.
    pub(crate) fn from_names(topics: NamedPartitions, logs: &Logs) -> Self {
        let identify = |(name, indexes): (String, _)| Some((logs.topic(&name).ok()?.id, indexes));
        Self(topics.into_iter().filter_map(identify).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Uuid, i32)> {
        self.0.iter().flat_map(|(topic, indexes)| indexes.iter().map(|index| (*topic, *index)))
    }

    /// To Kafka, even an empty list for a topic that is not among `partitions` is too much.
    fn is_within(&self, partitions: &Partitions) -> bool {
        let has_topic = |id| {
            partitions.iter_from(&(id, i32::MIN)).next().is_some_and(|(topic, _)| *topic == id)
        };
        self.0.iter().all(|(topic, _)| has_topic(*topic))
            && self.iter().all(|one| partitions.contains(&one))
    }
}

impl CurrentAssignment {
    pub(crate) fn has_reached(&self, target_epoch: i32) -> bool {
        self.state == MemberState::Stable && self.epoch == target_epoch
    }

    /// A member one step behind has only missed an answer, if it owns nothing that it should not.
    pub(crate) fn recognises(&self, epoch: i32, owned: Option<&Owned>) -> bool {
        let missed_answer = epoch < self.epoch && epoch == self.previous_epoch;
        epoch == self.epoch
            || missed_answer && owned.is_some_and(|owned| owned.is_within(&self.assigned))
    }
}

impl ConsumerGroup {
    /// A member's next step towards its target, if it can take one. It gives partitions up before
    /// it gets any, and gets none that another holds. One that does not say what it owns has given
    /// up nothing.
    pub(crate) fn next_assignment(
        &self,
        id: &str,
        owned: Option<&Owned>,
    ) -> Option<CurrentAssignment> {
        let (current, target) = (self.assignment(id), self.target(id));
        let keeps_any =
            |of: &Partitions| owned.is_none_or(|owned| owned.iter().any(|one| of.contains(&one)));
        let was_revoking = current.state == MemberState::UnrevokedPartitions;
        if current.has_reached(self.target_epoch) || was_revoking && keeps_any(&current.revoking) {
            return None;
        }
        let surplus = &current.assigned - target;
        let (epoch, state, assigned, revoking) = if !surplus.is_empty() && keeps_any(&surplus) {
            let epoch = current.epoch.wrapping_add(was_revoking.into());
            (epoch, MemberState::UnrevokedPartitions, &current.assigned & target, surplus)
        } else {
            let awaited = self.awaited_by(id);
            let state = if awaited.is_empty() {
                MemberState::Stable
            } else {
                MemberState::UnreleasedPartitions
            };
            (self.target_epoch, state, target - &awaited, Partitions::new())
        };
        let next =
            CurrentAssignment { epoch, previous_epoch: current.epoch, state, assigned, revoking };
        debug_assert!(
            self.held_by_others(id, &(&next.assigned - &current.assigned)).is_empty(),
            "member {id} would get a partition that another still holds"
        );
        (next != *current).then_some(next)
    }

    /// The part of a member's target that others hold.
    pub(crate) fn awaited_by(&self, id: &str) -> Partitions {
        self.held_by_others(id, &(self.target(id) - &self.assignment(id).assigned))
    }

    fn held_by_others(&self, id: &str, wanted: &Partitions) -> Partitions {
        let is_held = |&&partition: &&(Uuid, i32)| {
            let holders = self.indexes.holders.iter_from(&(partition, String::new()));
            holders.take_while(|(held, _)| *held == partition).any(|(_, holder)| holder != id)
        };
        wanted.iter().filter(is_held).copied().collect()
    }
}
