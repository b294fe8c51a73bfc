//! What a run's requests and responses show of each instance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ktrial::Api;
use ktrial::harness::{Request, Response, Timeouts};

use crate::hazard::{is_commit, is_step, is_write};
use crate::schedule::Trigger;

/// A request that a fault could be aimed at.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) trigger: Trigger,
    /// Since the run began.
    pub(super) at: Duration,
    pub(crate) is_transactional: bool,
    /// Whether its sender had joined a group.
    pub(crate) is_from_member: bool,
    /// False for a Produce with `acks` other than all.
    pub(crate) waits_for_replicas: bool,
    /// The topics and partitions that a Produce writes to.
    pub(crate) partitions: BTreeSet<(String, i32)>,
    pub(crate) is_abort: bool,
    pub(crate) is_struck: bool,
    /// Whether the worker was sent an answer with no error.
    pub(crate) succeeded: bool,
    pub(crate) error: Option<String>,
}

/// What one process has shown since it started.
#[derive(Clone, Debug, Default)]
pub(super) struct Activity {
    pub(super) connections: BTreeSet<u64>,
    /// Its member ids, in any group.
    pub(super) members: BTreeSet<String>,
    pub(super) transactional_ids: BTreeSet<String>,
    /// Whether another process has taken its `group.instance.id`.
    pub(super) is_fenced_member: bool,
    /// How many times it has completed a join.
    pub(super) joins: usize,
    /// How many steps it has made.
    pub(super) steps: usize,
    /// The topics that it has asked to fetch.
    pub(super) polled: BTreeSet<String>,
    /// Whether it has been sent records since it last committed anything.
    pub(super) holds_records: bool,
    /// The kinds of write whose latest request has not been answered with success.
    pub(super) unanswered: BTreeSet<Api>,
    /// Whether a Produce of its own failed, or met a fault.
    pub(super) had_failed_produce: bool,
}

#[derive(Debug, Default)]
pub(super) struct Wire {
    pub(super) steps: Vec<Step>,
    /// The longest of each kind that any request has told.
    pub(super) timeouts: Timeouts,
    /// Every partition that was asked for in a fetch.
    pub(super) polled: BTreeSet<(String, i32)>,
    /// Every group that a request has named.
    pub(super) groups: BTreeSet<String>,
    /// How many responses have carried records.
    pub(super) deliveries: usize,
    /// How many requests have arrived, of any kind.
    pub(super) requests: u64,
    pub(super) metadata_responses: u64,
    counts: BTreeMap<(usize, Api), u64>,
    /// The step that each connection waits on, as an index into `steps`.
    in_flight: BTreeMap<u64, usize>,
}

impl Wire {
    pub(super) fn request(
        &mut self,
        instance: usize,
        activity: &mut Activity,
        request: &Request,
        at: Duration,
    ) {
        let api = request.api;
        self.requests += 1;
        self.groups.extend(request.group.clone());
        self.timeouts = self.timeouts.longest_of(request.timeouts);
        activity.connections.insert(request.connection);
        if api == Api::Fetch {
            activity.polled.extend(request.partitions.iter().map(|(topic, _)| topic.clone()));
            self.polled.extend(request.partitions.iter().cloned());
        }
        if !is_step(api) || api == Api::Fetch && !request.has_found_batches {
            return;
        }
        activity.steps += 1;
        activity.transactional_ids.extend(request.transactional_id.clone());
        if is_write(api) {
            activity.unanswered.insert(api);
        }
        activity.had_failed_produce |= api == Api::Produce && request.rule.is_some();
        let nth = *self.counts.entry((instance, api)).and_modify(|count| *count += 1).or_insert(1);
        self.in_flight.insert(request.connection, self.steps.len());
        self.steps.push(Step {
            trigger: Trigger { instance, api, nth },
            at,
            is_transactional: request.transactional_id.is_some(),
            is_from_member: !activity.members.is_empty(),
            waits_for_replicas: request.acks.is_none_or(|acks| acks == -1),
            partitions: request
                .partitions
                .iter()
                .filter(|_| api == Api::Produce)
                .cloned()
                .collect(),
            is_abort: request.is_abort,
            is_struck: request.rule.is_some(),
            succeeded: false,
            error: None,
        });
    }

    pub(super) fn response(&mut self, activity: &mut Activity, response: Response) {
        let Response { connection, api, error, member_id, has_records, .. } = response;
        let succeeded = error.is_none();
        activity.members.extend(member_id);
        activity.is_fenced_member |= error.as_deref() == Some("FENCED_INSTANCE_ID");
        activity.had_failed_produce |= api == Api::Produce && !succeeded;
        activity.joins += usize::from(api == Api::SyncGroup && succeeded);
        self.metadata_responses += u64::from(api == Api::Metadata);
        if has_records {
            self.deliveries += 1;
            activity.holds_records = true;
        }
        let Some(step) = self.in_flight.remove(&connection).map(|index| &mut self.steps[index])
        else {
            return;
        };
        (step.succeeded, step.error) = (succeeded, error);
        if !succeeded {
            return;
        }
        activity.unanswered.remove(&api);
        activity.holds_records &= step.is_abort || !is_commit(api);
        // Ending a transaction, or starting afresh, settles every request that was part of it.
        if api == Api::EndTxn || api == Api::InitProducerId && step.is_transactional {
            activity.unanswered.retain(|&api| api == Api::OffsetCommit);
        }
    }

    pub(super) fn closed(&mut self, activity: &mut Activity, connection: u64) {
        activity.connections.remove(&connection);
        self.in_flight.remove(&connection);
    }

    pub(super) fn first(&self, select: impl Fn(Api) -> bool) -> Option<&Step> {
        self.steps.iter().find(|step| select(step.trigger.api))
    }
}
