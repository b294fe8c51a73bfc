//! One group, and a turn on it: a request or timer, sent on to the protocol that the group uses.

use std::collections::VecDeque;

use bytes::BytesMut;
use ktrial_wire::{ErrorCode, Marker};

use super::classic::Classic;
use super::consumer::ConsumerGroup;
use super::logged::{Entry, Logged};
use super::member::{Claim, Join, Reply, Sync};
use super::offsets::{Offsets, Origin};
use super::{TopicCounters, record};
use crate::core::env::Env;
use crate::core::timers::{Timers, earliest};
use crate::core::types::{Millis, Producer, TopicPartition};

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub(super) logged: Logged,
    unlogged: Unlogged,
    timers: Timers<Timer>,
}

/// What a coordinator knows beyond its log, and so loses in a crash.
#[derive(Debug, Default)]
pub(super) struct Unlogged {
    /// A group can exist before it has any record.
    pub(super) exists: bool,
    /// A classic group runs ahead of its last snapshot. Unused while the group is of the newer kind.
    pub(super) classic: Classic,
    /// The count of topic changes when the group's topics were last looked at.
    pub(super) topic_changes_seen: Option<i64>,
    /// When to look for expired offsets.
    pub(super) next_sweep: Option<Millis>,
}

/// The members of a group, under the protocol that it uses.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Membership<'a> {
    Classic(&'a Classic),
    Consumer(&'a ConsumerGroup),
}

impl<'a> Membership<'a> {
    fn of(logged: &'a Logged, unlogged: &'a Unlogged) -> Self {
        match logged.consumer.epoch {
            Some(_) => Self::Consumer(&logged.consumer),
            None => Self::Classic(&unlogged.classic),
        }
    }

    pub(super) fn is_empty(self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.profiles.is_empty(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// A member has gone quiet.
    Session(String),
    /// A classic group stops waiting for its members to join.
    JoinPhase,
    /// A classic group stops waiting for its members to sync.
    SyncPhase,
    /// A member of a consumer group has not done its part in a rebalance.
    Overdue(String, Duty),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Duty {
    Revoke,
    Join,
    Sync,
}

impl Group {
    pub(super) fn restore(logged: Logged) -> Self {
        let classic = logged.snapshot.clone().map(Classic::restore).unwrap_or_default();
        let unlogged = Unlogged { exists: true, classic, ..Unlogged::default() };
        Self { logged, unlogged, timers: Timers::default() }
    }

    pub(crate) fn membership(&self) -> Membership<'_> {
        Membership::of(&self.logged, &self.unlogged)
    }

    pub(crate) fn offsets(&self) -> &Offsets {
        &self.logged.offsets
    }

    /// When a member will be removed if it stays silent.
    pub(crate) fn session_end(&self, member_id: &str) -> Option<Millis> {
        let end = self.timers.deadline(&Timer::Session(member_id.to_owned()));
        end.filter(|_| !self.unlogged.classic.is_excused(member_id))
    }

    pub(super) fn exists(&self) -> bool {
        self.unlogged.exists
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        earliest([self.timers.next_deadline(), self.unlogged.next_sweep])
    }

    pub(super) fn release_parked(&mut self, error: ErrorCode, replies: &mut VecDeque<Reply>) {
        self.unlogged.classic.release_parked(error, replies);
    }

    pub(super) fn begin_turn<'a>(
        &'a mut self,
        env: &'a mut Env,
        (id, shard): (&'a str, &'a TopicPartition),
        topics: TopicCounters,
        replies: &'a mut VecDeque<Reply>,
    ) -> Turn<'a> {
        let Self { logged, unlogged, timers } = self;
        let effects = Effects { env, id, shard, logged, timers, replies, batch: Vec::new() };
        Turn { effects, unlogged, topics }
    }
}

/// The means by which a turn writes to the log, sets timers and answers parked requests.
#[derive(Debug)]
pub(super) struct Effects<'a> {
    pub(super) env: &'a mut Env,
    pub(super) id: &'a str,
    pub(super) timers: &'a mut Timers<Timer>,
    pub(super) replies: &'a mut VecDeque<Reply>,
    shard: &'a TopicPartition,
    logged: &'a mut Logged,
    batch: Vec<(BytesMut, Option<BytesMut>)>,
}

impl Effects<'_> {
    pub(super) fn logged(&self) -> &Logged {
        self.logged
    }

    /// Applies an entry now, and logs it when the turn ends. There is no taking it back.
    pub(super) fn record(&mut self, entry: Entry) {
        let end_offset = self.env.logs.partition(self.shard).map_or(0, |log| log.end_offset());
        let origin = Origin { position: end_offset + self.batch.len() as i64, producer_id: None };
        self.batch.push(record::encode(self.id, &entry));
        self.logged.apply(entry, origin);
    }

    pub(super) fn record_all(&mut self, entries: Vec<Entry>) {
        entries.into_iter().for_each(|entry| self.record(entry));
    }

    /// Logs entries in a transaction, and applies them unless the log refuses the producer.
    pub(super) fn record_in(
        &mut self,
        producer: Producer,
        entries: Vec<Entry>,
    ) -> Result<(), ErrorCode> {
        if !entries.is_empty() {
            let records = entries.iter().map(|entry| record::encode(self.id, entry));
            let first = self.env.append_records(self.shard, records, Some(producer))?;
            let producer_id = Some(producer.id).filter(|id| *id >= 0);
            for (position, entry) in (first..).zip(entries) {
                self.logged.apply(entry, Origin { position, producer_id });
            }
        }
        Ok(())
    }

    pub(super) fn set_timer(&mut self, timer: Timer, delay_ms: i32) {
        self.timers.set(timer, self.env.now.saturating_add(delay_ms.max(0).into()));
    }

    pub(super) fn extend_session(&mut self, member_id: &str, timeout_ms: i32) {
        self.set_timer(Timer::Session(member_id.to_owned()), timeout_ms);
    }

    pub(super) fn cancel_timers_of(&mut self, member_id: &str) {
        self.timers.cancel(&Timer::Session(member_id.to_owned()));
        for duty in [Duty::Revoke, Duty::Join, Duty::Sync] {
            self.timers.cancel(&Timer::Overdue(member_id.to_owned(), duty));
        }
    }
}

