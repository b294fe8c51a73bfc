//! Drawing up the ledger, in one pass over the history.

use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{Batch, ErrorCode, Marker, Outcome, next_sequence};

use super::facts::{
    AppliedRequest, FailedWrite, ForgottenOffset, Ledger, Log, LogIndex, OffsetCommit, StoredBatch,
    Transaction, TxnIndex,
};
use super::undone::{LostTail, lost_tails, undone};
use crate::core::log::InternalTopic;
use crate::core::types::{ConnectionId, Producer, TopicPartition};
use crate::history::{
    Archived, ArchivedBatch, Commit, Event, EventKind, Exchange, GroupOffset, History, Read,
    RequestSummary, Write, WriteOutcome, offsets_log,
};

pub(crate) fn build(history: &History) -> Ledger<'_> {
    build_from(history, &[])
}

/// For a history that is [preceded](History::preceded_by) by `archived`.
pub(crate) fn build_with<'a>(history: &'a History, archived: &'a Archived) -> Ledger<'a> {
    let mut ledger = build_from(history, &archived.batches);
    for (topic, group) in &archived.groups_in_transactions {
        ledger.archived_groups.entry(topic).or_default().insert(group);
    }
    ledger
}

fn build_from<'a>(history: &'a History, archived: &'a [ArchivedBatch]) -> Ledger<'a> {
    let mut builder = Builder { forced_markers: forced_markers(history), ..Builder::default() };
    let mut archived = archived.iter().peekable();
    builder.ledger.complete = history.dropped() == 0 && !history.resumed;
    let senders = senders(history);
    builder.ledger.lost_tails = lost_tails(history);
    let undone =
        if builder.ledger.lost_tails.is_empty() { SortedMap::new() } else { undone(history) };
    for event in &history.events {
        let archived = archived.next_if(|batch| batch.stored.number == event.number);
        if let Some(&tail) = undone.get(&event.number) {
            builder.cut_off(event, tail, senders.get(&event.number));
            continue;
        }
        match &event.kind {
            EventKind::Exchange(exchange) => builder.exchange(event, exchange),
            EventKind::Stored(partition, batch) => match Marker::from_batch(batch) {
                Some(marker) => builder.marker(event, partition, &marker),
                None => {
                    builder.batch(event, partition, batch, senders.get(&event.number), archived)
                }
            },
            EventKind::RecordsRemoved(removal) => {
                builder.log_mut(&removal.partition).removals.push((event, removal));
            }
            EventKind::TopicDeleted(name) => builder.delete_topic(event, name),
            EventKind::Restart(_) => builder.new_process(event),
            EventKind::Operation(_) | EventKind::SecurityMismatch(..) | EventKind::Truncated(_) => {
            }
        }
    }
    builder.ledger
}

/// The ledger so far, and what is needed only to go on with it.
#[derive(Default)]
struct Builder<'a> {
    ledger: Ledger<'a>,
    producers: SortedMap<i64, ProducerState<'a>>,
    /// The batches that wait for a marker, by their log and their producer's id.
    unmarked_batches: SortedMap<(LogIndex, i64), Vec<usize>>,
    /// The latest producer id of each transactional id.
    producer_ids: SortedMap<&'a str, i64>,
    /// For each idempotent producer that is not transactional.
    sequences: SortedMap<(LogIndex, Producer), Sequences>,
    /// The offset that OffsetFetch should give, as an index into the ledger's offsets.
    visible_offsets: SortedMap<(LogIndex, &'a str), usize>,
    /// The latest request to delete offsets of each group.
    deletions: SortedMap<&'a str, &'a Event>,
    /// The connections over which each group has been joined.
    joins: SortedMap<&'a str, SortedSet<ConnectionId>>,
    /// The latest batch at each offset that will be cut off, as an index into the failed writes.
    doomed: SortedMap<(&'a TopicPartition, i64), usize>,
    /// The numbers of the events that stored an operator's marker.
    forced_markers: SortedSet<u64>,
}

#[derive(Default)]
struct ProducerState<'a> {
    id: Option<&'a str>,
    latest: Option<TxnIndex>,
    /// The partitions of the latest transaction that have had no marker yet.
    unmarked_partitions: SortedSet<TopicPartition>,
}

