//! How far the groups that serve a promise have committed.

use std::cell::OnceCell;

use ktrial_wire::sorted::{SortedMap, SortedSet};

use crate::history::Event;
use crate::verdict::ledger::{Ledger, LogIndex, OffsetCommit, StoredBatch, Visibility};
use crate::verdict::promise::Promise;

/// The offsets of every group. All promises share it, so that each costs only what its topics hold.
pub(in crate::verdict) struct AllOffsets<'l, 'a> {
    ledger: &'l Ledger<'a>,
    /// The groups that have committed or asked for offsets of each topic.
    readers: SortedMap<&'a str, SortedSet<&'a str>>,
    topics_by_group: SortedMap<&'a str, SortedSet<&'a str>>,
    /// The offsets that took effect, oldest first.
    by_group: SortedMap<(LogIndex, &'a str), Vec<&'l OffsetCommit<'a>>>,
    /// The topics that not all of their readers have finished.
    unread: OnceCell<Vec<Unread<'a>>>,
    /// Those of them that are from clients, so that no promise has to look through the others.
    unread_from_clients: OnceCell<Vec<Unread<'a>>>,
}

/// A topic with records that the groups have yet to pass.
#[derive(Clone, Copy)]
struct Unread<'a> {
    topic: &'a str,
    /// Whether a client wrote the last batch of a partition that they have not finished.
    is_from_client: bool,
}

pub(super) struct GroupOffsets<'l, 'a> {
    all: &'l AllOffsets<'l, 'a>,
    promise: &'l Promise,
    /// Empty if every group counts.
    chosen: SortedSet<&'l str>,
    /// The commits on each log of the input, oldest first, each with the highest offset so far.
    by_log: SortedMap<LogIndex, Vec<(&'l OffsetCommit<'a>, i64)>>,
}

impl<'l, 'a> AllOffsets<'l, 'a> {
    pub(in crate::verdict) fn of(ledger: &'l Ledger<'a>) -> Self {
        let (readers, topics_by_group, by_group, unread, unread_from_clients) = Default::default();
        let mut all =
            Self { ledger, readers, topics_by_group, by_group, unread, unread_from_clients };
        for sent in ledger.committed_offsets() {
            all.add_reader(&ledger.logs[sent.log].partition.topic, &sent.commit.group);
            all.by_group.entry((sent.log, &sent.commit.group)).or_default().push(sent);
        }
        // A group that has yet to commit has passed nothing, however far another has come.
        for (_, told) in ledger.logs.iter().flat_map(|log| &log.offsets_told) {
            all.add_reader(&told.partition.topic, &told.group);
        }
        all
    }

    fn add_reader(&mut self, topic: &'a str, group: &'a str) {
        if self.readers.entry(topic).or_default().insert(group) {
            self.topics_by_group.entry(group).or_default().insert(topic);
        }
    }

    fn commits(&self, log: LogIndex, group: &'a str) -> &[&'l OffsetCommit<'a>] {
        self.by_group.get(&(log, group)).map_or(&[], Vec::as_slice)
    }

    fn have_passed(
        &self,
        groups: impl Iterator<Item = &'a str>,
        batch: &StoredBatch<'_>,
        offset: i64,
        before: u64,
    ) -> bool {
        let has_passed = |group| {
            let commits = self.commits(batch.log, group);
            let earlier = &commits[..commits.partition_point(|sent| sent.sent.number < before)];
            earlier.last().is_some_and(|last| passes(last, batch, offset))
        };
        let mut groups = groups.peekable();
        groups.peek().is_some() && groups.all(has_passed)
    }

    fn unread_by(&self, groups: &[&'a str], topic: &'a str) -> Option<Unread<'a>> {
        let ledger = self.ledger;
        let logs = ledger.logs_of(topic).filter(|&log| ledger.logs[log].deleted.is_none());
        let last_batches = logs.filter_map(|log| {
            ledger.batches_in(log).rfind(|batch| batch.visibility() != Visibility::Aborted)
        });
        let unread = last_batches.filter(|last| {
            let offset = last.batch.header().last_offset();
            !self.have_passed(groups.iter().copied(), last, offset, u64::MAX)
        });
        let is_from_client = unread.map(|last| last.sent.is_some()).max()?;
        Some(Unread { topic, is_from_client })
    }

    fn unread_by_any(&self) -> &[Unread<'a>] {
        self.unread.get_or_init(|| {
            let unread = self.readers.iter().filter_map(|(topic, groups)| {
                self.unread_by(&Vec::from_iter(groups.iter().copied()), topic)
            });
            unread.collect()
        })
    }

    fn unread_from_clients(&self) -> &[Unread<'a>] {
        self.unread_from_clients.get_or_init(|| {
            self.unread_by_any().iter().copied().filter(|unread| unread.is_from_client).collect()
        })
    }
}

