//! Which faults to try first, given the steps of a run without any.
//!
//! A class of like requests is tried at its first, its middle and its last, so that the plan does not
//! grow with the input.

use std::collections::BTreeMap;

use ktrial::Api;

use crate::hazard::{Hazard, Variant, is_commit, is_write};
use crate::options::Options;
use crate::run::{Baseline, Step};
use crate::schedule::Fault;
use crate::selection::Candidate;

/// The order in which runs start. Each hazard has its turn in a round before any has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub(super) round: usize,
    pub(super) hazard: Option<Hazard>,
}

impl Rank {
    pub(super) const FIRST: Self = Self { round: 0, hazard: None };
}

/// The rounds before this one have the requests that move records and offsets.
const FIRST_ROUND_OF_OTHER_REQUESTS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Planned {
    pub(super) rank: Rank,
    pub(super) fault: Fault,
    /// Whether it is tried even on a worker that is too costly to start for the whole plan.
    pub(super) is_essential: bool,
}

/// What decides which variants and hazards suit a worker.
pub(super) struct Planner<'a> {
    options: &'a Options,
    /// The variants that the worker and the user's flags leave room for.
    variants: Vec<Variant>,
    is_in_group: bool,
    is_transactional: bool,
    commits_outside_transactions: bool,
}

impl<'a> Planner<'a> {
    /// `steps` are those of the first run.
    pub(super) fn new(options: &'a Options, steps: &[Step]) -> Self {
        let made = |api| steps.iter().any(|step| step.trigger.api == api);
        let staging = &options.staging;
        let named = options.guarantees.iter().flat_map(|it| &it.inputs).map(String::as_str);
        let mut inputs = named.chain(staging.input_sizes().map(|(topic, _)| topic));
        // Only an input that is named can say which of its records have an order.
        let has_one_order = options.guarantees.iter().any(|it| it.is_ordered && !it.is_paired());
        let has_fixed_partitions =
            has_one_order || inputs.any(|topic| staging.fixes_partitions_of(topic));
        let suits = |variant: &Variant| match variant {
            Variant::Plain => true,
            Variant::WholeFetches => made(Api::Fetch),
            Variant::TransactionalInput => made(Api::Fetch) && staging.most_records() > 0,
            Variant::ThreePartitions => made(Api::Fetch) && !has_fixed_partitions,
            // A transaction cannot commit before all its partitions have answered.
            Variant::SpreadOutput => made(Api::Produce) && !made(Api::EndTxn) && !has_one_order,
            Variant::ThreeBrokers => staging.brokers.is_none() && !staging.has_fixed_ports,
        };
        Self {
            options,
            variants: Variant::ALL.iter().copied().filter(suits).collect(),
            is_in_group: steps.iter().any(|step| step.is_from_member),
            is_transactional: made(Api::EndTxn),
            commits_outside_transactions: made(Api::OffsetCommit),
        }
    }

    /// The variants that each need a further run without faults.
    pub(super) fn other_variants(&self) -> impl Iterator<Item = Variant> {
        self.variants.iter().copied().filter(|&variant| {
            let is_home_to = |hazard| self.home_of(hazard) == variant;
            variant != Variant::Plain && self.options.selection.admits_variant(variant, is_home_to)
        })
    }

    pub(super) fn faults(&self, variant: Variant, baseline: &Baseline) -> Vec<Planned> {
        let mut classes: BTreeMap<(Hazard, Api), Vec<Fault>> = BTreeMap::new();
        for step in &baseline.steps {
            for &hazard in Hazard::ALL.iter().filter(|&&it| self.suits(it, step, variant, baseline))
            {
                let fault = Fault { trigger: step.trigger, hazard };
                classes.entry((hazard, step.trigger.api)).or_default().push(fault);
            }
        }
        let mut planned = Vec::new();
        for ((hazard, api), faults) in classes {
            let is_at_home = self.home_of(hazard) == variant;
            let wanted = if hazard == Hazard::Timeout && baseline.profile.has_longest_transactions()
            {
                0
            } else if is_at_home {
                self.samples_at_home(hazard, api)
            } else {
                samples_away(hazard, api, variant)
            };
            let (by_default, every) = (samples(faults.len(), wanted), samples(faults.len(), 3));
            let first_round =
                if is_write(api) || api == Api::Fetch { 0 } else { FIRST_ROUND_OF_OTHER_REQUESTS };
            let middle = middle_of(faults.len());
            for (index, fault) in faults.into_iter().enumerate() {
                let turn = by_default.iter().position(|&it| it == index);
                let (is_default, is_sample) = (turn.is_some(), every.contains(&index));
                let candidate = Candidate { fault, variant, is_at_home, is_default, is_sample };
                if self.options.selection.admits(candidate) {
                    let round = first_round + turn.unwrap_or(FIRST_ROUND_OF_OTHER_REQUESTS - 1);
                    let rank = Rank { round, hazard: Some(hazard) };
                    let is_essential =
                        index == middle && is_essential(hazard, api, variant, is_at_home);
                    planned.push(Planned { rank, fault, is_essential });
                }
            }
        }
        planned
    }

