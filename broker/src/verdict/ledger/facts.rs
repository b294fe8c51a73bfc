//! What the ledger holds, and the questions that it answers.

use std::ops::RangeInclusive;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{Batch, ErrorCode, Outcome, Record};

use super::undone::LostTail;
use crate::core::log::stored_records;
use crate::core::types::{Producer, TopicPartition};
use crate::history::{
    Commit, Digests, Event, Exchange, GroupOffset, Read, Removal, RequestSummary,
};

/// An index into [`Ledger::transactions`].
pub(crate) type TxnIndex = usize;
/// An index into [`Ledger::logs`].
pub(crate) type LogIndex = usize;

/// Each list is in the order of the history.
#[derive(Default)]
pub(crate) struct Ledger<'a> {
    /// Every batch of records that no election has taken back. Markers are not among them.
    pub(crate) batches: Vec<StoredBatch<'a>>,
    pub(crate) failed_writes: Vec<FailedWrite<'a>>,
    pub(crate) lost_tails: Vec<LostTail<'a>>,
    pub(crate) logs: Vec<Log<'a>>,
    /// The logs of each topic and partition, oldest first.
    pub(super) logs_by_name: SortedMap<&'a str, SortedMap<i32, Vec<LogIndex>>>,
    pub(crate) transactions: Vec<Transaction<'a>>,
    /// Every offset that a group's coordinator accepted.
    pub(crate) offsets: Vec<OffsetCommit<'a>>,
    pub(crate) forgotten_offsets: Vec<ForgottenOffset<'a>>,
    pub(crate) requests: Vec<AppliedRequest<'a>>,
    /// The signs that a new process took over: a note that says so, a group's new member on a new
    /// connection, or a new producer for a known transactional id.
    pub(super) restarts: Vec<&'a Event>,
    /// The signs that the work began again from an earlier place: those notes and members, and
    /// each OffsetFetch.
    pub(super) resumptions: Vec<&'a Event>,
    /// For each topic, the groups whose offsets were in an archived transaction that wrote to it.
    pub(crate) archived_groups: SortedMap<&'a str, SortedSet<&'a str>>,
    /// Whether the history starts where the cluster did.
    pub(crate) complete: bool,
}

/// One partition, until its topic is deleted. A topic that is made again has new logs.
pub(crate) struct Log<'a> {
    pub(crate) partition: &'a TopicPartition,
    /// Indexes into [`Ledger::batches`].
    pub(super) batches: Vec<usize>,
    /// The fetches that brought batches to a client.
    pub(crate) fetches: Vec<(&'a Event, &'a Read)>,
    /// The committed offsets that clients were told.
    pub(crate) offsets_told: Vec<(&'a Event, &'a GroupOffset)>,
    /// The end offsets that clients were told.
    pub(crate) ends_told: Vec<(&'a Event, i64)>,
    pub(super) removals: Vec<(&'a Event, &'a Removal)>,
    pub(crate) deleted: Option<&'a Event>,
}

/// In a batch from the archive, `stored` stands in for each event that is known only to have happened.
pub(crate) struct StoredBatch<'a> {
    pub(crate) partition: &'a TopicPartition,
    pub(crate) log: LogIndex,
    pub(crate) batch: &'a Batch,
    /// Set if the archive has these in the place of its records.
    pub(crate) digests: Option<&'a Digests>,
    pub(crate) stored: &'a Event,
    /// The Produce request. A fixture has none.
    pub(crate) sent: Option<&'a Event>,
    pub(crate) transaction: Option<TxnIndex>,
    /// Whether it is transactional, and came when its partition was in no transaction.
    pub(crate) stray: bool,
    pub(crate) marker: Option<(Outcome, &'a Event)>,
    /// Whether its topic was deleted before any marker came.
    pub(super) abandoned: bool,
    /// The first read-committed fetch that brought it to a client.
    pub(crate) read_committed: Option<&'a Event>,
    /// The first read-uncommitted fetch that did.
    pub(crate) read_uncommitted: Option<&'a Event>,
}

