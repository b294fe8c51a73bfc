//! A consumer's place in one partition.

use std::collections::VecDeque;

use super::message::{Fetched, Message};
use crate::Error;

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
    /// None of these is empty.
    buffered: VecDeque<std::vec::IntoIter<Message>>,
}

impl Cursor {
    pub(super) fn new(next: Position, version: u64) -> Self {
        Self { next, version, paused: false, failure: None, buffered: VecDeque::new() }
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
