//! The group coordinator: membership under both protocols, and committed offsets.
//!
//! Every request and timer is one [`Turn`] on one group. What the turn records is applied to the
//! group's logged state and appended to `__consumer_offsets` as one batch.
//!
//! Imports point down this list: `requests`, which serves a turn; `turn`; `classic`; `effects`;
//! `logged`; `record`; and the state that records hold, in `consumer`, `snapshot` and `offsets`.

mod classic;
mod consumer;
mod control;
mod effects;
mod embedded;
mod logged;
mod member;
mod offsets;
mod record;
mod requests;
mod roster;
mod snapshot;
mod turn;
mod view;
mod vote;

use std::collections::VecDeque;
use std::sync::Arc;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{ErrorCode, Marker};

pub(crate) use classic::ClassicGroup;
pub(crate) use consumer::{Assignor, ConsumerGroup, Owned, Partitions, by_topic};
pub(crate) use member::{
    Claim, Client, Generation, Join, JoinDetails, Joined, Parked, Protocols, Reply, Sync, Synced,
};
pub(crate) use offsets::Offset;
pub(crate) use requests::Heartbeat;
use roster::Change;
use turn::TopicCounters;
pub(crate) use turn::{Group, Membership, Turn};
pub(crate) use view::MemberView;

use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::core::timers::Timers;
use crate::core::types::{BrokerId, Millis, TopicPartition};

/// The coordinator of every group.
#[derive(Debug, Default)]
pub(crate) struct GroupCoordinator {
    groups: SortedMap<Arc<str>, Group>,
    /// The earliest timer of each group.
    deadlines: Timers<Arc<str>>,
    /// The groups that await a marker, by their partition of the log and the producer's id.
    awaiting_marker: SortedMap<(i32, i64), SortedSet<Arc<str>>>,
    /// Each topic, with each group that has offsets for it.
    offset_holders: SortedSet<(Arc<str>, Arc<str>)>,
    replies: VecDeque<Reply>,
    topics: TopicCounters,
}

impl GroupCoordinator {
    /// A group, if it exists and `broker` is its coordinator.
    pub(crate) fn find(
        &self,
        env: &Env,
        broker: BrokerId,
        id: &str,
    ) -> Result<Option<&Group>, ErrorCode> {
        env.check_coordinator(InternalTopic::Offsets, id, broker)?;
        Ok(self.groups.get(id))
    }

    /// Like [`find`](Self::find), but shows `look` only what is replicated, so that a request that
    /// only reads need not wait.
    pub(crate) fn read_replicated<T, E: From<ErrorCode>>(
        &self,
        env: &Env,
        broker: BrokerId,
        id: &str,
        look: impl FnOnce(Option<&Group>) -> Result<T, E>,
    ) -> Result<T, E> {
        let latest = self.find(env, broker, id)?;
        let log = env.state_partition(InternalTopic::Offsets, id)?;
        if log.high_watermark() == log.end_offset() {
            return look(latest);
        }
        let logged = logged::replay(env, log.id.index, log.high_watermark()).remove(id);
        look(logged.map(Group::restore).as_ref())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Group)> {
        self.groups.iter().map(|(id, group)| (&**id, group))
    }