/// Whether a read-committed consumer gets a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// It is in a committed transaction, or in none.
    Committed,
    Aborted,
    Open,
}

/// A batch that was sent, and that this request did not store, or did not store for good.
pub(crate) struct FailedWrite<'a> {
    pub(crate) partition: &'a TopicPartition,
    pub(crate) batch: &'a Batch,
    pub(crate) sent: &'a Event,
    pub(crate) error: Option<ErrorCode>,
    /// The Produce that stored a later batch of the same idempotent producer while a retry of this
    /// one was due. From then on the partition refuses this one's sequence numbers.
    pub(crate) overtaken_by: Option<&'a Event>,
    /// The truncation that removed it, if it had been stored.
    pub(crate) cut_off: Option<LostTail<'a>>,
    /// Whether its producer was told that it had been stored.
    pub(crate) was_acknowledged: bool,
}

pub(crate) struct Transaction<'a> {
    pub(crate) producer: Producer,
    pub(crate) id: Option<&'a str>,
    pub(crate) opened: &'a Event,
    /// The same producer's transaction before this one.
    pub(crate) previous: Option<TxnIndex>,
    pub(crate) next: Option<TxnIndex>,
    /// An EndTxn, the InitProducerId of a successor or, after a timeout, the first marker.
    pub(crate) ended: Option<(Outcome, &'a Event)>,
    /// The first EndTxn whose success the client heard.
    pub(crate) confirmed: Option<&'a Event>,
    /// Indexes into [`Ledger::batches`].
    pub(crate) batches: Vec<usize>,
    /// Indexes into [`Ledger::offsets`].
    pub(crate) offsets: Vec<usize>,
    /// A marker whose outcome is not the transaction's.
    pub(crate) contradiction: Option<&'a Event>,
}

/// One partition's offset in an OffsetCommit or TxnOffsetCommit.
pub(crate) struct OffsetCommit<'a> {
    pub(crate) commit: &'a Commit,
    pub(crate) log: LogIndex,
    pub(crate) offset: i64,
    pub(crate) sent: &'a Event,
    pub(crate) transaction: Option<TxnIndex>,
    /// From when OffsetFetch gives it: at once, or from its transaction's commit marker.
    pub(crate) visible_from: Option<&'a Event>,
}

/// A consumer was told that its group has no offset, although the group had committed one.
pub(crate) struct ForgottenOffset<'a> {
    /// An index into [`Ledger::offsets`].
    pub(crate) commit: usize,
    pub(crate) told: &'a Event,
    /// The request that deleted the offset. Without one, it expired.
    pub(crate) deletion: Option<&'a Event>,
}

/// A request that reached the broker.
pub(crate) struct AppliedRequest<'a> {
    pub(crate) event: &'a Event,
    pub(crate) exchange: &'a Exchange,
    /// For an EndTxn, the latest transaction of its producer id and epoch when it was applied.
    pub(crate) latest: Option<TxnIndex>,
}

impl<'a> Ledger<'a> {
    /// A topic's logs, those of deleted topics with its name included.
    pub(crate) fn logs_of(&self, topic: &str) -> impl Iterator<Item = LogIndex> {
        self.logs_by_name.get(topic).into_iter().flat_map(SortedMap::values).flatten().copied()
    }

    /// The log that a partition had at the time of an event.
    pub(crate) fn log_at(&self, partition: &TopicPartition, event: &Event) -> Option<LogIndex> {
        let logs = self.logs_by_name.get(&*partition.topic)?.get(&partition.index)?;
        let is_gone = |&log: &LogIndex| {
            self.logs[log].deleted.is_some_and(|deleted| deleted.number < event.number)
        };
        logs.get(logs.partition_point(is_gone)).copied()
    }

