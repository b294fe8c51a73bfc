//! The history, sorted into batches, transactions and offsets.
//!
//! What became of a batch is read from the markers after it, as a consumer would read it. No
//! decision of the coordinators is taken on trust.

use std::collections::{BTreeMap, BTreeSet};

use ktrial_wire::{Batch, ErrorCode, Marker, Outcome, Record};

use crate::core::log::{InternalTopic, stored_records};
use crate::core::types::{Producer, Ticket, TopicPartition};
use crate::history::{Ask, Commit, Event, Exchange, History, What, Written, offsets_log};

/// An index into [`Ledger::transactions`].
pub(super) type TxnIndex = usize;

#[derive(Default)]
pub(super) struct Ledger<'a> {
    /// Every batch of records, in the order of the history.
    pub(super) entries: Vec<Entry<'a>>,
    /// The entries of each partition that still exists, by their base offsets.
    logs: BTreeMap<&'a TopicPartition, Vec<usize>>,
    pub(super) transactions: Vec<Transaction<'a>>,
    /// Every offset that a group's coordinator accepted, in the order of the history.
    pub(super) offsets: Vec<Offset<'a>>,
    /// Every request that reached the broker.
    pub(super) requests: Vec<Request<'a>>,
    producers: BTreeMap<i64, ProducerState<'a>>,
    /// Whether the history starts where the cluster did.
    pub(super) complete: bool,
}

pub(super) struct Entry<'a> {
    pub(super) partition: &'a TopicPartition,
    pub(super) batch: &'a Batch,
    pub(super) stored: &'a Event,
    /// The Produce request. A fixture has none.
    pub(super) sent: Option<&'a Event>,
    pub(super) transaction: Option<TxnIndex>,
    /// Whether it is transactional, and came when its partition was in no transaction.
    pub(super) stray: bool,
    pub(super) marker: Option<(Outcome, &'a Event)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// A read-committed consumer gets it.
    Delivered,
    Aborted,
    Open,
}

pub(super) struct Transaction<'a> {
    pub(super) producer: Producer,
    pub(super) id: Option<&'a str>,
    pub(super) opened: &'a Event,
    /// The same producer's transaction before this one.
    pub(super) previous: Option<TxnIndex>,
    /// An EndTxn, the InitProducerId of a successor or, after a timeout, the first marker.
    pub(super) ended: Option<(Outcome, &'a Event)>,
    pub(super) entries: Vec<usize>,
    pub(super) offsets: Vec<usize>,
    /// A marker whose outcome is not the transaction's.
    pub(super) contradiction: Option<&'a Event>,
    unmarked: BTreeSet<TopicPartition>,
}

pub(super) struct Offset<'a> {
    pub(super) commit: &'a Commit,
    pub(super) partition: &'a TopicPartition,
    pub(super) offset: i64,
    pub(super) sent: &'a Event,
    pub(super) transaction: Option<TxnIndex>,
    /// Whether its topic has been deleted since.
    obsolete: bool,
}

pub(super) struct Request<'a> {
    pub(super) event: &'a Event,
    pub(super) exchange: &'a Exchange,
    /// For an EndTxn, the latest transaction of its producer id and epoch when it was applied.
    pub(super) latest: Option<TxnIndex>,
}

#[derive(Default)]
struct ProducerState<'a> {
    id: Option<&'a str>,
    latest: Option<TxnIndex>,
    /// The entries that wait for a marker.
    unmarked: BTreeMap<&'a TopicPartition, Vec<usize>>,
}

impl<'a> Ledger<'a> {
    pub(super) fn of(history: &'a History) -> Self {
        let mut ledger =
            Self { complete: history.dropped() == 0 && !history.resumed, ..Self::default() };
        let senders = senders(history);
        let mut producer_ids = BTreeMap::new();
        for event in &history.events {
            match &event.what {
                What::Exchange(exchange) if exchange.answer.is_some() => {
                    ledger.request(event, exchange, &mut producer_ids);
                }
                What::Stored(partition, batch) => match Marker::from_batch(batch) {
                    Some(marker) => ledger.marker(event, partition, &marker),
                    None => ledger.batch(event, (partition, batch), senders.get(&event.number)),
                },
                What::TopicDeleted(name) => ledger.forget_topic(name),
                _ => {}
            }
        }
        ledger
    }