    /// The variant on which a hazard is tried first of all.
    fn home_of(&self, hazard: Hazard) -> Variant {
        let best = match hazard {
            // With one partition, a second instance would as likely as not be given nothing.
            Hazard::SecondInstance | Hazard::Rebalance => Variant::ThreePartitions,
            Hazard::PartitionDown => Variant::SpreadOutput,
            Hazard::StopBroker
            | Hazard::MoveLeader
            | Hazard::MoveCoordinator
            | Hazard::LoseTail => Variant::ThreeBrokers,
            _ => Variant::Plain,
        };
        if self.variants.contains(&best) { best } else { Variant::Plain }
    }

    fn suits(&self, hazard: Hazard, step: &Step, variant: Variant, baseline: &Baseline) -> bool {
        let (api, staging) = (step.trigger.api, &self.options.staging);
        hazard.is_possible_at(api)
            && match hazard {
                Hazard::AbortableError | Hazard::Timeout => step.is_transactional,
                Hazard::FinalError => api != Api::Produce || !step.is_transactional,
                Hazard::FirstPartRefused | Hazard::LastPartRefused => step.partitions.len() > 1,
                // Only a write that waits for its replicas can fail because of them.
                Hazard::ErrorAfterApply | Hazard::LastingError => step.waits_for_replicas,
                Hazard::PartitionDown => {
                    step.waits_for_replicas && variant == Variant::SpreadOutput
                }
                Hazard::RetriableError => api != Api::InitProducerId || step.is_transactional,
                Hazard::Evict => self.is_in_group,
                // A worker that nothing can fence was never meant to run twice at once.
                Hazard::Zombie => {
                    !staging.has_fixed_ports && (self.is_in_group || self.is_transactional)
                }
                Hazard::SecondInstance | Hazard::Rebalance => {
                    !staging.has_fixed_ports && self.is_in_group
                }
                // It goes on to the later fetches by itself.
                Hazard::KillAtSink => {
                    step.trigger.nth == 1 && !self.options.outside.sinks.is_empty()
                }
                Hazard::MissingTopic => {
                    baseline.steps.iter().any(|it| it.trigger.api == Api::Produce)
                }
                Hazard::LoseState => baseline.has_local_state,
                Hazard::MoveLeader | Hazard::MoveCoordinator | Hazard::LoseTail => {
                    variant == Variant::ThreeBrokers || staging.brokers > Some(1)
                }
                _ => true,
            }
    }

    /// At how many requests of a class a hazard is tried. One that costs more is tried at fewer.
    fn samples_at_home(&self, hazard: Hazard, api: Api) -> usize {
        use Hazard::*;

        match hazard {
            DropRequest | DropResponse | RetriableError | ErrorAfterApply => 3,
            KillBefore | KillAfter if !is_write(api) => 1,
            KillBefore | KillAfter | AbortableError | FinalError | Timeout | SecondInstance => 3,
            Evict => 3,
            // This would end the search at one known client bug for most workers; see docs/hazards.md.
            MoveCoordinator if api == Api::OffsetFetch => 0,
            // Only a commit that is apart from the output can get ahead of it.
            StallThenKill if !self.commits_outside_transactions => 0,
            StallThenKill | PartitionDown | Terminate | Zombie | Rebalance
                if matches!(api, Api::Fetch | Api::Produce) =>
            {
                2
            }
            _ => 1,
        }
    }
}

