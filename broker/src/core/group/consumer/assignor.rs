//! The two ways in which the coordinator shares out partitions.

use std::cmp::Reverse;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use uuid::Uuid;

use super::{ConsumerGroup, Partitions};
use crate::core::group::vote::java_bucket;
use crate::core::log::Logs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assignor {
    /// Evens out the members' loads, and moves few partitions to do so.
    Uniform,
    /// Cuts each topic into runs, so that topics of one size are assigned alike.
    Range,
}

/// A member, and the partitions that it has been given so far.
struct Share<'a> {
    id: &'a str,
    instance_id: Option<&'a str>,
    topics: SortedSet<Uuid>,
    partitions: Partitions,
}

/// Debug builds compute the targets of groups up to this size in both ways.
const MOST_MEMBERS_CHECKED: usize = 24;

/// The number of partitions of each subscribed topic.
type Sizes = SortedMap<Uuid, i32>;

impl Assignor {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Gives each member's new target.
    pub(crate) fn assign<'a>(
        self,
        group: &'a ConsumerGroup,
        logs: &Logs,
    ) -> Vec<(&'a str, Partitions)> {
        let mut sizes = Sizes::new();
        let mut shares = Vec::new();
        for (id, member) in &group.members {
            let topics = group.topics_of(member).filter_map(|name| logs.topic(name).ok());
            let own: Sizes =
                topics.map(|topic| (topic.id, topic.partitions.len() as i32)).collect();
            let (instance_id, topics) =
                (member.instance_id.as_deref(), own.keys().copied().collect());
            shares.push(Share { id, instance_id, topics, partitions: Partitions::new() });
            sizes.extend(own);
        }
        shares.sort_by_key(|share| java_bucket(share.id));
        match self {
            Self::Range => cut_ranges(&mut shares, &sizes),
            Self::Uniform => {
                let unowned = keep_targets(&mut shares, &sizes, group);
                match shares.iter().all(|share| share.topics.len() == sizes.len()) {
                    true => fill_quotas(&mut shares, unowned),
                    false => level(&mut shares, &sizes, unowned),
                }
            }
        }
        debug_assert!(is_exact_cover(&shares, &sizes), "each partition needs exactly one owner");
        shares.into_iter().map(|share| (share.id, share.partitions)).collect()
    }
}

impl ConsumerGroup {
    /// The targets that [`Assignor::assign`] would change, found without looking at the others.
    ///
    /// Since the targets were computed, nothing may have changed but that `newcomer` has joined.
    /// `None` unless the members all read the same topics, and none has to give up two partitions.
    pub(in crate::core::group) fn make_room_for<'a>(
        &'a self,
        newcomer: &'a str,
        logs: &Logs,
    ) -> Option<Vec<(&'a str, Partitions)>> {
        let (count, sizes) = (self.members.len(), &self.indexes.target_sizes);
        let mut subscriptions = self.indexes.topics.iter().chain(self.indexes.patterns.iter());
        if self.assignor() != Assignor::Uniform
            || count != self.targets.len() + 1
            || self.targets.contains_key(newcomer)
            || subscriptions.any(|(_, subscribers)| subscribers != count)
        {
            return None;
        }
        let topics = self.topics().into_iter().filter_map(|name| logs.topic(name).ok());
        let base = topics.map(|topic| topic.partitions.len()).sum::<usize>() / count;
        if sizes.first()?.0 < base || sizes.iter().next_back()?.0 > base + 1 {
            return None;
        }
        // Of the members that have an odd partition, the first ones keep it.
        let (mut changed, mut taken) = (Vec::new(), Partitions::new());
        for (_, _, id) in sizes.iter().rev().take(base) {
            let target = self.target(id);
            taken.extend(target.iter().skip(base).copied());
            changed.push((id.as_str(), target.iter().take(base).copied().collect()));
        }
        changed.push((newcomer, taken));
        changed.sort_by_key(|&(id, _)| (java_bucket(id), id));
        debug_assert!(
            count > MOST_MEMBERS_CHECKED || {
                let all = Assignor::Uniform.assign(self, logs).into_iter();
                all.filter(|(id, new)| self.targets.get(*id) != Some(new)).eq(changed.clone())
            },
            "the whole assignment gives other targets than {changed:?}"
        );
        Some(changed)
    }
}

