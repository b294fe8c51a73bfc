//! The task that moves batches from the buffer to their leaders.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ktrial_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ktrial_wire::messages::{ProduceRequest, ProduceResponse};
use ktrial_wire::{Attributes, ErrorCode as Code};
use tokio::time::{Instant, sleep_until};

use super::buffer::{Buffer, OpenBatch, Queue};
use super::prerequisites::Prerequisites;
use super::window::{Finished, MAX_IN_FLIGHT, Sendable, Window};
use super::{Identity, Receipt, Shared};
use crate::net::{Address, Api, Channel, millis, text};
use crate::partition::by_topic;
use crate::{DeliveryError, Error, TopicPartition, lock};

const TOO_LARGE: &[Code] = &[Code::MessageTooLarge, Code::RecordListTooLarge];

pub(super) struct Sender {
    shared: Arc<Shared>,
    /// One for each of the buffer's queues, in the same order.
    windows: Vec<Window>,
    in_flight: BTreeMap<Address, VecDeque<InFlightRequest>>,
    prerequisites: Prerequisites,
    /// Where the search for batches starts, so that full requests leave no partition out for long.
    first_queue: usize,
}

/// A Produce request that awaits its answer.
struct InFlightRequest {
    batches: Vec<SentBatch>,
    answer: BoxFuture<'static, Result<ProduceResponse, Error>>,
}

/// Says where the answer about one batch of a request belongs.
struct SentBatch {
    queue: usize,
    partition: TopicPartition,
    number: u64,
}

/// What one request will carry.
#[derive(Default)]
struct RequestPlan {
    /// By queue: a new batch, or `None` to send the window's first batch again.
    batches: Vec<(usize, TopicPartition, Option<OpenBatch>)>,
    size: usize,
}

