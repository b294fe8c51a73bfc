//! How far the worker has got, as the cluster's state and its verdict show it.

use std::collections::{BTreeMap, BTreeSet};

use ktrial::state::{Group, State};
use ktrial::verdict::{Kind, Verdict};

use super::profile::Profile;
use super::rest::Output;
use crate::guarantee::Guarantee;

#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    pub(super) output: Output,
    /// Whether any output has been committed.
    pub(super) has_output: bool,
    /// Grows when expected output or offsets are committed, and not when they are repeated.
    pub(super) achieved: i64,
    /// The end offsets of the output's partitions.
    pub(super) log_ends: Vec<i64>,
    /// Every committed offset above zero.
    pub(super) offsets: Vec<i64>,
    /// For each topic that a group reads, how many groups have committed offsets past all of it.
    pub(super) drained: BTreeMap<String, usize>,
    /// The topics that a group with members has yet to drain.
    backlog: BTreeSet<String>,
    /// The transactional ids that have a transaction open, with their epochs.
    pub(super) open: BTreeSet<(String, i16)>,
    pub(super) is_rebalancing: bool,
    /// The partitions of the guarantees' inputs.
    pub(super) input: BTreeSet<(String, i32)>,
    /// Whether a client has the wrong TLS or SASL settings, which no wait will cure.
    pub(super) has_security_mismatch: bool,
}

impl Progress {
    /// `unknown_outputs` counts the records of the outputs of which nothing is expected yet. It is
    /// `None` if there is no such output.
    pub(super) fn of(
        state: &State,
        verdict: &Verdict,
        guarantees: &[Guarantee],
        unknown_outputs: Option<usize>,
    ) -> Self {
        let mut progress = Self {
            output: output(verdict, unknown_outputs),
            has_output: verdict.promises.iter().any(|it| it.outputs > 0),
            open: open_transactions(state),
            is_rebalancing: state.groups.iter().any(|group| !group.awaited.is_empty()),
            has_security_mismatch: verdict
                .findings
                .iter()
                .any(|it| it.kind == Kind::SecurityMismatch),
            ..Self::default()
        };
        for topic in &state.topics {
            if guarantees.iter().any(|it| it.writes(&topic.name)) {
                progress.log_ends.extend(topic.partitions.iter().map(|log| log.end_offset));
            }
            if guarantees.iter().any(|it| it.reads(&topic.name)) {
                let ids = topic.partitions.iter().map(|log| (topic.name.clone(), log.partition));
                progress.input.extend(ids);
            }
        }
        let mut furthest = BTreeMap::new();
        for group in &state.groups {
            progress.add_group(group, guarantees);
            for at in &group.offsets {
                let (committed, known) = (
                    at.committed.unwrap_or(0),
                    furthest.entry((&at.topic, at.partition)).or_insert(0),
                );
                *known = committed.max(*known);
                progress.offsets.extend((committed > 0).then_some(committed));
            }
        }
        let delivered = verdict.promises.iter().map(|it| it.inputs.saturating_sub(it.missing));
        let delivered = delivered.sum::<usize>() + unknown_outputs.unwrap_or(0);
        // A topic between two stages, or for retries, passes on what the input brought. Whatever
        // goes beyond that may be the worker's own chatter, which never ends.
        let inputs = state.topics.iter().filter(|it| guarantees.iter().any(|g| g.reads(&it.name)));
        let ends = inputs.flat_map(|topic| &topic.partitions).map(|log| log.end_offset);
        let is_all_named = guarantees.iter().all(Guarantee::is_paired);
        let most = ends.reduce(i64::saturating_add).filter(|_| is_all_named).unwrap_or(i64::MAX);
        let passed = furthest.into_values().map(|offset| offset.min(most));
        progress.achieved = passed.fold(delivered as i64, i64::saturating_add);
        progress
    }

    fn add_group(&mut self, group: &Group, guarantees: &[Guarantee]) {
        for positions in group.offsets.chunk_by(|one, next| one.topic == next.topic) {
            let topic = &positions[0].topic;
            let names_another_group = |it: &Guarantee| {
                it.reads(topic) && it.group.as_ref().is_some_and(|id| *id != group.id)
            };
            let mut readers = guarantees.iter().filter(|it| it.reads(topic)).peekable();
            if readers.peek().is_some() && readers.all(names_another_group) {
                continue;
            }
            let is_drained = positions.iter().all(|at| at.lag == 0 && at.pending.is_empty());
            let has_committed = positions.iter().any(|at| at.committed.is_some());
            if has_committed || !is_drained {
                *self.drained.entry(topic.clone()).or_default() += usize::from(is_drained);
            }
            if !is_drained && !group.members.is_empty() {
                self.backlog.insert(topic.clone());
            }
        }
    }

    /// Whether offsets have passed some input, and all the rest that any group reads.
    pub(super) fn is_all_drained(&self) -> bool {
        !self.drained.is_empty() && self.drained.values().all(|&groups| groups > 0)
    }

    /// Whether offsets have passed all that they passed in the run without faults.
    pub(super) fn is_drained_as_in(&self, profile: &Profile) -> bool {
        let drained = |topic| self.drained.get(topic).copied().unwrap_or(0);
        // A topic between two stages may be idle in one run and not in another.
        let is_idle = |topic| !profile.sources.contains(topic) && !self.drained.contains_key(topic);
        profile.drained.iter().all(|(topic, &groups)| drained(topic) >= groups || is_idle(topic))
    }

    /// Whether records wait in a topic that was not needed without faults, such as one for retries.
    pub(super) fn has_new_backlog(&self, profile: &Profile) -> bool {
        self.backlog.iter().any(|topic| !profile.drained.contains_key(topic))
    }
}

pub(super) fn open_transactions(state: &State) -> BTreeSet<(String, i16)> {
    let open = state.transactions.iter().filter(|txn| txn.open);
    open.map(|txn| (txn.transactional_id.clone(), txn.epoch)).collect()
}

fn output(verdict: &Verdict, unknown_outputs: Option<usize>) -> Output {
    let tallies = &verdict.promises;
    if tallies.iter().any(|it| it.inputs > 0 && it.outputs > 0 && it.missing == it.inputs) {
        Output::Unmatched
    } else if tallies.iter().any(|it| it.missing > 0) || unknown_outputs == Some(0) {
        Output::Incomplete
    } else if unknown_outputs.is_some()
        || tallies.is_empty()
        || tallies.iter().any(|it| it.inputs == 0)
    {
        Output::OpenEnded
    } else {
        Output::Complete
    }
}
