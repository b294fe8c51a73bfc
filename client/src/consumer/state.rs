//! What the application's calls, the fetcher and the group member share.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use ktrial_wire::StrBytes;
use tokio::time::Instant;

use super::cursor::{Cursor, Position};
use super::{GroupMetadata, Message, Rebalance};
use crate::net::{Commits, NO_EPOCH, OffsetAndEpoch};
use crate::{Error, Offsets, TopicPartition};

#[derive(Debug, Default)]
pub(super) struct State {
    /// The assignment as the application knows it: it changes only inside a poll.
    pub(super) cursors: BTreeMap<TopicPartition, Cursor>,
    last_version: u64,
    /// Delivery goes round the partitions, and resumes after this one.
    last_served: Option<TopicPartition>,
    /// Set when the fetcher may have something new to do.
    pub(super) fetcher_needed: bool,

    /// Changes that the application has yet to hear of.
    unannounced: VecDeque<Rebalance>,
    /// Partitions that the application was told to give up, and keeps until its next poll.
    revoking: Vec<TopicPartition>,
    /// The last positions of the partitions that it has given up.
    pub(super) released: Commits,
    /// Whether the application has polled again after hearing of every change.
    pub(super) caught_up: bool,
    /// When the last poll ended, or `None` during one.
    pub(super) idle_since: Option<Instant>,

    /// What commits are made as. It stays as it is after an eviction, so that they are refused.
    pub(super) membership: Option<GroupMetadata>,
    /// Whether `membership` is believed to be current.
    pub(super) in_group: bool,
    /// The id to join or leave with.
    pub(super) member_id: StrBytes,
    pub(super) fatal: Option<Error>,
}

impl State {
    pub(super) fn cursor(&mut self, partition: &TopicPartition) -> Result<&mut Cursor, Error> {
        let cursor = self.cursors.get_mut(partition);
        cursor.ok_or_else(|| Error::usage(format!("{partition} is not assigned to this consumer")))
    }

    /// The cursor that a request was made for, unless it has been moved or taken away since.
    pub(super) fn cursor_at_version(
        &mut self,
        partition: &TopicPartition,
        version: u64,
    ) -> Option<&mut Cursor> {
        self.cursors.get_mut(partition).filter(|cursor| cursor.version == version)
    }

    pub(super) fn place(&mut self, partition: TopicPartition, position: Position) -> &mut Cursor {
        self.last_version += 1;
        self.fetcher_needed = true;
        let cursor = Cursor::new(position, self.last_version);
        self.cursors.remove(&partition);
        self.cursors.entry(partition).or_insert(cursor)
    }

    pub(super) fn positions(&self) -> Offsets {
        let cursors = self.cursors.iter();
        cursors
            .filter_map(|(partition, cursor)| Some((partition.clone(), cursor.position()?)))
            .collect()
    }

    pub(super) fn with_epochs(&self, offsets: &Offsets) -> Commits {
        let commit = |(partition, &offset): (&TopicPartition, &i64)| {
            let known = self.cursors.get(partition).map(|cursor| cursor.with_epoch(offset));
            (partition.clone(), known.unwrap_or(OffsetAndEpoch { offset, leader_epoch: NO_EPOCH }))
        };
        offsets.iter().map(commit).collect()
    }

    pub(super) fn announce(&mut self, change: Rebalance) {
        self.unannounced.push_back(change);
        self.caught_up = false;
    }

    /// Drops the changes that are still to be announced, and announces the eviction.
    pub(super) fn lose_membership(&mut self) {
        self.unannounced.clear();
        self.revoking.clear();
        self.released.clear();
        self.in_group = false;
        self.caught_up = false;
        if !self.cursors.is_empty() {
            self.announce(Rebalance::Lost(self.cursors.keys().cloned().collect()));
        }
    }

    /// Completes the last change that the application heard of, and applies the next.
    pub(super) fn next_change(&mut self) -> Option<Rebalance> {
        for partition in std::mem::take(&mut self.revoking) {
            if let Some(cursor) = self.cursors.remove(&partition)
                && let Some(offset) = cursor.position()
            {
                self.released.insert(partition, cursor.with_epoch(offset));
            }
            self.fetcher_needed = true;
        }
        let change = self.unannounced.pop_front();
        match &change {
            Some(Rebalance::Assigned(partitions)) => {
                for partition in partitions {
                    self.place(partition.clone(), Position::Committed);
                }
            }
            Some(Rebalance::Revoked(partitions)) => self.revoking.clone_from(partitions),
            Some(Rebalance::Lost(_)) => self.cursors.clear(),
            None => self.caught_up = true,
        }
        change
    }

    /// Up to `limit` buffered messages, or the failure of the partition whose turn it is.
    pub(super) fn deliver(&mut self, limit: usize) -> Result<Vec<Message>, Error> {
        let mut messages = Vec::new();
        while messages.len() < limit
            && let Some(partition) = self.next_deliverable()
            && let Some(cursor) = self.cursors.get_mut(&partition)
        {
            let was_full = cursor.is_full();
            let before = messages.len();
            cursor.deliver(&mut messages, limit);
            if messages.len() == before && before > 0 {
                break; // A failure, which the next poll starts with.
            }
            let failure = cursor.failure.take_if(|_| messages.is_empty());
            self.fetcher_needed |= failure.is_some() || was_full && !cursor.is_full();
            self.last_served = Some(partition);
            if let Some(error) = failure {
                return Err(error);
            }
        }
        Ok(messages)
    }

    fn next_deliverable(&self) -> Option<TopicPartition> {
        let start = self.last_served.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut round = self.cursors.range((start, Bound::Unbounded)).chain(&self.cursors);
        round.find(|(_, cursor)| cursor.has_deliverable()).map(|(partition, _)| partition.clone())
    }
}