impl Sender {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let prerequisites = Prerequisites::new(shared.clone());
        Self {
            shared,
            windows: Vec::new(),
            in_flight: BTreeMap::new(),
            prerequisites,
            first_queue: 0,
        }
    }

    pub(super) async fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            let now = Instant::now();
            while self.dispatch(now) {}
            let deadline = self.next_deadline(now);
            tokio::select! {
                biased;
                (batches, answer) = std::future::poll_fn(|cx| poll_answers(&mut self.in_flight, cx)) => {
                    self.handle_answer(batches, &answer);
                }
                () = self.prerequisites.one_finished() => {}
                () = shared.wake.notified() => {}
                () = sleep_until(deadline) => {}
            }
        }
    }

    /// Sends each broker at most one request, and says whether there was any.
    fn dispatch(&mut self, now: Instant) -> bool {
        let shared = self.shared.clone();
        let mut buffer = lock(&shared.buffer);
        self.windows.resize_with(buffer.queues.len(), Window::default);
        self.fail_undeliverable(&mut buffer, now);
        self.bump_epoch_if_needed(&mut buffer);
        self.prerequisites.start(&buffer, &self.windows, now);
        let plans = self.plan_requests(&mut buffer, now);
        let identity = buffer.identity;
        // Compression is slow, and the application should be filling the next batches meanwhile.
        drop(buffer);

        let any = !plans.is_empty();
        for (leader, plan) in plans {
            self.send(leader, plan, identity);
        }
        any
    }

    /// Fails the batches that are out of time, or whose transaction can no longer commit.
    fn fail_undeliverable(&mut self, buffer: &mut Buffer, now: Instant) {
        let after = self.shared.settings.delivery_timeout;
        for (index, window) in self.windows.iter_mut().enumerate() {
            let reason = |buffer: &Buffer, window: &Window, created: Instant| {
                let partition = &buffer.queues[index].partition;
                self.shared.transaction_failure(buffer).or_else(|| {
                    (created + after <= now).then(|| {
                        let last = window.last_error.clone();
                        let last = last.or_else(|| self.shared.cluster.leader(partition).err());
                        Error::TimedOut { after, last: last.map(Box::new) }
                    })
                })
            };
            while let Some(error) = window.oldest().and_then(|at| reason(buffer, window, at))
                && let Some(finished) = window.give_up(error)
            {
                finish(buffer, index, finished);
            }
            while let Some(first) = buffer.queues[index].batches.front()
                && let Some(error) = reason(buffer, window, first.completion.created)
                && let Some(batch) = buffer.queues[index].batches.pop_front()
            {
                buffer.finish(batch.completion, Err(DeliveryError::NotWritten(error)));
            }
        }
    }

    /// Sequences start afresh with a new epoch. Only a transactional producer must ask for one.
    fn bump_epoch_if_needed(&self, buffer: &mut Buffer) {
        if self.shared.transactions.is_none()
            && let Some(current) = buffer.identity
            && self.windows.iter().any(|window| window.identity_to_replace() == Some(current))
        {
            buffer.identity = current.bumped();
        }
    }

    fn plan_requests(
        &mut self,
        buffer: &mut Buffer,
        now: Instant,
    ) -> BTreeMap<Address, RequestPlan> {
        let mut plans = BTreeMap::<Address, RequestPlan>::new();
        let settings = &self.shared.settings;
        if settings.idempotent && buffer.identity.is_none()
            || self.shared.transaction_failure(buffer).is_some()
        {
            return plans;
        }
        let (start, count) = (self.first_queue, self.windows.len());
        for index in (start..count).chain(0..start) {
            let queue = &mut buffer.queues[index];
            let is_due = self.is_due(queue, buffer.flush_below, now);
            let Some((leader, sendable)) = self.sendable(index, queue, is_due, now) else {
                continue;
            };
            let size = match sendable {
                Sendable::Retry => self.windows[index].first_size(),
                Sendable::NewBatch => queue.batches.front().map_or(0, |batch| batch.records.size()),
            };
            let plan = plans.entry(leader).or_default();
            if plan.size > 0 && plan.size + size > settings.max_request_size {
                continue;
            }
            let batch =
                (sendable == Sendable::NewBatch).then(|| queue.batches.pop_front()).flatten();
            plan.batches.push((index, queue.partition.clone(), batch));
            plan.size += size;
            buffer.transaction_started = true;
            self.first_queue = index + 1;
        }
        plans
    }

    /// Whether the queue's first batch has waited enough for more records.
    fn is_due(&self, queue: &Queue, flush_below: u64, now: Instant) -> bool {
        let settings = &self.shared.settings;
        queue.batches.front().is_some_and(|first| {
            queue.batches.len() > 1
                || first.records.size() >= settings.batch_size
                || first.completion.number < flush_below
                || first.completion.created + settings.linger <= now
        })
    }

    fn sendable(
        &self,
        index: usize,
        queue: &Queue,
        is_due: bool,
        now: Instant,
    ) -> Option<(Address, Sendable)> {
        let window = &self.windows[index];
        if !is_due && window.is_empty() || self.shared.must_register(queue) {
            return None;
        }
        let leader = self.shared.cluster.leader(&queue.partition).ok()?;
        let has_room = self.in_flight.get(&leader).is_none_or(|sent| sent.len() < MAX_IN_FLIGHT);
        let sendable = window.sendable(&leader, now)?;
        (has_room && (is_due || sendable == Sendable::Retry)).then_some((leader, sendable))
    }

    fn send(&mut self, leader: Address, plan: RequestPlan, identity: Option<Identity>) {
        let mut batches = Vec::new();
        for (queue, partition, batch) in plan.batches {
            let sent = match batch {
                Some(batch) => self.seal(queue, batch, identity, &leader),
                None => self.windows[queue].resend_first(identity),
            };
            batches.extend(
                sent.map(|(number, bytes)| (SentBatch { queue, partition, number }, bytes)),
            );
        }
        batches.sort_by(|(a, _), (b, _)| a.partition.cmp(&b.partition));
        let request = self.request(&batches);
        let answer = self.shared.cluster.ask(&leader, Channel::Records, request).boxed();
        let batches = batches.into_iter().map(|(sent, _)| sent).collect();
        self.in_flight.entry(leader).or_default().push_back(InFlightRequest { batches, answer });
    }

    fn seal(
        &mut self,
        queue: usize,
        OpenBatch { records, completion, .. }: OpenBatch,
        identity: Option<Identity>,
        leader: &Address,
    ) -> Option<(u64, Bytes)> {
        let window = &mut self.windows[queue];
        let sealed = records.compress(self.shared.settings.compression.codec(), |header| {
            header.attributes.set(Attributes::TRANSACTIONAL, self.shared.transactions.is_some());
            window.set_sequence(header, identity);
        });
        match sealed {
            Ok(batch) => Some(window.push_sent(batch, completion, leader)),
            Err(error) => {
                let error = DeliveryError::NotWritten(Error::usage(error.to_string()));
                lock(&self.shared.buffer).finish(completion, Err(error));
                None
            }
        }
    }

    fn request(&self, batches: &[(SentBatch, Bytes)]) -> ProduceRequest {
        let Shared { settings, transactions, .. } = &*self.shared;
        let partitions = batches.iter().map(|(SentBatch { partition, .. }, bytes)| {
            let data = PartitionProduceData::default().with_index(partition.partition);
            (partition, data.with_records(Some(bytes.clone())))
        });
        ProduceRequest::default()
            .with_transactional_id(transactions.as_ref().map(|transactions| text(&transactions.id)))
            .with_acks(settings.acks as i16)
            .with_timeout_ms(millis(settings.client.request_timeout))
            .with_topic_data(by_topic(partitions, |name, partitions| {
                TopicProduceData::default().with_name(name).with_partition_data(partitions)
            }))
    }

    fn handle_answer(&mut self, batches: Vec<SentBatch>, answer: &Result<ProduceResponse, Error>) {
        let Shared { cluster, buffer, transactions, .. } = &*self.shared;
        let mut buffer = lock(buffer);
        for SentBatch { queue, partition, number } in batches {
            let answer = answer
                .as_ref()
                .map_err(Error::clone)
                .and_then(|response| base_offset(response, &partition));
            if let Err(error) = &answer
                && error.is_retriable()
                && !error.is(Code::ConcurrentTransactions)
            {
                cluster.doubt_leader(&partition);
            }
            let window = &mut self.windows[queue];
            if answer.as_ref().is_err_and(|error| error.is_any(TOO_LARGE))
                && window.split(number, &mut buffer).is_some()
            {
                tracing::debug!(%partition, "a batch was too large, and has been split");
            } else if let Some(finished) =
                window.settle(number, answer, transactions.is_none(), cluster.client())
            {
                finish(&mut buffer, queue, finished);
            }
        }
    }

    /// When the passing of time will next give the sender something to do.
    fn next_deadline(&self, now: Instant) -> Instant {
        let settings = &self.shared.settings;
        let buffer = lock(&self.shared.buffer);
        let queued = buffer.queues.iter().filter_map(|queue| queue.batches.front());
        let queued = queued.flat_map(|batch| {
            [settings.linger, settings.delivery_timeout].map(|wait| batch.completion.created + wait)
        });
        let sent = self.windows.iter().flat_map(|window| {
            [window.retry_at, window.oldest().map(|created| created + settings.delivery_timeout)]
        });
        let deadlines = queued.chain(sent.flatten()).filter(|&deadline| deadline > now);
        deadlines.fold(self.prerequisites.refresh_at, Instant::min)
    }
}

