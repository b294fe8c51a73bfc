//! How far the groups that serve a promise have committed.

use ktrial_wire::sorted::{SortedMap, SortedSet};

use crate::history::Event;
use crate::verdict::ledger::{Ledger, LogIndex, OffsetCommit, StoredBatch, Visibility};
use crate::verdict::promise::Promise;

pub(super) struct GroupOffsets<'l, 'a> {
    ledger: &'l Ledger<'a>,
    /// The groups that have committed or asked for offsets of each topic.
    readers: SortedMap<&'a str, SortedSet<&'a str>>,
    /// The offsets that took effect, oldest first.
    by_group: SortedMap<(LogIndex, &'a str), Vec<&'l OffsetCommit<'a>>>,
    /// The same for all of a log's groups together, each with the highest offset so far.
    by_log: SortedMap<LogIndex, Vec<(&'l OffsetCommit<'a>, i64)>>,
}

impl<'l, 'a> GroupOffsets<'l, 'a> {
    pub(super) fn of(ledger: &'l Ledger<'a>, promise: &Promise) -> Self {
        let chosen = chosen_groups(ledger, promise);
        let serves = |group: &str| chosen.is_empty() || chosen.contains(group);
        let mut offsets = Self {
            ledger,
            readers: SortedMap::new(),
            by_group: SortedMap::new(),
            by_log: SortedMap::new(),
        };
        for sent in ledger.committed_offsets().filter(|sent| serves(&sent.commit.group)) {
            let (group, partition) = (&*sent.commit.group, ledger.logs[sent.log].partition);
            offsets.readers.entry(&partition.topic).or_default().insert(group);
            offsets.by_group.entry((sent.log, group)).or_default().push(sent);
            let all = offsets.by_log.entry(sent.log).or_default();
            all.push((
                sent,
                all.last().map_or(sent.offset, |(_, highest)| sent.offset.max(*highest)),
            ));
        }
        // A group that has yet to commit has passed nothing, however far another has come.
        for (_, told) in ledger.logs.iter().flat_map(|log| &log.offsets_told) {
            if serves(&told.group) {
                offsets.readers.entry(&told.partition.topic).or_default().insert(&told.group);
            }
        }
        offsets.readers.retain(|topic, _| !promise.has_output(topic));
        offsets
    }

    /// The topics that the groups read, other than the promise's output.
    pub(super) fn topics(&self) -> impl Iterator<Item = &'a str> {
        self.readers.keys().copied()
    }

    pub(super) fn readers_of(&self, topic: &str) -> impl Iterator<Item = &'a str> {
        self.readers.get(topic).into_iter().flatten().copied()
    }

    /// Whether every group that reads a record's topic is past it, now or just before an event.
    ///
    /// An offset that was committed before the record was written says nothing of it.
    pub(super) fn have_passed(
        &self,
        batch: &StoredBatch<'_>,
        offset: i64,
        before: Option<&Event>,
    ) -> bool {
        let before = before.map_or(u64::MAX, |event| event.number);
        let has_passed = |group| {
            let commits = self.by_group.get(&(batch.log, group)).map_or(&[][..], Vec::as_slice);
            let earlier = &commits[..commits.partition_point(|sent| sent.sent.number < before)];
            earlier.last().is_some_and(|last| passes(last, batch, offset))
        };
        let mut groups = self.readers_of(&batch.partition.topic).peekable();
        groups.peek().is_some() && groups.all(has_passed)
    }

    /// The first commit that went past a record.
    pub(super) fn first_past(
        &self,
        batch: &StoredBatch<'_>,
        offset: i64,
    ) -> Option<&'l OffsetCommit<'a>> {
        let commits = self.by_log.get(&batch.log)?;
        let start = commits.partition_point(|(sent, highest)| {
            *highest <= offset || sent.sent.number < batch.stored.number
        });
        commits[start..].iter().map(|(sent, _)| *sent).find(|sent| passes(sent, batch, offset))
    }

    /// The last batch of each of a topic's partitions, if the groups have yet to pass it.
    pub(super) fn unread_in(&self, topic: &str) -> impl Iterator<Item = &'l StoredBatch<'a>> {
        let ledger = self.ledger;
        let logs = ledger.logs_of(topic).filter(|&log| ledger.logs[log].deleted.is_none());
        logs.filter_map(|log| {
            ledger.batches_in(log).rfind(|batch| batch.visibility() != Visibility::Aborted)
        })
        .filter(|last| !self.have_passed(last, last.batch.header().last_offset(), None))
    }

    /// Every commit on a topic other than the output, in no particular order.
    pub(super) fn all(&self) -> impl Iterator<Item = &'l OffsetCommit<'a>> {
        self.by_group.values().flatten().copied().filter(|sent| self.includes(sent))
    }

    /// Whether a commit is by one of the groups, on a topic other than the output.
    pub(super) fn includes(&self, sent: &OffsetCommit<'_>) -> bool {
        let groups = self.readers.get(&*self.ledger.logs[sent.log].partition.topic);
        groups.is_some_and(|groups| groups.contains(&*sent.commit.group))
    }
}

/// The promise's group, or else those that commit in a transaction with its output.
fn chosen_groups<'g>(ledger: &'g Ledger<'_>, promise: &'g Promise) -> SortedSet<&'g str> {
    if let Some(group) = &promise.group {
        return SortedSet::from([&**group]);
    }
    let logs = promise.outputs.iter().flat_map(|output| ledger.logs_of(output));
    let outputs = logs.flat_map(|log| ledger.batches_in(log));
    let transactions: SortedSet<_> = outputs.filter_map(|batch| batch.transaction).collect();
    let offsets =
        transactions.into_iter().flat_map(|index| ledger.offsets_of(&ledger.transactions[index]));
    offsets.map(|sent| &*sent.commit.group).collect()
}

fn passes(sent: &OffsetCommit<'_>, batch: &StoredBatch<'_>, offset: i64) -> bool {
    sent.offset > offset && sent.sent.number > batch.stored.number
}