#[derive(Default)]
struct Sequences {
    /// The number after the last stored batch.
    next: Option<i32>,
    /// The failed writes since then, as indexes into the ledger's.
    failed: Vec<usize>,
}

impl<'a> Builder<'a> {
    fn exchange(&mut self, event: &'a Event, exchange: &'a Exchange) {
        if let RequestSummary::Produce { writes, .. } = &exchange.request {
            writes.iter().for_each(|write| self.failed_write(event, write));
            if exchange.was_heard() {
                writes.iter().for_each(|write| self.acknowledge_repeat(event, write));
            }
        }
        if exchange.answer.is_none() {
            return;
        }
        let mut latest = None;
        match &exchange.request {
            RequestSummary::InitProducerId { id: Some(id), claimed, granted } => {
                // A takeover aborts the open transaction, and has the newcomer ask again.
                if matches!(exchange.error(), None | Some(ErrorCode::ConcurrentTransactions))
                    && let Some(&predecessor) = self.producer_ids.get(&**id)
                {
                    self.end(predecessor, Outcome::Abort, event);
                    self.ledger.restarts.extend(claimed.is_none().then_some(event));
                }
                if let Some(granted) = granted {
                    self.producer_ids.insert(id, granted.id);
                    self.producers.entry(granted.id).or_default().id = Some(id);
                }
            }
            RequestSummary::AddToTransaction { producer, partitions } if exchange.succeeded() => {
                self.add_to_transaction(*producer, partitions, event);
            }
            RequestSummary::CommitOffsets(commit) => self.commit(event, commit),
            RequestSummary::EndTxn { producer, outcome, .. } => {
                latest = self.latest_of(*producer);
                if exchange.succeeded() {
                    self.end(producer.id, *outcome, event);
                    if let Some(index) = latest.filter(|_| exchange.was_heard()) {
                        self.ledger.transactions[index].confirmed.get_or_insert(event);
                    }
                }
            }
            RequestSummary::Fetch { committed_only, reads } if exchange.was_heard() => {
                reads.iter().for_each(|read| self.read(event, read, *committed_only));
            }
            RequestSummary::OffsetFetch(found) if exchange.was_heard() => {
                self.ledger.resumptions.push(event);
                found.iter().for_each(|found| self.offset_told(event, found));
            }
            RequestSummary::ListEndOffsets(ends) if exchange.was_heard() => {
                for (partition, end) in ends {
                    self.log_mut(partition).ends_told.push((event, *end));
                }
            }
            RequestSummary::DeleteOffsets { groups } if exchange.succeeded() => {
                self.deletions.extend(groups.iter().map(|group| (&**group, event)));
            }
            RequestSummary::Join { group, is_new_member } => {
                let connections = self.joins.entry(group).or_default();
                if connections.insert(exchange.connection)
                    && connections.len() > 1
                    && *is_new_member
                {
                    self.new_process(event);
                }
            }
            _ => {}
        }
        self.ledger.requests.push(AppliedRequest { event, exchange, latest });
    }

    fn new_process(&mut self, event: &'a Event) {
        self.ledger.restarts.push(event);
        self.ledger.resumptions.push(event);
    }

    /// The log that a partition has now.
    fn log(&mut self, partition: &'a TopicPartition) -> LogIndex {
        let Ledger { logs, logs_by_name, .. } = &mut self.ledger;
        let known =
            logs_by_name.entry(&partition.topic).or_default().entry(partition.index).or_default();
        known.last().copied().filter(|&log| logs[log].deleted.is_none()).unwrap_or_else(|| {
            known.push(logs.len());
            logs.push(Log::new(partition));
            logs.len() - 1
        })
    }