/// Takes each broker's answers in the order of their requests.
fn poll_answers(
    in_flight: &mut BTreeMap<Address, VecDeque<InFlightRequest>>,
    context: &mut Context<'_>,
) -> Poll<(Vec<SentBatch>, Result<ProduceResponse, Error>)> {
    for in_flight in in_flight.values_mut() {
        if let Some(oldest) = in_flight.front_mut()
            && let Poll::Ready(answer) = oldest.answer.poll_unpin(context)
            && let Some(request) = in_flight.pop_front()
        {
            return Poll::Ready((request.batches, answer));
        }
    }
    Poll::Pending
}

fn base_offset(response: &ProduceResponse, partition: &TopicPartition) -> Result<i64, Error> {
    let topics = response.responses.iter().filter(|topic| topic.name.as_str() == partition.topic());
    let mut answers = topics.flat_map(|topic| &topic.partition_responses);
    let answer = answers.find(|answer| answer.index == partition.partition);
    let answer = answer.ok_or_else(|| Error::protocol(format!("it leaves out {partition}")))?;
    Error::check(ProduceRequest::NAME, answer.error_code, || {
        Some(
            answer
                .error_message
                .as_ref()
                .map_or_else(|| partition.to_string(), ToString::to_string),
        )
    })?;
    Ok(answer.base_offset)
}

fn finish(buffer: &mut Buffer, queue: usize, finished: Finished) {
    let Finished { completion, base_offset } = finished;
    let partition = buffer.queues[queue].partition.clone();
    buffer.finish(completion, base_offset.map(|offset| Receipt { partition, offset }));
}
