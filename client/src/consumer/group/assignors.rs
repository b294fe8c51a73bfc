//! How the leader of a classic group shares out partitions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::TopicPartition;
use crate::partition::partitions_of;

/// What a member said when it joined.
#[derive(Clone, Debug, Default)]
pub(super) struct Candidate {
    pub(super) topics: BTreeSet<Arc<str>>,
    pub(super) owned: BTreeSet<TopicPartition>,
    /// The generation in which it owned them.
    pub(super) generation: i32,
}

/// How many partitions each topic has.
pub(super) type Counts = BTreeMap<Arc<str>, i32>;
/// The partitions of each member, in the order in which the members were given.
pub(super) type Shares = Vec<BTreeSet<TopicPartition>>;

/// Gives each subscriber of a topic a run of its partitions, the first ones taking any extra.
pub(super) fn range(members: &[Candidate], counts: &Counts) -> Shares {
    let mut shares = vec![BTreeSet::new(); members.len()];
    for (topic, &count) in counts {
        let mut partitions = partitions_of(topic, 0..count).collect::<Vec<_>>().into_iter();
        let subscribers: Vec<usize> = subscribers(members, topic).collect();
        for (served, &member) in subscribers.iter().enumerate() {
            let share = partitions.len().div_ceil(subscribers.len() - served);
            shares[member].extend(partitions.by_ref().take(share));
        }
    }
    shares
}

/// Evens out the shares while moving few partitions. One that must move goes to nobody in this
/// round: its owner gives it up and joins again, and the next round hands it on.
pub(super) fn cooperative_sticky(members: &[Candidate], counts: &Counts) -> Shares {
    let mut claimants = BTreeMap::<&TopicPartition, Vec<usize>>::new();
    for (index, member) in members.iter().enumerate() {
        for partition in &member.owned {
            claimants.entry(partition).or_default().push(index);
        }
    }

    let mut shares: Shares = vec![BTreeSet::new(); members.len()];
    let mut free = Vec::new();
    for partition in counts.iter().flat_map(|(topic, &count)| partitions_of(topic, 0..count)) {
        let claims = claimants.get(&partition).into_iter().flatten().copied();
        let latest = claims.max_by_key(|&member| members[member].generation);
        match latest.filter(|&owner| members[owner].topics.contains(&partition.topic)) {
            Some(owner) => _ = shares[owner].insert(partition),
            None => free.push(partition),
        }
    }
    // Those with the fewest possible takers choose first.
    free.sort_by_cached_key(|partition| subscribers(members, &partition.topic).count());
    for partition in free {
        if let Some(taker) = least_loaded(members, &shares, &partition.topic) {
            shares[taker].insert(partition);
        }
    }
    while let Some((partition, from, to)) = levelling_move(members, &shares) {
        shares[from].remove(&partition);
        shares[to].insert(partition);
    }

    for (member, share) in members.iter().zip(&mut shares) {
        share.retain(|partition| {
            member.owned.contains(partition) || !claimants.contains_key(partition)
        });
    }
    shares
}

fn subscribers<'a>(members: &'a [Candidate], topic: &'a str) -> impl Iterator<Item = usize> + 'a {
    (0..members.len()).filter(move |&member| members[member].topics.contains(topic))
}

fn least_loaded(members: &[Candidate], shares: &Shares, topic: &str) -> Option<usize> {
    subscribers(members, topic).min_by_key(|&member| shares[member].len())
}

/// A move from the fullest share that can spare a partition, of one that is new to it if possible.
fn levelling_move(
    members: &[Candidate],
    shares: &Shares,
) -> Option<(TopicPartition, usize, usize)> {
    let mut givers: Vec<usize> = (0..members.len()).collect();
    givers.sort_by_key(|&member| Reverse(shares[member].len()));
    givers.into_iter().find_map(|from| {
        let mut takers = BTreeMap::new();
        let moves = shares[from].iter().filter_map(|partition| {
            let topic = partition.topic();
            let to =
                (*takers.entry(topic).or_insert_with(|| least_loaded(members, shares, topic)))?;
            (shares[to].len() + 1 < shares[from].len()).then_some((partition, to))
        });
        let (partition, to) = moves.min_by_key(|&(partition, to)| {
            (members[from].owned.contains(partition), shares[to].len())
        })?;
        Some((partition.clone(), from, to))
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    fn member(topics: &[&str], owned: impl IntoIterator<Item = i32>, generation: i32) -> Candidate {
        let topics = topics.iter().map(|&topic| topic.into()).collect();
        Candidate { topics, owned: partitions_of("a", owned).collect(), generation }
    }

    fn shown(shares: Shares) -> Vec<String> {
        shares.iter().map(|share| format!("{share:?}")).collect()
    }

    #[test]
    fn range_gives_the_first_members_the_extra_partitions_of_each_topic() {
        let members =
            [member(&["a", "b"], [], 0), member(&["a", "b"], [], 0), member(&["a"], [], 0)];
        let shares = range(&members, &[("a".into(), 5), ("b".into(), 1)].into());
        assert_eq!(shown(shares), ["{a/0, a/1, b/0}", "{a/2, a/3}", "{a/4}"]);
    }

    #[test]
    fn sticky_takes_only_from_those_who_have_too_much() {
        let members = [member(&["a"], 0..3, 1), member(&["a"], 3..9, 1), member(&["a"], [], -1)];
        let shares = cooperative_sticky(&members, &[("a".into(), 9)].into());
        assert_eq!(shown(shares), ["{a/0, a/1, a/2}", "{a/6, a/7, a/8}", "{}"]);
    }

    #[test]
    fn sticky_believes_the_later_of_two_claims() {
        let members = [member(&["a"], [0], 7), member(&["a"], [0, 1], 3)];
        let shares = cooperative_sticky(&members, &[("a".into(), 2)].into());
        assert_eq!(shown(shares), ["{a/0}", "{a/1}"]);
    }

    proptest! {
        #[test]
        fn sticky_settles_on_level_shares_and_never_hands_on_an_owned_partition(
            counts in vec(1..8, 3),
            subscriptions in vec(btree_set(0..3_usize, 1..=3), 1..6),
            owners in vec(0..8_usize, 24),
        ) {
            let name = |topic: usize| Arc::<str>::from(topic.to_string());
            let counts: Counts = counts.into_iter().enumerate().map(|(topic, n)| (name(topic), n)).collect();
            let all: Vec<_> = counts.iter().flat_map(|(it, &n)| partitions_of(it, 0..n)).collect();
            let mut members: Vec<_> = (subscriptions.into_iter())
                .map(|topics| Candidate { topics: topics.into_iter().map(name).collect(), ..Candidate::default() })
                .collect();
            for (partition, owner) in all.iter().zip(owners) {
                members.get_mut(owner).map(|member| member.owned.insert(partition.clone()));
            }

            for _ in 0..5 {
                let shares = cooperative_sticky(&members, &counts);
                for (member, share) in members.iter().zip(&shares) {
                    for gained in share.difference(&member.owned) {
                        prop_assert!(members.iter().all(|other| !other.owned.contains(gained)));
                    }
                }
                for (member, share) in members.iter_mut().zip(shares) { member.owned = share; }
            }

            for partition in &all {
                let takers = || members.iter().filter(|member| member.topics.contains(&partition.topic));
                let owners: Vec<_> = takers().filter(|member| member.owned.contains(partition)).collect();
                prop_assert_eq!(owners.len(), takers().count().min(1));
                prop_assert!(takers().all(|taker| owners[0].owned.len() <= taker.owned.len() + 1));
            }
        }
    }
}
