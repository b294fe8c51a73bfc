//! Hazards that change the cluster while a request is held.

use std::time::Duration;

use ktrial::harness::Request;
use ktrial::state::State;
use ktrial::{Api, Operation, Rule};

use crate::hazard::{goes_to_group_coordinator, goes_to_leader};
use crate::run::Halt;
use crate::run::armed::Strike;
use crate::run::supervisor::Supervisor;

impl Supervisor<'_> {
    pub(super) fn time_out(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let id = strike.request.transactional_id.as_ref();
        let has_expired = id.is_some_and(|id| self.cluster().expire_transaction(id).is_ok());
        strike.release()?;
        Ok(has_expired)
    }

    /// At a fetch, the input waits for the worker to join again, so that it does so with work in hand.
    pub(super) fn evict_at(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let joins = self.instance(strike.instance).activity.joins;
        let has_evicted = self.evict(strike.instance);
        if has_evicted && strike.request.api == Api::Fetch {
            self.wait_until(self.rebalance_wait(), |run| {
                run.instance(strike.instance).activity.joins > joins
                    || run.has_exited(strike.instance)
            })?;
        }
        strike.release()?;
        Ok(has_evicted)
    }

    /// A broker that has just started may not know of a topic yet.
    pub(super) fn hide_output(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let mut outputs = self.context.options.guarantees.iter().flat_map(|it| &it.outputs);
        let Some(output) = outputs.find(|it| self.context.options.outside.is_topic(it)) else {
            return strike.release().map(|()| false).map_err(Halt::from);
        };
        let rule = Rule::error("UNKNOWN_TOPIC_OR_PARTITION").api(Api::Metadata).topic(output);
        let hiding = self.cluster().add_fault(rule.listener(strike.request.listener))?;
        let rhythm = self.pace().rhythm;
        if self.wait_until(rhythm, |_| hiding.hits() > 0)? {
            self.listen(Duration::ZERO)?;
            let seen = self.wire.metadata_responses;
            self.wait_until(rhythm, |run| run.wire.metadata_responses > seen)?;
        }
        strike.release()?;
        // A client that refreshes seldom may still ask when it first writes to the topic.
        let has_struck = self.wait_until(rhythm, |_| hiding.hits() > 0)?;
        hiding.remove()?;
        Ok(has_struck)
    }

    pub(super) fn stop_broker(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        self.cluster().stop_broker(strike.request.broker)?;
        strike.discard()?;
        self.wait_until(self.pace().rhythm, |_| false)?;
        Ok(self.cluster().start_broker(strike.request.broker)?)
    }

    /// The leader stores a write, and fails before any follower has copied it. With `acks=all` the
    /// client is sent to the new leader. With less, it has been told that all is well.
    pub(super) fn lose_tail(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let cluster = self.cluster();
        let followers = followers_in_sync(&cluster.state(), strike.request);
        for (topic, index, brokers) in &followers {
            for &broker in brokers {
                let (topic, partition) = (Some(topic.clone()), Some(*index));
                cluster.perform(Operation::HoldFollower { broker, topic, partition })?;
            }
        }
        strike.release()?;
        for (topic, index, brokers) in &followers {
            cluster.lose_tail(topic, *index)?;
            for &broker in brokers {
                let (topic, partition) = (Some(topic.clone()), Some(*index));
                // The one that now leads is held no longer.
                match cluster.perform(Operation::ReleaseFollower { broker, topic, partition }) {
                    Err(ktrial::Error::Refused { .. }) => {}
                    performed => performed?,
                }
            }
        }
        Ok(!followers.is_empty())
    }

    /// Takes from the request's broker what it led or coordinated for the request. With no other
    /// broker to take over, that broker gives it up and loads it again.
    pub(super) fn move_away(&self, request: &Request) -> ktrial::Result<()> {
        let brokers = self.cluster().state().brokers;
        let running = brokers.iter().filter(|broker| broker.running).map(|broker| broker.id);
        let to = running.min_by_key(|&id| (id <= request.broker, id)).unwrap_or(request.broker);
        let moves = match (request.api, request.group.clone(), request.transactional_id.clone()) {
            (Api::FindCoordinator, ..) => Vec::new(),
            (api, ..) if goes_to_leader(api) => {
                let partitions = request.partitions.iter().cloned();
                partitions
                    .map(|(topic, partition)| Operation::MoveLeader { topic, partition, to })
                    .collect()
            }
            (api, Some(group), _) if goes_to_group_coordinator(api) => {
                vec![Operation::MoveGroupCoordinator { group, to }]
            }
            (_, _, Some(transactional_id)) => {
                vec![Operation::MoveTransactionCoordinator { transactional_id, to }]
            }
            _ => Vec::new(),
        };
        for operation in moves {
            // A request may name a partition that does not exist.
            match self.cluster().perform(operation) {
                Err(ktrial::Error::NotFound { .. }) => {}
                performed => performed?,
            }
        }
        Ok(())
    }
}

/// The topic, number and followers of each partition that a request writes to, if its broker leads
/// that partition and some follower could take over.
fn followers_in_sync(state: &State, request: &Request) -> Vec<(String, i32, Vec<i32>)> {
    let written = request.partitions.iter().filter_map(|(name, index)| {
        let topic = state.topics.iter().find(|topic| topic.name == *name)?;
        let log = topic.partitions.get(usize::try_from(*index).ok()?)?;
        let in_sync = log.replicas.iter().filter(|replica| replica.in_sync);
        let followers: Vec<_> =
            in_sync.map(|replica| replica.broker).filter(|&id| id != request.broker).collect();
        (log.leader == Some(request.broker) && !followers.is_empty())
            .then(|| (name.clone(), *index, followers))
    });
    written.collect()
}