impl<'l, 'a> GroupOffsets<'l, 'a> {
    pub(super) fn of(all: &'l AllOffsets<'l, 'a>, promise: &'l Promise) -> Self {
        let chosen = chosen_groups(all.ledger, promise);
        let mut offsets = Self { all, promise, chosen, by_log: SortedMap::new() };
        for topic in &promise.inputs {
            for log in all.ledger.logs_of(topic) {
                let commits = offsets.readers_of(topic).flat_map(|group| all.commits(log, group));
                let mut commits: Vec<_> = commits.map(|&sent| (sent, sent.offset)).collect();
                commits.sort_by_key(|(sent, _)| sent.sent.number);
                for next in 1..commits.len() {
                    commits[next].1 = commits[next].1.max(commits[next - 1].1);
                }
                offsets.by_log.insert(log, commits);
            }
        }
        offsets
    }

    /// Whether the groups read any topic other than the promise's output.
    pub(super) fn read_any_topic(&self) -> bool {
        match self.chosen.is_empty() {
            true => self.all.readers.keys().any(|topic| !self.promise.has_output(topic)),
            false => !self.topics_of_chosen().is_empty(),
        }
    }

    /// The first topic but the output that the groups have yet to finish. If the promise names its
    /// inputs, it is another than those, and one that a client has written to.
    pub(super) fn unread_topic(&self) -> Option<&'a str> {
        let promise = self.promise;
        let is_between_stages = |unread: &Unread<'_>| {
            unread.is_from_client && promise.inputs.iter().all(|input| input != unread.topic)
        };
        let matters = |unread: &Unread<'_>| {
            !promise.has_output(unread.topic) && (promise.is_listed() || is_between_stages(unread))
        };
        let found = match self.chosen.is_empty() {
            true if promise.is_listed() => self.all.unread_by_any().iter().copied().find(matters),
            true => self.all.unread_from_clients().iter().copied().find(matters),
            false => self.topics_of_chosen().into_iter().find_map(|topic| {
                self.all.unread_by(&Vec::from_iter(self.readers_of(topic)), topic).filter(matters)
            }),
        };
        found.map(|unread| unread.topic)
    }

    fn topics_of_chosen(&self) -> SortedSet<&'a str> {
        let topics = self.chosen.iter().filter_map(|group| self.all.topics_by_group.get(*group));
        topics.flatten().copied().filter(|topic| !self.promise.has_output(topic)).collect()
    }

    pub(super) fn readers_of(&self, topic: &str) -> impl Iterator<Item = &'a str> {
        let groups = self.all.readers.get(topic).filter(|_| !self.promise.has_output(topic));
        let every = groups.filter(|_| self.chosen.is_empty()).into_iter().flatten();
        every.chain(self.chosen.iter().filter_map(move |group| groups?.get(*group))).copied()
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
        self.all.have_passed(self.readers_of(&batch.partition.topic), batch, offset, before)
    }

    /// The first commit that went past a record of the input.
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

    /// Every commit on a topic other than the output, in no particular order.
    pub(super) fn all(&self) -> impl Iterator<Item = &'l OffsetCommit<'a>> {
        self.all.by_group.values().flatten().copied().filter(|sent| self.includes(sent))
    }

    /// Whether a commit is by one of the groups, on a topic other than the output.
    pub(super) fn includes(&self, sent: &OffsetCommit<'_>) -> bool {
        let (topic, group) =
            (&*self.all.ledger.logs[sent.log].partition.topic, &*sent.commit.group);
        (self.chosen.is_empty() || self.chosen.contains(group))
            && !self.promise.has_output(topic)
            && self.all.readers.get(topic).is_some_and(|groups| groups.contains(group))
    }
}

/// The promise's group, or else those that commit in a transaction with its output.
fn chosen_groups<'g>(ledger: &'g Ledger<'_>, promise: &'g Promise) -> SortedSet<&'g str> {
    if let Some(group) = &promise.group {
        return SortedSet::from([&**group]);
    }
    let outputs = promise.outputs.iter().flat_map(|output| ledger.batches_of(output));
    let transactions: SortedSet<_> = outputs.filter_map(|batch| batch.transaction).collect();
    let offsets =
        transactions.into_iter().flat_map(|index| ledger.offsets_of(&ledger.transactions[index]));
    let archived =
        promise.outputs.iter().filter_map(|output| ledger.archived_groups.get(&**output));
    offsets.map(|sent| &*sent.commit.group).chain(archived.flatten().copied()).collect()
}

fn passes(sent: &OffsetCommit<'_>, batch: &StoredBatch<'_>, offset: i64) -> bool {
    sent.offset > offset && sent.sent.number > batch.stored.number
}