/// On another variant, only the hazards that meet what is different about it are tried.
fn samples_away(hazard: Hazard, api: Api, variant: Variant) -> usize {
    use Hazard::*;

    match (variant, hazard) {
        (Variant::SpreadOutput | Variant::ThreePartitions, FirstPartRefused | LastPartRefused) => 1,
        (Variant::ThreeBrokers | Variant::SpreadOutput | Variant::Plain, _) => 0,
        (_, KillAfter) if is_commit(api) => 2,
        (Variant::WholeFetches | Variant::ThreePartitions, KillAtSink) => 1,
        (Variant::WholeFetches, DropResponse | RetriableError | ErrorAfterApply)
            if api == Api::Produce =>
        {
            2
        }
        (Variant::WholeFetches, KillBefore | FinalError | AbortableError | Terminate) => {
            usize::from(matches!(api, Api::Produce | Api::Fetch))
        }
        (_, AbortableError) => usize::from(api == Api::TxnOffsetCommit),
        (Variant::ThreePartitions, KillBefore | FinalError) => usize::from(api == Api::Produce),
        _ => 0,
    }
}

/// Keeps every hazard, at the kinds of request where it differs most from the others.
fn is_essential(hazard: Hazard, api: Api, variant: Variant, is_at_home: bool) -> bool {
    use Hazard::*;

    match (hazard, variant) {
        (KillAfter, Variant::ThreePartitions) | (DropResponse, Variant::WholeFetches) => true,
        (FirstPartRefused | LastPartRefused, Variant::SpreadOutput) => true,
        _ if !is_at_home => false,
        (KillBefore | KillAfter, _) => is_write(api),
        (Timeout | LoseState | MoveCoordinator, _) => is_commit(api),
        (Stall | LateResponse, _) => matches!(api, Api::Produce | Api::EndTxn),
        (Zombie, _) => matches!(api, Api::Fetch | Api::Produce),
        (Terminate, _) => api == Api::Fetch,
        (MissingTopic | StopBroker | MoveLeader, _) => api == Api::Produce,
        _ => true,
    }
}

/// The request that has work after it and, if there are enough, before it too.
fn middle_of(count: usize) -> usize {
    if count > 2 { count / 2 } else { 0 }
}

/// The places to try among `count` like requests.
fn samples(count: usize, wanted: usize) -> Vec<usize> {
    let (first, middle, last) = (0, middle_of(count), count.saturating_sub(1));
    let mut places = match wanted {
        0 => vec![],
        1 => vec![middle],
        2 => vec![first, middle.max(1)],
        _ => vec![first, middle, last],
    };
    places.retain(|&place| place < count);
    places.dedup();
    places
}

/// Whether a client usually gets over the fault without its application noticing.
pub(super) fn is_usually_unnoticed(fault: Fault) -> bool {
    use Hazard::*;

    matches!(fault.hazard, DropRequest | DropResponse | RetriableError | ErrorAfterApply)
}

/// Puts such faults together, so that they cost fewer runs. A pack has at most one fault for each
/// kind of request, since a retry takes the next number of its kind. Writes are packed apart from the
/// rest, because they are the likelier to be noticed, and a pack that is noticed has to be split.
/// Each takes the rank of its foremost fault.
pub(super) fn pack(faults: impl IntoIterator<Item = (Rank, Fault)>) -> Vec<(Rank, Vec<Fault>)> {
    let mut packs: BTreeMap<(bool, usize), (Rank, Vec<Fault>)> = BTreeMap::new();
    let mut counts: BTreeMap<Api, usize> = BTreeMap::new();
    for (rank, fault) in faults {
        let count = counts.entry(fault.trigger.api).or_default();
        let (foremost, pack) =
            packs.entry((!is_write(fault.trigger.api), *count)).or_insert((rank, Vec::new()));
        *foremost = rank.min(*foremost);
        pack.push(fault);
        *count += 1;
    }
    packs.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Trigger;

    #[test]
    fn a_class_of_any_size_has_three_samples_at_most() {
        assert_eq!(samples(1, 3), [0]);
        assert_eq!(samples(2, 3), [0, 1]);
        assert_eq!(samples(1000, 3), [0, 500, 999]);
        assert_eq!(samples(3, 1), [1]);
    }

    #[test]
    fn a_pack_has_one_fault_for_each_kind_of_request() {
        let fault = |api, nth| Fault {
            trigger: Trigger { instance: 1, api, nth },
            hazard: Hazard::DropRequest,
        };
        let [produce, again, end, join] = [
            fault(Api::Produce, 1),
            fault(Api::Produce, 2),
            fault(Api::EndTxn, 1),
            fault(Api::JoinGroup, 1),
        ];

        let round = |round| Rank { round, hazard: None };

        assert_eq!(
            pack([(round(1), produce), (round(2), again), (round(0), end), (round(3), join)]),
            [(round(0), vec![produce, end]), (round(2), vec![again]), (round(3), vec![join])]
        );
    }
}
