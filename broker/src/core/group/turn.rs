//! One group, and a turn on it: exclusive access for the length of one request or timer.

use std::collections::VecDeque;

use ktrial_wire::ErrorCode;

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::effects::{Effects, Timer};
use super::logged::Logged;
use super::member::Reply;
use super::offsets::Offsets;
use super::record::{self, GroupRecord};
use crate::core::env::Env;
use crate::core::timers::{Timers, earliest};
use crate::core::types::{Millis, TopicPartition};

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
    /// A classic group runs ahead of its last snapshot. Unused while the group is a consumer group.
    pub(super) classic: ClassicGroup,
    /// The count of topic changes when the group's topics were last looked at.
    pub(super) topic_changes_seen: Option<i64>,
    /// The hash of a consumer group's topics when its targets were last computed.
    pub(super) assigned_topics_hash: Option<i64>,
    /// When to look for expired offsets.
    pub(super) next_sweep: Option<Millis>,
}

/// The members of a group, under the protocol that it uses.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Membership<'a> {
    Classic(&'a ClassicGroup),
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
            Self::Consumer(group) => group.members.is_empty(),
        }
    }
}

impl Group {
    pub(super) fn restore(logged: Logged) -> Self {
        let classic = logged.snapshot.clone().map(ClassicGroup::restore).unwrap_or_default();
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
        end.filter(|_| !self.unlogged.classic.is_awaiting_reply(member_id))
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
        id: &'a str,
        log: &'a TopicPartition,
        topics: TopicCounters,
        replies: &'a mut VecDeque<Reply>,
    ) -> Turn<'a> {
        let Self { logged, unlogged, timers } = self;
        let effects = Effects::new(env, id, log, logged, timers, replies);
        Turn { effects, unlogged, topics }
    }
}

/// Lets a group see at a glance whether the cluster's topics are as it last saw them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TopicCounters {
    pub(super) creations: i64,
    pub(super) changes: i64,
}

/// Exclusive access to one group, which need not exist yet.
#[derive(Debug)]
pub(crate) struct Turn<'a> {
    pub(super) effects: Effects<'a>,
    pub(super) unlogged: &'a mut Unlogged,
    pub(super) topics: TopicCounters,
}

impl Turn<'_> {
    pub(super) fn membership(&self) -> Membership<'_> {
        Membership::of(self.effects.logged(), self.unlogged)
    }

    pub(super) fn consumer(&self) -> &ConsumerGroup {
        &self.effects.logged().consumer
    }

    pub(super) fn is_consumer_group(&self) -> bool {
        self.consumer().epoch.is_some()
    }

    /// Makes this an empty classic group, in memory only.
    pub(super) fn create(&mut self) {
        self.unlogged.exists = true;
        self.unlogged.classic = ClassicGroup::new(self.effects.env.now);
    }

    /// Removes all of the group but its offsets.
    pub(super) fn erase_membership(&mut self) {
        if self.is_consumer_group() {
            self.effects.record_all(record::consumer_group_tombstones(self.consumer()));
        } else if self.unlogged.exists {
            self.effects.record(GroupRecord::Snapshot(None));
        }
        *self.effects.timers = Timers::default();
        *self.unlogged = Unlogged::default();
    }
}