/// Exclusive access to one group, which need not exist yet.
#[derive(Debug)]
pub(crate) struct Turn<'a> {
    pub(super) effects: Effects<'a>,
    pub(super) unlogged: &'a mut Unlogged,
    pub(super) topics: TopicCounters,
}

impl Turn<'_> {
    /// Serves JoinGroup. Unless it is refused, the answer comes as a [`Reply`].
    pub(crate) fn join(&mut self, join: Join<'_>) -> Result<(), ErrorCode> {
        if !self.consumer().profiles.is_empty() {
            return self.legacy_join(join);
        }
        if !self.unlogged.exists || self.is_consumer_group() {
            if !join.member_id.is_empty() {
                let unknown =
                    Reply::join(join.request, join.member_id, Err(ErrorCode::UnknownMemberId));
                self.effects.replies.push_back(unknown);
                return Ok(());
            }
            self.erase_membership();
            self.create();
            self.unlogged.classic.save(&mut self.effects);
        }
        self.unlogged.classic.join(&mut self.effects, join);
        Ok(())
    }

    /// Serves SyncGroup. Unless it is refused, the answer comes as a [`Reply`].
    pub(crate) fn sync(&mut self, sync: &Sync<'_>) -> Result<(), ErrorCode> {
        match self.is_consumer_group() {
            true => self.legacy_sync(sync),
            false => self.unlogged.classic.sync(&mut self.effects, sync),
        }
    }

    pub(crate) fn heartbeat(&mut self, claim: Claim<'_>) -> Result<(), ErrorCode> {
        match self.is_consumer_group() {
            true => self.legacy_heartbeat(claim),
            false => self.unlogged.classic.heartbeat(&mut self.effects, claim),
        }
    }

    /// Serves LeaveGroup, with an outcome for each leaver.
    pub(crate) fn leave(&mut self, leavers: &[Claim<'_>]) -> Vec<Result<(), ErrorCode>> {
        match self.is_consumer_group() {
            true => self.legacy_leave(leavers),
            false => self.unlogged.classic.leave(&mut self.effects, leavers),
        }
    }

    pub(super) fn evict(&mut self, member_id: &str) -> bool {
        match self.is_consumer_group() {
            true => self.expel(&[member_id].into()),
            false => self.unlogged.classic.evict(&mut self.effects, member_id),
        }
    }

    /// Starts the timers of a group that has just been loaded.
    pub(super) fn resume(&mut self) {
        match self.is_consumer_group() {
            true => self.resume_consumers(),
            false => self.unlogged.classic.resume(&mut self.effects),
        }
    }

    pub(super) fn end_transaction(&mut self, marker: &Marker) {
        self.effects.logged.offsets.end_transaction(marker.producer_id, marker.outcome);
    }

    /// Fires the timers that are due, those set in this turn included, and logs what was recorded.
    pub(super) fn finish(mut self) -> Result<(), ErrorCode> {
        while let Some(timer) = self.effects.timers.pop_due(self.effects.env.now) {
            self.fire(timer);
        }
        self.sweep_if_due();
        let Effects { env, shard, batch, .. } = self.effects;
        if !batch.is_empty() {
            env.append_records(shard, batch, None)?;
        }
        Ok(())
    }

    fn fire(&mut self, timer: Timer) {
        let classic = &mut self.unlogged.classic;
        match timer {
            Timer::JoinPhase => classic.join_phase_over(&mut self.effects),
            Timer::SyncPhase => classic.sync_phase_over(&mut self.effects),
            // A member that waits for an answer cannot send heartbeats.
            Timer::Session(member_id) if classic.is_excused(&member_id) => {}
            Timer::Session(ref member_id) | Timer::Overdue(ref member_id, _) => {
                if self.evict(member_id) {
                    tracing::info!(group = self.effects.id, ?timer, "a group member timed out");
                }
            }
        }
    }

    pub(super) fn membership(&self) -> Membership<'_> {
        Membership::of(self.effects.logged, self.unlogged)
    }

    pub(super) fn consumer(&self) -> &ConsumerGroup {
        &self.effects.logged.consumer
    }

    pub(super) fn is_consumer_group(&self) -> bool {
        self.consumer().epoch.is_some()
    }

    /// Makes this an empty classic group, in memory only.
    pub(super) fn create(&mut self) {
        self.unlogged.exists = true;
        self.unlogged.classic = Classic::new(self.effects.env.now);
    }

    /// Removes all of the group but its offsets.
    pub(super) fn erase_membership(&mut self) {
        if self.is_consumer_group() {
            self.effects.record_all(self.consumer().tombstones());
        } else if self.unlogged.exists {
            self.effects.record(Entry::Snapshot(None));
        }
        *self.effects.timers = Timers::default();
        *self.unlogged = Unlogged::default();
    }
}