    fn log_mut(&mut self, partition: &'a TopicPartition) -> &mut Log<'a> {
        let log = self.log(partition);
        &mut self.ledger.logs[log]
    }

    fn read(&mut self, event: &'a Event, read: &'a Read, committed_only: bool) {
        let log = self.log(&read.partition);
        self.ledger.logs[log].fetches.push((event, read));
        for index in self.ledger.indexes_at(log, read.first..=read.last).to_vec() {
            let batch = &mut self.ledger.batches[index];
            let first = if committed_only {
                &mut batch.read_committed
            } else {
                &mut batch.read_uncommitted
            };
            first.get_or_insert(event);
        }
    }

    fn commit(&mut self, event: &'a Event, commit: &'a Commit) {
        for sent in commit.offsets.iter().filter(|sent| sent.accepted) {
            let index = self.ledger.offsets.len();
            let log = self.log(&sent.partition);
            let transaction = commit
                .producer
                .map(|producer| self.add_to_transaction(producer, &[offsets_log()], event));
            self.ledger.offsets.push(OffsetCommit {
                commit,
                log,
                offset: sent.offset,
                sent: event,
                transaction,
                visible_from: None,
            });
            match transaction {
                Some(transaction) => self.ledger.transactions[transaction].offsets.push(index),
                None => self.make_visible(index, event),
            }
        }
    }

    fn make_visible(&mut self, index: usize, event: &'a Event) {
        let offset = &mut self.ledger.offsets[index];
        offset.visible_from = Some(event);
        let latest =
            self.visible_offsets.entry((offset.log, &offset.commit.group)).or_insert(index);
        *latest = index.max(*latest);
    }

    fn offset_told(&mut self, event: &'a Event, found: &'a GroupOffset) {
        let log = self.log(&found.partition);
        self.ledger.logs[log].offsets_told.push((event, found));
        if found.offset < 0
            && let Some(commit) = self.visible_offsets.remove(&(log, &*found.group))
            && self.ledger.offsets[commit].offset >= 0
        {
            let committed = self.ledger.offsets[commit].sent.number;
            let deletion = self.deletions.get(&*found.group).copied();
            let deletion = deletion.filter(|deletion| deletion.number > committed);
            self.ledger.forgotten_offsets.push(ForgottenOffset { commit, told: event, deletion });
        }
    }

    fn failed_write(&mut self, sent: &'a Event, write: &'a Write) {
        let Write {
            partition, outcome: WriteOutcome::NotStored { error, sent: Some(batch) }, ..
        } = write
        else {
            return;
        };
        self.add_failed(FailedWrite::new(partition, batch, sent, *error));
    }

    /// Takes note of something that a truncation will undo. A marker or a request leaves no trace.
    fn cut_off(&mut self, event: &'a Event, tail: LostTail<'a>, sender: Option<&Sender<'a>>) {
        if let EventKind::Stored(partition, batch) = &event.kind
            && Marker::from_batch(batch).is_none()
        {
            let sent = sender.map_or(event, |sender| sender.event);
            let place = (partition, batch.header().base_offset);
            self.doomed.insert(place, self.ledger.failed_writes.len());
            self.add_failed(FailedWrite {
                cut_off: Some(tail),
                was_acknowledged: sent.exchange().is_none_or(Exchange::was_heard),
                ..FailedWrite::new(partition, batch, sent, None)
            });
        }
    }

    /// A batch that will be cut off may be acknowledged only when it is sent again.
    fn acknowledge_repeat(&mut self, event: &Event, write: &'a Write) {
        if let WriteOutcome::Repeat { offset, .. } = write.outcome
            && let Some(&index) = self.doomed.get(&(&write.partition, offset))
        {
            let doomed = &mut self.ledger.failed_writes[index];
            doomed.was_acknowledged |=
                doomed.cut_off.is_some_and(|it| it.event.number > event.number);
        }
    }

    fn add_failed(&mut self, failed: FailedWrite<'a>) {
        let is_retry_due = !failed.is_final() && !failed.was_acknowledged;
        if let Some(producer) = idempotent_producer(failed.batch).filter(|_| is_retry_due) {
            let log = self.log(failed.partition);
            let sequences = self.sequences.entry((log, producer)).or_default();
            sequences.failed.push(self.ledger.failed_writes.len());
        }
        self.ledger.failed_writes.push(failed);
    }

    /// Marks the failed writes whose sequence numbers a stored batch has jumped over.
    fn follow_sequence(&mut self, batch: &StoredBatch<'a>) {
        let Some(producer) = idempotent_producer(batch.batch) else { return };
        let header = batch.batch.header();
        let sequences = self.sequences.entry((batch.log, producer)).or_default();
        let due = sequences.next.or(self.ledger.complete.then_some(0));
        let skipped = due.unwrap_or(header.base_sequence)..header.base_sequence;
        sequences.next = Some(next_sequence(header.last_sequence(), 1));
        for index in sequences.failed.drain(..) {
            let failed = &mut self.ledger.failed_writes[index];
            if skipped.contains(&failed.batch.header().base_sequence) {
                failed.overtaken_by = Some(batch.origin());
            }
        }
    }

    fn batch(
        &mut self,
        stored: &'a Event,
        partition: &'a TopicPartition,
        batch: &'a Batch,
        sender: Option<&Sender<'a>>,
        archived: Option<&'a ArchivedBatch>,
    ) {
        let index = self.ledger.batches.len();
        let mut new = StoredBatch {
            partition,
            log: self.log(partition),
            batch,
            digests: None,
            stored,
            sent: sender.map(|sender| sender.event),
            transaction: None,
            stray: false,
            marker: None,
            abandoned: false,
            read_committed: None,
            read_uncommitted: None,
        };
        if let Some(archived) = archived {
            new.digests = archived.digests.as_deref();
            new.sent = new.sent.or(archived.is_from_client.then_some(stored));
            new.marker = archived.outcome.map(|outcome| (outcome, stored));
            new.read_committed = archived.was_read_committed.then_some(stored);
            new.read_uncommitted = archived.was_read_uncommitted.then_some(stored);
        }
        self.follow_sequence(&new);
        let awaits_marker = new.is_transactional() && new.marker.is_none();
        if let Some(producer) = Producer::of(batch.header()).filter(|_| awaits_marker) {
            let state = self.producers.entry(producer.id).or_default();
            self.unmarked_batches.entry((new.log, producer.id)).or_default().push(index);
            // An overflow may have taken the request that added the partition.
            let followed = self.ledger.complete || (state.id.is_some() && state.latest.is_some());
            new.transaction =
                state.latest.filter(|_| state.unmarked_partitions.contains(partition));
            if new.transaction.is_none() {
                new.stray = followed && sender.is_some_and(|sender| !sender.adds_partitions);
                new.transaction = (!new.stray).then(|| {
                    self.add_to_transaction(producer, std::slice::from_ref(partition), new.origin())
                });
            }
        }
        if let Some(transaction) = new.transaction {
            self.ledger.transactions[transaction].batches.push(index);
        }
        self.ledger.logs[new.log].batches.push(index);
        self.ledger.batches.push(new);
    }

    fn marker(&mut self, event: &'a Event, partition: &TopicPartition, marker: &Marker) {
        let Some(state) = self.producers.get_mut(&marker.producer_id) else { return };
        let log = self.ledger.log_at(partition, event);
        let unmarked = log.and_then(|log| self.unmarked_batches.remove(&(log, marker.producer_id)));
        for index in unmarked.unwrap_or_default() {
            self.ledger.batches[index].marker = Some((marker.outcome, event));
        }
        // The coordinator knows nothing of such a marker, and the rest of the transaction goes on.
        if self.forced_markers.contains(&event.number) {
            return;
        }
        let holds_offsets = InternalTopic::named(&partition.topic).is_some();
        let marked = if holds_offsets { offsets_log() } else { partition.clone() };
        let Some(latest) = state.latest.filter(|_| state.unmarked_partitions.remove(&marked))
        else {
            return;
        };
        let transaction = &mut self.ledger.transactions[latest];
        let (outcome, _) = *transaction.ended.get_or_insert((marker.outcome, event));
        if outcome != marker.outcome {
            // A coordinator that has forgotten its decision may rightly make another.
            let has_forgotten =
                self.ledger.lost_tails.iter().any(|LostTail { truncation, .. }| {
                    *truncation.partition.topic == *InternalTopic::Transactions.name()
                        && truncation.is_unclean()
                });
            transaction.contradiction = Some(event).filter(|_| !has_forgotten);
        } else if holds_offsets && outcome == Outcome::Commit {
            for index in transaction.offsets.clone() {
                self.make_visible(index, event);
            }
        }
    }

    /// Adds partitions to a producer's open transaction, which this may open.
    fn add_to_transaction(
        &mut self,
        producer: Producer,
        partitions: &[TopicPartition],
        event: &'a Event,
    ) -> TxnIndex {
        let transactions = &mut self.ledger.transactions;
        let state = self.producers.entry(producer.id).or_default();
        let open = state.latest.filter(|&index| transactions[index].ended.is_none());
        let index = open.unwrap_or_else(|| {
            state.unmarked_partitions.clear();
            if let Some(previous) = state.latest {
                transactions[previous].next = Some(transactions.len());
            }
            transactions.push(Transaction {
                producer,
                id: state.id,
                opened: event,
                previous: state.latest,
                next: None,
                ended: None,
                confirmed: None,
                batches: Vec::new(),
                offsets: Vec::new(),
                contradiction: None,
            });
            transactions.len() - 1
        });
        state.latest = Some(index);
        state.unmarked_partitions.extend(partitions.iter().cloned());
        index
    }

    /// A zombie's request is about its own transaction, not its successor's.
    fn latest_of(&self, producer: Producer) -> Option<TxnIndex> {
        let transactions = &self.ledger.transactions;
        let latest = self.producers.get(&producer.id)?.latest;
        std::iter::successors(latest, |&index| transactions[index].previous)
            .find(|&index| transactions[index].producer <= producer)
            .filter(|&index| transactions[index].producer == producer)
    }

    fn end(&mut self, producer_id: i64, outcome: Outcome, event: &'a Event) {
        if let Some(latest) = self.producers.get(&producer_id).and_then(|state| state.latest) {
            self.ledger.transactions[latest].ended.get_or_insert((outcome, event));
        }
    }

    fn delete_topic(&mut self, event: &'a Event, name: &str) {
        let Ledger { logs, logs_by_name, batches, .. } = &mut self.ledger;
        let latest = logs_by_name.get(name).into_iter().flat_map(SortedMap::values);
        for &log in latest.filter_map(|logs| logs.last()) {
            logs[log].deleted.get_or_insert(event);
            let unmarked = self.unmarked_batches.iter_from(&(log, i64::MIN));
            for (_, indexes) in unmarked.take_while(|((other, _), _)| *other == log) {
                indexes.iter().for_each(|&index| batches[index].abandoned = true);
            }
        }
    }
}

fn idempotent_producer(batch: &Batch) -> Option<Producer> {
    Producer::of(batch.header()).filter(|_| !batch.header().is_in_transaction())
}

fn forced_markers(history: &History) -> SortedSet<u64> {
    let numbers = history.events.iter().filter_map(|event| match event.exchange()?.request {
        RequestSummary::WriteMarkers { written } => {
            Some(event.number.saturating_sub(written)..event.number)
        }
        _ => None,
    });
    numbers.flatten().collect()
}

struct Sender<'a> {
    event: &'a Event,
    adds_partitions: bool,
}

/// The Produce request behind each stored batch, by the number of the event that stored it.
fn senders(history: &History) -> SortedMap<u64, Sender<'_>> {
    let mut senders = SortedMap::new();
    for event in &history.events {
        let request = event.exchange().map(|exchange| &exchange.request);
        let Some(RequestSummary::Produce { writes, adds_partitions, .. }) = request else {
            continue;
        };
        for write in writes {
            if let WriteOutcome::Stored { event: stored, .. } = write.outcome {
                senders.insert(stored, Sender { event, adds_partitions: *adds_partitions });
            }
        }
    }
    senders
}