    /// The batches of a topic, by partition and then offset.
    pub(super) fn topic(&self, name: &str) -> impl Iterator<Item = &Entry<'a>> {
        let logs = self.logs.iter().filter(move |(partition, _)| *partition.topic == *name);
        logs.flat_map(|(_, log)| log).map(|&index| &self.entries[index])
    }

    /// The batches that hold offsets from `first` to `last`, of those stored before `event`.
    pub(super) fn range(
        &self,
        partition: &TopicPartition,
        (first, last): (i64, i64),
        event: &Event,
    ) -> impl Iterator<Item = &Entry<'a>> {
        let log = self.logs.get(partition).map_or(&[][..], Vec::as_slice);
        let start =
            log.partition_point(|&index| self.entries[index].batch.header().last_offset() < first);
        let before = event.number;
        log[start..].iter().map(|&index| &self.entries[index]).take_while(move |entry| {
            entry.batch.header().base_offset <= last && entry.stored.number < before
        })
    }

    pub(super) fn transaction_of(&self, entry: &Entry<'_>) -> Option<&Transaction<'a>> {
        entry.transaction.map(|index| &self.transactions[index])
    }

    /// The offsets that took effect. Of two for one partition, the one sent later wins, even if its
    /// transaction committed first.
    pub(super) fn committed_offsets(&self) -> impl Iterator<Item = &Offset<'a>> {
        self.offsets.iter().filter(|offset| {
            let outcome = offset.transaction.map(|index| self.transactions[index].outcome());
            !offset.obsolete
                && (offset.commit.producer.is_none() || outcome == Some(Some(Outcome::Commit)))
        })
    }

    /// The EndTxn of the transaction before an entry's, if the entry's Produce arrived ahead of it.
    pub(super) fn overtaken_by(&self, entry: &Entry<'_>) -> Option<&'a Event> {
        let previous = &self.transactions[self.transaction_of(entry)?.previous?];
        let (_, end) = previous.ended?;
        (ticket(entry.sent?)? < ticket(end)?).then_some(end)
    }

    fn request(
        &mut self,
        event: &'a Event,
        exchange: &'a Exchange,
        producer_ids: &mut BTreeMap<&'a str, i64>,
    ) {
        let mut latest = None;
        match &exchange.ask {
            Ask::Init { id: Some(id), granted, .. } => {
                // A takeover aborts the open transaction, and has the newcomer ask again.
                if matches!(exchange.error(), None | Some(ErrorCode::ConcurrentTransactions))
                    && let Some(&predecessor) = producer_ids.get(&**id)
                {
                    self.end(predecessor, Outcome::Abort, event);
                }
                if let Some(granted) = granted {
                    producer_ids.insert(id, granted.id);
                    self.producers.entry(granted.id).or_default().id = Some(id);
                }
            }
            Ask::Add { producer, partitions } if exchange.succeeded() => {
                self.enlist(*producer, partitions, event);
            }
            Ask::Commit(commit) => self.commit(event, commit),
            Ask::End { producer, outcome, .. } => {
                latest = self.latest_of(*producer);
                if exchange.succeeded() {
                    self.end(producer.id, *outcome, event);
                }
            }
            _ => {}
        }
        self.requests.push(Request { event, exchange, latest });
    }

    fn commit(&mut self, event: &'a Event, commit: &'a Commit) {
        for sent in commit.offsets.iter().filter(|sent| sent.accepted) {
            let transaction =
                commit.producer.map(|producer| self.enlist(producer, &[offsets_log()], event));
            if let Some(index) = transaction {
                self.transactions[index].offsets.push(self.offsets.len());
            }
            let (partition, offset) = (&sent.partition, sent.offset);
            let obsolete = false;
            self.offsets.push(Offset {
                commit,
                partition,
                offset,
                sent: event,
                transaction,
                obsolete,
            });
        }
    }

    fn batch(
        &mut self,
        stored: &'a Event,
        (partition, batch): (&'a TopicPartition, &'a Batch),
        sender: Option<&Sender<'a>>,
    ) {
        let index = self.entries.len();
        let sent = sender.map(|sender| sender.event);
        let (transaction, stray, marker) = (None, false, None);
        let mut entry = Entry { partition, batch, stored, sent, transaction, stray, marker };
        if let Some(producer) = Producer::of(batch.header()).filter(|_| entry.is_transactional()) {
            let state = self.producers.entry(producer.id).or_default();
            state.unmarked.entry(partition).or_default().push(index);
            // An overflow may have taken the request that added the partition.
            let followed = self.complete || (state.id.is_some() && state.latest.is_some());
            entry.transaction =
                state.latest.filter(|&txn| self.transactions[txn].unmarked.contains(partition));
            if entry.transaction.is_none() {
                entry.stray = followed && sender.is_some_and(|sender| !sender.adds_partitions);
                entry.transaction = (!entry.stray).then(|| {
                    self.enlist(producer, std::slice::from_ref(partition), sent.unwrap_or(stored))
                });
            }
        }
        if let Some(transaction) = entry.transaction {
            self.transactions[transaction].entries.push(index);
        }
        self.logs.entry(partition).or_default().push(index);
        self.entries.push(entry);
    }

    fn marker(&mut self, event: &'a Event, partition: &TopicPartition, marker: &Marker) {
        let Some(state) = self.producers.get_mut(&marker.producer_id) else { return };
        for index in state.unmarked.remove(partition).unwrap_or_default() {
            self.entries[index].marker = Some((marker.outcome, event));
        }
        let Some(latest) = state.latest.map(|index| &mut self.transactions[index]) else { return };
        let internal = InternalTopic::named(&partition.topic).is_some();
        if latest.unmarked.remove(&if internal { offsets_log() } else { partition.clone() }) {
            let (outcome, _) = latest.ended.get_or_insert((marker.outcome, event));
            if *outcome != marker.outcome {
                latest.contradiction = Some(event);
            }
        }
    }

    /// Adds partitions to a producer's open transaction, which this may open.
    fn enlist(
        &mut self,
        producer: Producer,
        partitions: &[TopicPartition],
        event: &'a Event,
    ) -> TxnIndex {
        let state = self.producers.entry(producer.id).or_default();
        let open = state.latest.filter(|&index| self.transactions[index].ended.is_none());
        let index = open.unwrap_or_else(|| {
            self.transactions.push(Transaction {
                producer,
                id: state.id,
                opened: event,
                previous: state.latest,
                ended: None,
                entries: Vec::new(),
                offsets: Vec::new(),
                contradiction: None,
                unmarked: BTreeSet::new(),
            });
            self.transactions.len() - 1
        });
        state.latest = Some(index);
        self.transactions[index].unmarked.extend(partitions.iter().cloned());
        index
    }

    /// A zombie's request is about its own transaction, not its successor's.
    fn latest_of(&self, producer: Producer) -> Option<TxnIndex> {
        let latest = self.producers.get(&producer.id)?.latest;
        std::iter::successors(latest, |&index| self.transactions[index].previous)
            .find(|&index| self.transactions[index].producer <= producer)
            .filter(|&index| self.transactions[index].producer == producer)
    }

    fn end(&mut self, producer_id: i64, outcome: Outcome, event: &'a Event) {
        if let Some(latest) = self.producers.get(&producer_id).and_then(|state| state.latest) {
            self.transactions[latest].ended.get_or_insert((outcome, event));
        }
    }

    fn forget_topic(&mut self, name: &str) {
        self.logs.retain(|partition, _| *partition.topic != *name);
        for state in self.producers.values_mut() {
            state.unmarked.retain(|partition, _| *partition.topic != *name);
        }
        for offset in &mut self.offsets {
            offset.obsolete |= *offset.partition.topic == *name;
        }
    }
}