    pub(crate) fn batches_in(
        &self,
        log: LogIndex,
    ) -> impl DoubleEndedIterator<Item = &StoredBatch<'a>> {
        self.logs[log].batches.iter().map(|&index| &self.batches[index])
    }

    /// A topic's batches, log by log.
    pub(crate) fn batches_of(&self, topic: &str) -> impl Iterator<Item = &StoredBatch<'a>> {
        self.logs_of(topic).flat_map(|log| self.batches_in(log))
    }

    /// The batches that hold any of `offsets`, of those that a partition had at the time of `event`.
    pub(crate) fn batches_at(
        &self,
        partition: &TopicPartition,
        offsets: RangeInclusive<i64>,
        event: &Event,
    ) -> impl Iterator<Item = &StoredBatch<'a>> {
        let indexes = self.log_at(partition, event).map(|log| self.indexes_at(log, offsets));
        let before = event.number;
        let batches = indexes.unwrap_or_default().iter().map(|&index| &self.batches[index]);
        batches.take_while(move |batch| batch.stored.number < before)
    }

    pub(super) fn indexes_at(&self, log: LogIndex, offsets: RangeInclusive<i64>) -> &[usize] {
        let header = |index: usize| self.batches[index].batch.header();
        let all = &self.logs[log].batches;
        let rest =
            &all[all.partition_point(|&index| header(index).last_offset() < *offsets.start())..];
        &rest[..rest.partition_point(|&index| header(index).base_offset <= *offsets.end())]
    }

    pub(crate) fn transaction_of(&self, batch: &StoredBatch<'_>) -> Option<&Transaction<'a>> {
        batch.transaction.map(|index| &self.transactions[index])
    }

    pub(crate) fn offsets_of(
        &self,
        transaction: &Transaction<'_>,
    ) -> impl Iterator<Item = &OffsetCommit<'a>> {
        transaction.offsets.iter().map(|&index| &self.offsets[index])
    }

    /// The offsets that took effect. Of two for one partition, the one sent later wins, even if its
    /// transaction committed first.
    pub(crate) fn committed_offsets(&self) -> impl Iterator<Item = &OffsetCommit<'a>> {
        self.offsets.iter().filter(|offset| {
            offset
                .transaction
                .is_none_or(|index| self.transactions[index].outcome() == Some(Outcome::Commit))
        })
    }

    /// The EndTxn of the transaction before a batch's own, if the batch was sent ahead of it.
    pub(crate) fn end_that_overtook(&self, batch: &StoredBatch<'_>) -> Option<&'a Event> {
        let end = self.transactions[self.transaction_of(batch)?.previous?].end()?;
        batch.sent?.arrived_before(end).then_some(end)
    }

    /// Whether a batch was delayed past the end of the transaction that it was sent for.
    pub(crate) fn is_late(&self, batch: &StoredBatch<'_>) -> bool {
        batch.origin().is_injected() && (batch.stray || self.end_that_overtook(batch).is_some())
    }

    /// The last sign, between two events, that a new process took over.
    pub(crate) fn restart_between(&self, first: &Event, last: &Event) -> Option<&'a Event> {
        last_between(&self.restarts, first, last)
    }

    /// The first such sign after an event.
    pub(crate) fn restart_after(&self, event: &Event) -> Option<&'a Event> {
        self.restarts.get(self.restarts.partition_point(|it| it.number <= event.number)).copied()
    }

    /// Whether the work may have begun again from an earlier place between two events.
    pub(crate) fn resumed_between(&self, first: &Event, last: &Event) -> bool {
        last_between(&self.resumptions, first, last).is_some()
    }
}

fn last_between<'a>(events: &[&'a Event], first: &Event, last: &Event) -> Option<&'a Event> {
    let earlier = &events[..events.partition_point(|event| event.number < last.number)];
    earlier.last().copied().filter(|event| event.number > first.number)
}

impl<'a> Log<'a> {
    pub(super) fn new(partition: &'a TopicPartition) -> Self {
        Self {
            partition,
            batches: Vec::new(),
            fetches: Vec::new(),
            offsets_told: Vec::new(),
            ends_told: Vec::new(),
            removals: Vec::new(),
            deleted: None,
        }
    }

