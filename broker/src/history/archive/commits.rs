//! The archive's committed offsets.
//!
//! A promise asks whether a group has passed a record now, or had when the record was removed. So
//! only each group's last commit is needed, and its last before each removal.

use std::sync::Arc;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{Batch, Marker, Outcome};

use crate::core::log::InternalTopic;
use crate::core::types::TopicPartition;
use crate::history::event::{Commit, Event, EventKind, Exchange, RequestSummary};

#[derive(Debug, Default)]
pub(super) struct Commits {
    /// By partition and group, the last commit that took effect since the last removal.
    latest: SortedMap<(TopicPartition, Arc<str>), Arc<Event>>,
    /// Those that no later one replaces. The archive takes them from here.
    pub(super) lasting: Vec<Arc<Event>>,
    /// The number of the last event that removed records.
    last_removal: u64,
    /// By their producer's id.
    open_transactions: SortedMap<i64, Transaction>,
    pub(super) groups_in_transactions: SortedSet<(Arc<str>, Arc<str>)>,
}

#[derive(Debug, Default)]
struct Transaction {
    topics: SortedSet<Arc<str>>,
    groups: SortedSet<Arc<str>>,
    commits: Vec<Arc<Event>>,
}

impl Commits {
    /// Those that a later commit or an abort may yet make needless.
    pub(super) fn events(&self) -> impl Iterator<Item = &Arc<Event>> {
        let pending = self.open_transactions.values().flat_map(|open| &open.commits);
        self.latest.values().chain(pending)
    }

    pub(super) fn batch(&mut self, partition: &TopicPartition, batch: &Batch) {
        if !batch.header().is_in_transaction() {
            return;
        }
        let open = self.open_transactions.entry(batch.header().producer_id).or_default();
        if open.topics.insert(partition.topic.clone()) {
            let pairs = open.groups.iter().map(|group| (partition.topic.clone(), group.clone()));
            self.groups_in_transactions.extend(pairs);
        }
    }

    pub(super) fn commit(&mut self, event: &Arc<Event>, commit: &Commit) {
        if !commit.offsets.iter().any(|sent| sent.accepted) {
            return;
        }
        let Some(producer) = commit.producer else { return self.take_effect(event, commit) };
        let open = self.open_transactions.entry(producer.id).or_default();
        open.commits.push(event.clone());
        if open.groups.insert(commit.group.clone()) {
            let pairs = open.topics.iter().map(|topic| (topic.clone(), commit.group.clone()));
            self.groups_in_transactions.extend(pairs);
        }
    }

    /// A transaction that has offsets ends with their marker, unless an EndTxn has ended it.
    pub(super) fn marker(&mut self, partition: &TopicPartition, marker: &Marker) {
        let open = self.open_transactions.get(&marker.producer_id);
        if InternalTopic::named(&partition.topic).is_some()
            || open.is_some_and(|open| open.commits.is_empty())
        {
            self.end(marker.producer_id, marker.outcome);
        }
    }

    pub(super) fn end(&mut self, producer_id: i64, outcome: Outcome) {
        let ended = self.open_transactions.remove(&producer_id);
        for event in ended.filter(|_| outcome == Outcome::Commit).unwrap_or_default().commits {
            // With its transaction gone, it is kept as a commit that needed none.
            let mut event = Arc::unwrap_or_clone(event);
            if let EventKind::Exchange(Exchange {
                request: RequestSummary::CommitOffsets(commit),
                ..
            }) = &mut event.kind
            {
                commit.producer = None;
                let commit = commit.clone();
                self.take_effect(&Arc::new(event), &commit);
            }
        }
    }

    pub(super) fn before_removal(&mut self, event: u64) {
        self.lasting.extend(std::mem::take(&mut self.latest).into_values());
        self.last_removal = event;
    }

    fn take_effect(&mut self, event: &Arc<Event>, commit: &Commit) {
        if event.number < self.last_removal {
            return self.lasting.push(event.clone());
        }
        for sent in commit.offsets.iter().filter(|sent| sent.accepted) {
            let key = (sent.partition.clone(), commit.group.clone());
            let latest = self.latest.entry(key).or_insert_with(|| event.clone());
            // The one that was sent later wins, even if its transaction committed first.
            if latest.number < event.number {
                *latest = event.clone();
            }
        }
    }
}
