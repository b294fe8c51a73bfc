//! The batches that are still filling or waiting for their turn.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ktrial_wire::{BatchBuilder, partition_for_key};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use super::record::{News, Outcome};
use super::{Delivery, Identity, ProducerBuilder, Record};
use crate::net::Cluster;
use crate::{DeliveryError, TopicPartition};

/// What the application's calls and the sender task share.
#[derive(Debug, Default)]
pub(super) struct Buffer {
    topics: BTreeMap<Arc<str>, Topic>,
    /// A queue for each partition of each topic used. They are never removed or reordered.
    pub(super) queues: Vec<Queue>,
    /// Every batch without an outcome yet, by number.
    unfinished: BTreeMap<u64, Delivery>,
    batches_made: u64,
    /// Batches with lower numbers do not linger.
    pub(super) flush_below: u64,
    /// The first failure since the last flush, or of this transaction.
    pub(super) failure: Option<DeliveryError>,
    /// `None` without idempotence, or while a new producer id is needed.
    pub(super) identity: Option<Identity>,
    /// Whether the coordinator may have heard of the current transaction.
    pub(super) transaction_started: bool,
}

#[derive(Debug, Default)]
struct Topic {
    /// Each partition's place in `Buffer::queues`.
    queues: Vec<usize>,
    /// Fewer than `queues` if the topic was replaced by a smaller one.
    partition_count: usize,
    /// Records without keys stay with one partition for a batch's worth of bytes.
    sticky_partition: usize,
    sticky_bytes_left: usize,
}

#[derive(Debug)]
pub(super) struct Queue {
    pub(super) partition: TopicPartition,
    pub(super) batches: VecDeque<OpenBatch>,
    /// Whether the partition has been added to the current version 1 transaction.
    pub(super) registered: bool,
}

#[derive(Debug)]
pub(super) struct OpenBatch {
    pub(super) records: BatchBuilder,
    pub(super) completion: Completion,
    delivery: Delivery,
}

/// What is needed to complete a batch: to report its outcome and release its memory.
#[derive(Debug)]
pub(super) struct Completion {
    pub(super) number: u64,
    pub(super) created: Instant,
    memory: OwnedSemaphorePermit,
    news: oneshot::Sender<News>,
}

impl Buffer {
    pub(super) fn topics(&self) -> Vec<Arc<str>> {
        self.topics.keys().cloned().collect()
    }

    pub(super) fn set_partition_count(&mut self, name: &Arc<str>, count: i32) {
        let topic = self.topics.entry(name.clone()).or_default();
        for number in (0..count).skip(topic.queues.len()) {
            topic.queues.push(self.queues.len());
            let partition = TopicPartition::new(name.clone(), number);
            self.queues.push(Queue { partition, batches: VecDeque::new(), registered: false });
        }
        topic.partition_count = count.try_into().unwrap_or(0);
    }

    /// The queue for a record, unless its topic or partition is unknown.
    pub(super) fn route(
        &mut self,
        record: &Record,
        batch_size: usize,
        cluster: &Cluster,
    ) -> Option<usize> {
        let topic = self.topics.get_mut(&record.topic).filter(|topic| topic.partition_count > 0)?;
        let queues = topic.queues.get(..topic.partition_count)?;
        let partition = match (record.partition, &record.key) {
            (Some(chosen), _) => usize::try_from(chosen).ok()?,
            (None, Some(key)) => partition_for_key(key, queues.len() as i32) as usize,
            (None, None) => {
                if topic.sticky_bytes_left == 0 || topic.sticky_partition >= queues.len() {
                    let start = cluster.client().random().usize(..queues.len());
                    let has_leader =
                        |&at: &usize| cluster.leader(&self.queues[queues[at]].partition).is_ok();
                    let mut round = (start..queues.len()).chain(0..start);
                    topic.sticky_partition = round.find(has_leader).unwrap_or(start);
                    topic.sticky_bytes_left = batch_size;
                }
                topic.sticky_bytes_left = topic.sticky_bytes_left.saturating_sub(record.size());
                topic.sticky_partition
            }
        };
        queues.get(partition).copied()
    }

    /// Adds a record to a queue, and says whether it began a new batch.
    pub(super) fn append(
        &mut self,
        queue: usize,
        record: &Record,
        timestamp: i64,
        memory: OwnedSemaphorePermit,
        settings: &ProducerBuilder,
    ) -> (Delivery, bool) {
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        let limit = settings.batch_size.min(settings.max_request_size);
        let batches = &mut self.queues[queue].batches;
        if let Some(batch) = batches.back_mut()
            && batch.records.size() + memory.num_permits() <= limit
        {
            let delivery = batch.delivery.at(batch.records.record_count());
            batch.records.push(timestamp, key, value, &record.headers);
            batch.completion.memory.merge(memory);
            return (delivery, false);
        }

        let mut records = BatchBuilder::new();
        records.push(timestamp, key, value, &record.headers);
        let (completion, delivery) = self.register(Instant::now(), memory);
        let batch = OpenBatch { records, completion, delivery: delivery.clone() };
        self.queues[queue].batches.push_back(batch);
        (delivery, true)
    }

    /// Puts two batches in the place of one, whose records from `at` on go to the second.
    pub(super) fn split(&mut self, mut whole: Completion, at: i32) -> Option<[Completion; 2]> {
        let share = whole.memory.split(whole.memory.num_permits() / 2)?;
        self.unfinished.remove(&whole.number);
        let (first_half, first) = self.register(whole.created, share);
        let (second_half, second) = self.register(whole.created, whole.memory);
        _ = whole.news.send(News::Split { at, first, second });
        Some([first_half, second_half])
    }

    fn register(
        &mut self,
        created: Instant,
        memory: OwnedSemaphorePermit,
    ) -> (Completion, Delivery) {
        let (news, delivery) = Delivery::channel();
        let completion = Completion { number: self.batches_made, created, memory, news };
        self.batches_made += 1;
        self.unfinished.insert(completion.number, delivery.clone());
        (completion, delivery)
    }

    /// Stops the present batches from lingering.
    pub(super) fn stop_lingering(&mut self) {
        self.flush_below = self.batches_made;
    }

    pub(super) fn unfinished(&self) -> Vec<Delivery> {
        self.unfinished.values().cloned().collect()
    }

    pub(super) fn finish(&mut self, completion: Completion, outcome: Outcome) {
        self.unfinished.remove(&completion.number);
        if let Err(error) = &outcome {
            tracing::debug!(%error, "a batch failed");
            self.failure.get_or_insert_with(|| error.clone());
        }
        _ = completion.news.send(News::Finished(outcome));
    }
}