impl<'a> Entry<'a> {
    pub(super) fn is_transactional(&self) -> bool {
        self.batch.header().is_in_transaction()
    }

    pub(super) fn fate(&self) -> Fate {
        match self.marker {
            Some((Outcome::Abort, _)) => Fate::Aborted,
            None if self.is_transactional() => Fate::Open,
            _ => Fate::Delivered,
        }
    }

    pub(super) fn records(&self) -> Vec<Record> {
        stored_records(self.batch)
    }

    /// The event that best tells of the write.
    pub(super) fn origin(&self) -> &'a Event {
        self.sent.unwrap_or(self.stored)
    }
}

impl<'a> Transaction<'a> {
    pub(super) fn outcome(&self) -> Option<Outcome> {
        self.ended.map(|(outcome, _)| outcome)
    }

    pub(super) fn end(&self) -> Option<&'a Event> {
        self.ended.map(|(_, event)| event)
    }

    /// Whether the EndTxn that ended it had arrived before it began.
    pub(super) fn is_torn(&self) -> bool {
        let end = self.end().and_then(Event::exchange);
        let end = end.filter(|exchange| matches!(exchange.ask, Ask::End { .. }));
        end.zip(ticket(self.opened)).is_some_and(|(end, opened)| end.ticket < opened)
    }

    pub(super) fn name(&self) -> String {
        self.id.map_or_else(|| format!("producer {}", self.producer.id), |id| format!("{id:?}"))
    }
}

fn ticket(event: &Event) -> Option<Ticket> {
    event.exchange().map(|exchange| exchange.ticket)
}

struct Sender<'a> {
    event: &'a Event,
    adds_partitions: bool,
}

/// The Produce request behind each stored batch, by the number of the event that stored it.
fn senders(history: &History) -> BTreeMap<u64, Sender<'_>> {
    let mut senders = BTreeMap::new();
    for event in &history.events {
        if let Some(Exchange { ask: Ask::Produce { writes, adds_partitions }, .. }) =
            event.exchange()
        {
            for write in writes {
                if let Written::Stored { event: stored, .. } = write.result {
                    senders.insert(stored, Sender { event, adds_partitions: *adds_partitions });
                }
            }
        }
    }
    senders
}
