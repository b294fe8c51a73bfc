//! A consumer's place in one partition.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::epochs::Epochs;
use super::message::{Fetched, Message};
use crate::Error;
use crate::net::{Leader, NO_EPOCH, OffsetAndEpoch};

/// One fetch is being delivered while the next is under way.
const FETCHES_BUFFERED: usize = 2;

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The group's committed offset, or without one whatever the offset reset says.
    Committed,
    /// The oldest record that is kept.
    Earliest,
    /// After the newest record that the isolation level lets one see.
    Latest,
    /// The first record with this timestamp or a later one, or else the end.
    Timestamp(i64),
    /// This offset.
    Offset(i64),
}

#[derive(Debug)]
pub(super) struct Cursor {
    /// Where the next fetch starts. Anything but an offset has yet to be looked up.
    pub(super) next: Position,
    /// Changes with every seek and assignment, so that answers to older questions can be told apart.
    pub(super) version: u64,
    pub(super) paused: bool,
    /// Reported after the buffered messages. Nothing is asked of the broker until then.
    pub(super) failure: Option<Error>,
    pub(super) epochs: Epochs,
    /// The last leader whose log was seen to have all that has been fetched.
    pub(super) validated_by: Option<Leader>,
    /// When a broker called `next` out of range, until that is confirmed or found to be wrong.
    pub(super) doubted_since: Option<Instant>,
    /// None of these is empty.
    buffered: VecDeque<std::vec::IntoIter<Message>>,
}

impl Cursor {
    pub(super) fn new(next: Position, version: u64) -> Self {
        Self {
            next,
            version,
            paused: false,
            failure: None,
            epochs: Epochs::default(),
            validated_by: None,
            doubted_since: None,
            buffered: VecDeque::new(),
        }
    }

    /// Goes on from another place, once the buffered messages have been delivered.
    pub(super) fn jump(&mut self, next: Position) {
        self.next = next;
        self.epochs = Epochs::default();
    }

    pub(super) fn resume_from(&mut self, commit: OffsetAndEpoch) {
        self.jump(Position::Offset(commit.offset));
        if commit.offset > 0 {
            self.epochs.enter(commit.offset - 1, commit.leader_epoch);
        }
    }

    /// What to commit for `offset`.
    pub(super) fn with_epoch(&self, offset: i64) -> OffsetAndEpoch {
        let was_fetched = matches!(self.next, Position::Offset(next) if offset <= next);
        let leader_epoch = if was_fetched { self.epochs.before(offset) } else { NO_EPOCH };
        OffsetAndEpoch { offset, leader_epoch }
    }

    /// Forgets the epochs of a topic that has been replaced by another of its name.
    pub(super) fn follow_topic(&mut self, leader: &Leader) {
        if self.validated_by.take_if(|last| last.topic_id != leader.topic_id).is_some() {
            self.epochs = Epochs::default();
        }
    }

    /// Whether `leader` was elected since the last record was written, and so may lack it.
    pub(super) fn needs_validation(&self, leader: &Leader) -> bool {
        (0..leader.epoch).contains(&self.epochs.last())
            && self.validated_by.as_ref().is_none_or(|last| last.epoch != leader.epoch)
    }

    /// Drops what has been fetched from `offset` on, to fetch from there again.
    pub(super) fn truncate(&mut self, offset: i64) {
        let kept = self.buffered.drain(..).flatten().take_while(|kept| kept.offset() < offset);
        let kept = Vec::from_iter(kept);
        self.buffered.extend((!kept.is_empty()).then(|| kept.into_iter()));
        self.epochs.truncate(offset);
        self.next = Position::Offset(offset);
    }

    /// The offset from which the application's next message will come.
    pub(super) fn position(&self) -> Option<i64> {
        match (self.buffered.front().and_then(|fetch| fetch.as_slice().first()), self.next) {
            (Some(message), _) => Some(message.offset()),
            (None, Position::Offset(offset)) => Some(offset),
            (None, _) => None,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.buffered.len() >= FETCHES_BUFFERED
    }

    pub(super) fn has_deliverable(&self) -> bool {
        !self.paused && (!self.buffered.is_empty() || self.failure.is_some())
    }

    pub(super) fn store(&mut self, fetched: Fetched) {
        self.next = Position::Offset(fetched.next_offset);
        self.epochs.extend(fetched.epochs);
        if !fetched.messages.is_empty() {
            self.buffered.push_back(fetched.messages.into_iter());
        }
    }

    /// Moves buffered messages to `messages` until it holds `limit`.
    pub(super) fn deliver(&mut self, messages: &mut Vec<Message>, limit: usize) {
        while messages.len() < limit
            && let Some(fetch) = self.buffered.front_mut()
        {
            messages.extend(fetch.take(limit - messages.len()));
            if fetch.len() == 0 {
                self.buffered.pop_front();
            }
        }
    }
}
