//! What a member holds, and the steps by which it reaches its target.

use uuid::Uuid;

use super::{ConsumerGroup, Partitions};
use crate::core::group::embedded::NamedPartitions;
use crate::core::log::Logs;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Holding {
    pub(crate) epoch: i32,
    pub(in crate::core::group) previous_epoch: i32,
    pub(in crate::core::group) progress: Progress,
    pub(crate) assigned: Partitions,
    /// What the member has been told to give up, and nobody else can have until it does.
    pub(in crate::core::group) revoking: Partitions,
}

/// The numbers are those in Kafka's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::core::group) enum Progress {
    Settled = 0,
    Revoking = 1,
    /// Others still hold part of the member's target.
    Waiting = 2,
}

pub(super) static NOTHING_YET: Holding = Holding {
    epoch: 0,
    previous_epoch: -1,
    progress: Progress::Settled,
    assigned: Partitions::new(),
    revoking: Partitions::new(),
};

/// The partitions that a member says it has, by topic id.
#[derive(Debug)]
pub(crate) struct Owned(pub(crate) Vec<(Uuid, Vec<i32>)>);

impl Owned {
    /// Leaves out topics that do not exist.
    pub(super) fn from_names(topics: NamedPartitions, logs: &Logs) -> Self {
        let identify = |(name, indexes): (String, _)| Some((logs.topic(&name).ok()?.id, indexes));
        Self(topics.into_iter().filter_map(identify).collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Uuid, i32)> {
        self.0.iter().flat_map(|(topic, indexes)| indexes.iter().map(|index| (*topic, *index)))
    }

    /// To Kafka, even an empty list for a topic that is not among `partitions` is too much.
    fn is_within(&self, partitions: &Partitions) -> bool {
        let has_topic = |id| partitions.range((id, i32::MIN)..=(id, i32::MAX)).next().is_some();
        self.0.iter().all(|(topic, _)| has_topic(*topic))
            && self.iter().all(|one| partitions.contains(&one))
    }
}

impl Holding {
    pub(super) fn has_reached(&self, target_epoch: i32) -> bool {
        self.progress == Progress::Settled && self.epoch == target_epoch
    }

    /// A member one step behind has only missed an answer, if it owns nothing that it should not.
    pub(super) fn recognises(&self, epoch: i32, owned: Option<&Owned>) -> bool {
        let missed_answer = epoch < self.epoch && epoch == self.previous_epoch;
        epoch == self.epoch
            || missed_answer && owned.is_some_and(|owned| owned.is_within(&self.assigned))
    }
}

impl ConsumerGroup {
    /// A member's next step towards its target, if it can take one. It gives partitions up before
    /// it gets any, and gets none that another holds. One that does not say what it owns has given
    /// up nothing.
    pub(super) fn next_holding(&self, id: &str, owned: Option<&Owned>) -> Option<Holding> {
        let (current, target) = (self.holding(id), self.target(id));
        let keeps_any =
            |of: &Partitions| owned.is_none_or(|owned| owned.iter().any(|one| of.contains(&one)));
        let was_revoking = current.progress == Progress::Revoking;
        if current.has_reached(self.target_epoch) || was_revoking && keeps_any(&current.revoking) {
            return None;
        }
        let surplus = &current.assigned - target;
        let (epoch, progress, assigned, revoking) = if !surplus.is_empty() && keeps_any(&surplus) {
            let epoch = current.epoch.wrapping_add(was_revoking.into());
            (epoch, Progress::Revoking, &current.assigned & target, surplus)
        } else {
            let awaited = self.awaited_by(id);
            let progress = if awaited.is_empty() { Progress::Settled } else { Progress::Waiting };
            (self.target_epoch, progress, target - &awaited, Partitions::new())
        };
        let next = Holding { epoch, previous_epoch: current.epoch, progress, assigned, revoking };
        (next != *current).then_some(next)
    }

    /// The part of a member's target that others hold.
    pub(super) fn awaited_by(&self, id: &str) -> Partitions {
        let missing = self.target(id) - &self.holding(id).assigned;
        let others = self.holdings.iter().filter(|(other, _)| *other != id);
        let held = others.flat_map(|(_, other)| [&other.assigned, &other.revoking]);
        held.flat_map(|held| missing.intersection(held)).copied().collect()
    }
}
