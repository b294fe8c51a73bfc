//! Telling from the cluster's side whether a worker is still at work.

use std::collections::BTreeSet;

use ktrial::state::State;
use ktrial::{Api, Cluster, Until};
use tokio::time::Instant;

/// What has been written and committed, and when that last changed.
pub(super) struct Progress {
    marks: Vec<i64>,
    pub(super) changed_at: Instant,
    /// The number of fetches that had arrived when the worker was last disturbed.
    fetches_before: u64,
    /// Whether it has fetched since.
    pub(super) polling: bool,
}

impl Progress {
    pub(super) fn new(state: &State) -> Self {
        let fetches_before = requests(state, Api::Fetch);
        Self { marks: marks(state), changed_at: Instant::now(), fetches_before, polling: false }
    }

    /// Says whether anything has changed.
    pub(super) fn update(&mut self, state: &State) -> bool {
        let (marks, polling) = (marks(state), requests(state, Api::Fetch) > self.fetches_before);
        let changed = (&marks, polling) != (&self.marks, self.polling);
        if changed {
            *self = Self { marks, polling, changed_at: Instant::now(), ..*self };
        }
        changed
    }
}

fn marks(state: &State) -> Vec<i64> {
    let topics = state.topics.iter().filter(|topic| !topic.name.starts_with("__"));
    let logs = topics.flat_map(|topic| &topic.partitions);
    let offsets = state.groups.iter().flat_map(|group| &group.offsets);
    logs.map(|log| log.end_offset).chain(offsets.filter_map(|at| at.committed)).collect()
}

pub(super) fn requests(state: &State, api: Api) -> u64 {
    state.requests.get(&api).copied().unwrap_or(0)
}

/// Whether some group has passed all of the input. With none named, that is whatever groups read.
pub(super) fn is_drained(cluster: &Cluster, state: &State, input: Option<&str>) -> bool {
    let read = state.groups.iter().flat_map(|group| &group.offsets).map(|at| &*at.topic);
    let topics: BTreeSet<_> = input.map_or_else(|| read.collect(), |input| [input].into());
    let drained = |topic: &str| {
        let mut conditions =
            state.groups.iter().map(|group| Until::group_drained(&*group.id, topic));
        conditions.any(|until| cluster.wait(until.timeout(Default::default())).is_ok())
    };
    !topics.is_empty() && topics.into_iter().all(drained)
}

/// Whether the worker has fetched records since it last committed any.
pub(super) fn has_work_in_hand(cluster: &Cluster) -> bool {
    let history = cluster.history();
    let mut requests = history.steps().rev().filter_map(|step| step.api);
    requests.find(|api| matches!(api, Api::Fetch | Api::EndTxn | Api::OffsetCommit))
        == Some(Api::Fetch)
}