    /// Serves a request that `broker` got for a group, which need not exist.
    pub(crate) fn serve<T, E: From<ErrorCode>>(
        &mut self,
        env: &mut Env,
        broker: BrokerId,
        id: &str,
        work: impl FnOnce(&mut Turn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        env.check_coordinator(InternalTopic::Offsets, id, broker)?;
        self.take_turn(env, id, work)?
    }

    /// The next answer to a JoinGroup or SyncGroup.
    pub(crate) fn next_reply(&mut self) -> Option<Reply> {
        self.replies.pop_front()
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.next_deadline()
    }

    pub(crate) fn fire_due(&mut self, env: &mut Env) {
        while let Some(id) = self.deadlines.pop_due(env.now) {
            // Every turn ends by firing the timers that are due.
            self.maintain(env, &id, |_| ());
        }
    }

    /// Commits or drops the offsets of a transaction whose marker has reached a `partition` of the log.
    pub(crate) fn marker_landed(&mut self, env: &mut Env, partition: i32, marker: &Marker) {
        for id in self.awaiting_marker.remove(&(partition, marker.producer_id)).unwrap_or_default()
        {
            self.maintain(env, &id, |turn| turn.end_transaction(marker));
        }
    }

    pub(crate) fn topic_created_or_changed(&mut self) {
        self.topics.creations += 1;
        self.recheck_assignments();
    }

    /// Has each group check, at its next heartbeat, whether its partitions need assigning afresh.
    fn recheck_assignments(&mut self) {
        self.topics.changes += 1;
    }

    pub(crate) fn topic_deleted(&mut self, env: &mut Env, name: &str) {
        self.recheck_assignments();
        let holders = self.offset_holders.iter_from(&(name.into(), "".into()));
        let affected = holders.take_while(|(topic, _)| **topic == *name);
        for id in affected.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.maintain(env, &id, |turn| turn.forget_topic(name));
        }
    }

    /// Drops all that is known of one partition's groups, and replays it if it has a leader.
    pub(crate) fn reload(&mut self, env: &mut Env, partition: i32) {
        self.groups.retain(|id, group| {
            let stays = env.partition_for(InternalTopic::Offsets, id) != partition;
            if !stays {
                group.release_parked(ErrorCode::NotCoordinator, &mut self.replies);
                self.deadlines.cancel(id);
            }
            stays
        });
        self.awaiting_marker.retain(|(index, _), _| *index != partition);
        let holders = std::mem::take(&mut self.offset_holders).into_iter();
        self.offset_holders = holders.filter(|(_, id)| self.groups.contains_key(id)).collect();
        for (id, logged) in logged::replay(env, partition, i64::MAX) {
            self.groups.insert(id.as_str().into(), Group::restore(logged));
            self.maintain(env, &id, |turn| turn.resume());
        }
    }

    /// Takes a turn that no client waits for.
    fn maintain(&mut self, env: &mut Env, id: &str, work: impl FnOnce(&mut Turn<'_>)) {
        if let Err(error) = self.take_turn(env, id, work) {
            tracing::warn!(group = id, %error, "a group could not be updated");
        }
    }

    fn take_turn<T>(
        &mut self,
        env: &mut Env,
        id: &str,
        work: impl FnOnce(&mut Turn<'_>) -> T,
    ) -> Result<T, ErrorCode> {
        // Once the log is known to have a leader, appending to it cannot fail.
        env.coordinator(InternalTopic::Offsets, id)?;
        let log = env.state_partition(InternalTopic::Offsets, id)?.id.clone();
        let id = self.groups.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone());
        let group = self.groups.entry(id.clone()).or_default();
        let mut turn = group.begin_turn(env, &id, &log, self.topics, &mut self.replies);
        let outcome = work(&mut turn);
        let appended = turn.finish();
        self.index(id, &log);
        appended.map(|()| outcome)
    }

    /// Files a group's topics, deadline and open transactions after a turn, or drops it if it is gone.
    fn index(&mut self, id: Arc<str>, log: &TopicPartition) {
        let Some(group) = self.groups.get_mut(&id) else { return };
        let unindexed = std::mem::take(&mut group.logged.offsets.unindexed);
        for topic in unindexed.topics {
            let holds = group.exists() && group.offsets().of_topic(&topic).next().is_some();
            let change = if holds { Change::Add } else { Change::Remove };
            change.apply(&mut self.offset_holders, (topic, id.clone()));
        }
        if !group.exists() {
            self.deadlines.cancel(&id);
            self.groups.remove(&id);
            return;
        }
        for producer_id in unindexed.producers {
            self.awaiting_marker.entry((log.index, producer_id)).or_default().insert(id.clone());
        }
        match group.next_deadline() {
            Some(deadline) => self.deadlines.set(id, deadline),
            None => self.deadlines.cancel(&id),
        }
    }
}