    /// The cleaning that took the record at `offset` out of the log, and what it left.
    pub(crate) fn removal_of(&self, offset: i64) -> Option<(&'a Event, &'a Removal)> {
        let first = self.removals.partition_point(|(_, removal)| !removal.covers(offset));
        self.removals.get(first).copied()
    }

    /// The fetches that brought the record at `offset` to a client.
    pub(crate) fn fetches_of(&self, offset: i64) -> impl Iterator<Item = &'a Event> {
        let holds = move |read: &Read| (read.position..=read.last).contains(&offset);
        self.fetches.iter().filter(move |(_, read)| holds(read)).map(|&(event, _)| event)
    }

    /// The ListOffsets by which a consumer, after `since`, went to the end and so beyond `offset`.
    pub(crate) fn jump_to_end(&self, since: &Event, offset: i64) -> Option<&'a Event> {
        let is_earlier = |event: &Event| event.number < since.number;
        let ends = &self.ends_told;
        let &(told, end) = ends.get(ends.partition_point(|(event, _)| is_earlier(event)))?;
        let next = self.fetches.get(self.fetches.partition_point(|(event, _)| is_earlier(event)));
        (end > offset && next.is_none_or(|(_, read)| read.position >= end)).then_some(told)
    }
}

impl<'a> StoredBatch<'a> {
    pub(crate) fn is_transactional(&self) -> bool {
        self.batch.header().is_in_transaction()
    }

    pub(crate) fn visibility(&self) -> Visibility {
        match self.marker {
            Some((Outcome::Abort, _)) => Visibility::Aborted,
            None if self.abandoned => Visibility::Aborted,
            None if self.is_transactional() => Visibility::Open,
            _ => Visibility::Committed,
        }
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        stored_records(self.batch)
    }

    /// The event that best tells of the write.
    pub(crate) fn origin(&self) -> &'a Event {
        self.sent.unwrap_or(self.stored)
    }

    /// Whether its producer got the acknowledgement.
    pub(crate) fn was_heard(&self) -> bool {
        self.sent.and_then(Event::exchange).is_none_or(Exchange::was_heard)
    }

    pub(crate) fn first_read(&self) -> Option<&'a Event> {
        self.read_committed.into_iter().chain(self.read_uncommitted).min_by_key(|read| read.number)
    }
}

impl<'a> FailedWrite<'a> {
    pub(super) fn new(
        partition: &'a TopicPartition,
        batch: &'a Batch,
        sent: &'a Event,
        error: Option<ErrorCode>,
    ) -> Self {
        Self {
            partition,
            batch,
            sent,
            error,
            overtaken_by: None,
            cut_off: None,
            was_acknowledged: false,
        }
    }

    /// Whether the client was given an error that tells it to give up on the batch.
    pub(crate) fn is_final(&self) -> bool {
        self.error.is_some_and(is_final)
    }
}

/// Whether an error is the broker's last word, and not a reason to ask again.
pub(crate) fn is_final(error: ErrorCode) -> bool {
    !error.is_retriable() && error != ErrorCode::ConcurrentTransactions
}

impl<'a> Transaction<'a> {
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        self.ended.map(|(outcome, _)| outcome)
    }

    pub(crate) fn end(&self) -> Option<&'a Event> {
        self.ended.map(|(_, event)| event)
    }

    /// Whether the EndTxn that ended it had arrived before it began.
    pub(crate) fn is_torn(&self) -> bool {
        let is_end_txn = |end: &Event| {
            end.exchange().is_some_and(|end| matches!(end.request, RequestSummary::EndTxn { .. }))
        };
        self.end().is_some_and(|end| is_end_txn(end) && end.arrived_before(self.opened))
    }

    pub(crate) fn name(&self) -> String {
        self.id.map_or_else(|| format!("producer {}", self.producer.id), |id| format!("{id:?}"))
    }
}
