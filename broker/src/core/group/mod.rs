//! The group coordinator: membership under both protocols, and committed offsets.
//!
//! Every request and timer is one [`Turn`] on one group. What the turn records is applied to the
//! group's logged state and appended to `__consumer_offsets` as one batch.

mod classic;
mod commit;
mod consumer;
mod control;
mod embedded;
mod logged;
mod member;
mod offsets;
mod record;
mod turn;
mod view;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use ktrial_wire::{ErrorCode, Marker};

pub(crate) use classic::Classic;
pub(crate) use consumer::{Assignor, ConsumerGroup, Heartbeat, Owned, Partitions, by_topic};
pub(crate) use member::{
    Claim, Client, Enrolment, Generation, Join, Joined, Parked, Protocols, Reply, Sync, Synced,
};
pub(crate) use offsets::Offset;
pub(crate) use turn::{Group, Membership, Turn};
pub(crate) use view::MemberView;

use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::core::timers::Timers;
use crate::core::types::{BrokerId, Millis, TopicPartition};

/// The coordinator of every group.
#[derive(Debug, Default)]
pub(crate) struct GroupCoordinator {
    groups: BTreeMap<Arc<str>, Group>,
    /// The earliest timer of each group.
    deadlines: Timers<Arc<str>>,
    /// The groups that await a marker, by their partition of the log and the producer's id.
    awaiting_marker: BTreeMap<(i32, i64), BTreeSet<Arc<str>>>,
    replies: VecDeque<Reply>,
    topics: TopicCounters,
}

/// Lets a group see at a glance whether the cluster's topics are as it last saw them.
#[derive(Clone, Copy, Debug, Default)]
struct TopicCounters {
    creations: i64,
    changes: i64,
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

    /// Commits or drops the offsets of a transaction whose marker has reached `shard`.
    pub(crate) fn marker_landed(&mut self, env: &mut Env, shard: i32, marker: &Marker) {
        for id in self.awaiting_marker.remove(&(shard, marker.producer_id)).unwrap_or_default() {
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
        let has_offsets = |group: &Group| group.offsets().of_topic(name).next().is_some();
        let affected = self.groups.iter().filter(|(_, group)| has_offsets(group));
        for id in affected.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.maintain(env, &id, |turn| turn.forget_topic(name));
        }
    }

    /// Drops all that is known of one partition's groups, and replays it if it has a leader.
    pub(crate) fn reload(&mut self, env: &mut Env, shard: i32) {
        self.groups.retain(|id, group| {
            let stays = env.shard_index(InternalTopic::Offsets, id) != shard;
            if !stays {
                group.release_parked(ErrorCode::NotCoordinator, &mut self.replies);
                self.deadlines.cancel(id);
            }
            stays
        });
        self.awaiting_marker.retain(|(index, _), _| *index != shard);
        for (id, logged) in logged::replay(env, shard) {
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
        let shard = env.shard(InternalTopic::Offsets, id)?.id.clone();
        let id = self.groups.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone());
        let group = self.groups.entry(id.clone()).or_default();
        let mut turn = group.begin_turn(env, (&id, &shard), self.topics, &mut self.replies);
        let outcome = work(&mut turn);
        let appended = turn.finish();
        self.index(id, &shard);
        appended.map(|()| outcome)
    }

    fn index(&mut self, id: Arc<str>, shard: &TopicPartition) {
        let Some(group) = self.groups.get(&id).filter(|group| group.exists()) else {
            self.deadlines.cancel(&id);
            self.groups.remove(&id);
            return;
        };
        for producer_id in group.offsets().producers() {
            self.awaiting_marker.entry((shard.index, producer_id)).or_default().insert(id.clone());
        }
        match group.next_deadline() {
            Some(deadline) => self.deadlines.set(id, deadline),
            None => self.deadlines.cancel(&id),
        }
    }
}

/// Where Java's `HashMap` puts `key` while it is small. Kafka breaks some ties in that order.
fn java_bucket(key: &str) -> u32 {
    let hash = crate::core::env::java_hash(key).cast_unsigned();
    (hash ^ hash >> 16) % 16
}

/// The name with the most votes.
fn elect<'a>(votes: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut tally = BTreeMap::new();
    votes.for_each(|name| *tally.entry(name).or_insert(0) += 1);
    tally.into_iter().min_by_key(|&(name, count)| (-count, java_bucket(name))).map(|(name, _)| name)
}