/// Whether every partition is in one share, and in no other.
fn is_exact_cover(shares: &[Share<'_>], sizes: &Sizes) -> bool {
    let mut unowned = all_partitions(sizes);
    shares.iter().flat_map(|share| &share.partitions).all(|partition| unowned.remove(partition))
        && unowned.is_empty()
}

fn all_partitions(sizes: &Sizes) -> Partitions {
    sizes.iter().flat_map(|(&topic, &size)| (0..size).map(move |index| (topic, index))).collect()
}

/// Static members come first, by instance id, so that a restart leaves their ranges in place.
fn cut_ranges(shares: &mut [Share<'_>], sizes: &Sizes) {
    shares.sort_by_key(|share| (share.instance_id.is_none(), share.instance_id, share.id));
    for (&topic, &size) in sizes {
        let readers: Vec<_> =
            shares.iter_mut().filter(|share| share.topics.contains(&topic)).collect();
        let (count, mut indexes) = (readers.len(), 0..size);
        for (rank, share) in readers.into_iter().enumerate() {
            let length = indexes.len().div_ceil(count - rank);
            share.partitions.extend(indexes.by_ref().take(length).map(|index| (topic, index)));
        }
    }
}

/// Gives each member what it can still use of its old target, and returns the other partitions.
fn keep_targets(
    shares: &mut [Share<'_>],
    sizes: &Sizes,
    group: &ConsumerGroup,
) -> Vec<(Uuid, i32)> {
    let mut unowned = all_partitions(sizes);
    for share in shares {
        let usable =
            group.target(share.id).iter().filter(|(topic, _)| share.topics.contains(topic));
        share.partitions = usable.filter(|partition| unowned.remove(partition)).copied().collect();
    }
    unowned.into_iter().collect()
}

/// Balances members that all read the same topics. Where the partitions do not divide evenly, the
/// odd ones stay with members that have enough already, and otherwise go to the last members.
fn fill_quotas(shares: &mut [Share<'_>], mut unowned: Vec<(Uuid, i32)>) {
    let total = unowned.len() + shares.iter().map(|share| share.partitions.len()).sum::<usize>();
    let count = shares.len();
    let Some(base) = total.checked_div(count) else { return };
    let mut odd = total % count;
    let mut quotas = Vec::new();
    for (rank, share) in shares.iter_mut().enumerate() {
        let takes_odd = odd > 0 && (share.partitions.len() > base || count - rank <= odd);
        odd -= usize::from(takes_odd);
        let quota = base + usize::from(takes_odd);
        unowned.extend(share.partitions.iter().skip(quota));
        share.partitions = share.partitions.iter().take(quota).copied().collect();
        quotas.push(quota);
    }
    let mut unowned = unowned.into_iter();
    for (share, quota) in shares.iter_mut().zip(quotas) {
        let shortfall = quota - share.partitions.len();
        share.partitions.extend(unowned.by_ref().take(shortfall));
    }
}

/// Balances members that read different topics, until no one move would make them more even.
fn level(shares: &mut [Share<'_>], sizes: &Sizes, mut unowned: Vec<(Uuid, i32)>) {
    let readers_of =
        |topic| (0..shares.len()).filter(|&rank| shares[rank].topics.contains(topic)).collect();
    let readers: SortedMap<Uuid, Vec<usize>> =
        sizes.keys().map(|topic| (*topic, readers_of(topic))).collect();
    let lightest = |shares: &[Share<'_>], topic| {
        readers.get(&topic)?.iter().copied().min_by_key(|&rank| shares[rank].partitions.len())
    };
    // Partitions with few possible owners go first, which leaves the rest to even things out.
    unowned.sort_by_key(|(topic, _)| readers.get(topic).map(Vec::len));
    for partition in unowned {
        if let Some(rank) = lightest(shares, partition.0) {
            shares[rank].partitions.insert(partition);
        }
    }
    // Each move lowers the sum of the squares of the loads, so this ends.
    let next_move = |shares: &[Share<'_>], topic| {
        let to = lightest(shares, topic)?;
        let last_of_topic = |rank: usize| {
            let last = shares[rank].partitions.last_before(&(topic, i32::MAX));
            last.filter(|(id, _)| *id == topic)
        };
        let owners =
            readers.get(&topic)?.iter().filter_map(|&rank| Some((rank, *last_of_topic(rank)?)));
        let (from, partition) =
            owners.min_by_key(|&(rank, _)| Reverse(shares[rank].partitions.len()))?;
        (shares[from].partitions.len() > shares[to].partitions.len() + 1)
            .then_some((partition, from, to))
    };
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for &topic in sizes.keys() {
            while let Some((partition, from, to)) = next_move(shares, topic) {
                shares[from].partitions.remove(&partition);
                shares[to].partitions.insert(partition);
                moved = true;
            }
        }
    }
}
