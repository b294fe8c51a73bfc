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
use super::chores::Chores;
use super::window::{Finished, MAX_IN_FLIGHT, Opening, Window};
use super::{Identity, Receipt, Shared};
use crate::net::{Address, Api, Channel, millis, text};
use crate::partition::by_topic;
use crate::{DeliveryError, Error, TopicPartition, lock};

pub(super) struct Sender {
    shared: Arc<Shared>,
    /// One for each of the buffer's queues, in the same order.
    windows: Vec<Window>,
    flights: BTreeMap<Address, VecDeque<Flight>>,
    chores: Chores,
    /// Where the search for batches starts, so that full requests leave no partition out for long.
    first_queue: usize,
}

/// A Produce request that awaits its answer.
struct Flight {
    batches: Vec<Passenger>,
    answer: BoxFuture<'static, Result<ProduceResponse, Error>>,
}

struct Passenger {
    queue: usize,
    partition: TopicPartition,
    number: u64,
}

/// What one request will carry.
#[derive(Default)]
struct Load {
    /// By queue: a new batch, or `None` to send the window's first batch again.
    batches: Vec<(usize, TopicPartition, Option<OpenBatch>)>,
    size: usize,
}

impl Sender {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let chores = Chores::new(shared.clone());
        Self { shared, windows: Vec::new(), flights: BTreeMap::new(), chores, first_queue: 0 }
    }

    pub(super) async fn run(mut self) {
        let shared = self.shared.clone();
        loop {
            let now = Instant::now();
            while self.dispatch(now) {}
            let alarm = self.next_alarm(now);
            tokio::select! {
                biased;
                (batches, answer) = std::future::poll_fn(|cx| poll_flights(&mut self.flights, cx)) => {
                    self.land(batches, &answer);
                }
                () = self.chores.progress() => {}
                () = shared.wake.notified() => {}
                () = sleep_until(alarm) => {}
            }
        }
    }

    /// Sends each broker at most one request, and says whether there was any.
    fn dispatch(&mut self, now: Instant) -> bool {
        let shared = self.shared.clone();
        let mut buffer = lock(&shared.buffer);
        self.windows.resize_with(buffer.queues.len(), Window::default);
        self.give_up_on_hopeless(&mut buffer, now);
        self.replace_spoiled_identity(&mut buffer);
        self.chores.start(&buffer, &self.windows, now);
        let loads = self.choose_loads(&mut buffer, now);
        let identity = buffer.identity;
        // Compression is slow, and the application should be filling the next batches meanwhile.
        drop(buffer);

        let any = !loads.is_empty();
        for (leader, load) in loads {
            self.send(leader, load, identity);
        }
        any
    }

    /// Fails the batches that are out of time, or whose transaction can no longer commit.
    fn give_up_on_hopeless(&mut self, buffer: &mut Buffer, now: Instant) {
        let after = self.shared.settings.delivery_timeout;
        for (index, window) in self.windows.iter_mut().enumerate() {
            let reason = |buffer: &Buffer, window: &Window, created: Instant| {
                let partition = &buffer.queues[index].partition;
                self.shared.doom(buffer).or_else(|| {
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
                && let Some(error) = reason(buffer, window, first.ticket.created)
                && let Some(batch) = buffer.queues[index].batches.pop_front()
            {
                buffer.finish(batch.ticket, Err(DeliveryError::NotWritten(error)));
            }
        }
    }

    /// Sequences start afresh with a new epoch. Only a transactional producer must ask for one.
    fn replace_spoiled_identity(&self, buffer: &mut Buffer) {
        if self.shared.transactions.is_none()
            && let Some(current) = buffer.identity
            && self.windows.iter().any(|window| window.spoiled_identity() == Some(current))
        {
            buffer.identity = current.bumped();
        }
    }

    fn choose_loads(&mut self, buffer: &mut Buffer, now: Instant) -> BTreeMap<Address, Load> {
        let mut loads = BTreeMap::<Address, Load>::new();
        let settings = &self.shared.settings;
        if settings.idempotent && buffer.identity.is_none() || self.shared.doom(buffer).is_some() {
            return loads;
        }
        let (start, count) = (self.first_queue, self.windows.len());
        for index in (start..count).chain(0..start) {
            let queue = &mut buffer.queues[index];
            let is_due = self.is_due(queue, buffer.hurry_below, now);
            let Some((leader, opening)) = self.opening(index, queue, is_due, now) else { continue };
            let size = match opening {
                Opening::Retry => self.windows[index].first_size(),
                Opening::NewBatch => queue.batches.front().map_or(0, |it| it.records.size()),
            };
            let load = loads.entry(leader).or_default();
            if load.size > 0 && load.size + size > settings.max_request_size {
                continue;
            }
            let batch = (opening == Opening::NewBatch).then(|| queue.batches.pop_front()).flatten();
            load.batches.push((index, queue.partition.clone(), batch));
            load.size += size;
            buffer.transaction_started = true;
            self.first_queue = index + 1;
        }
        loads
    }

    /// Whether the queue's first batch has waited enough for more records.
    fn is_due(&self, queue: &Queue, hurry_below: u64, now: Instant) -> bool {
        let settings = &self.shared.settings;
        queue.batches.front().is_some_and(|first| {
            queue.batches.len() > 1
                || first.records.size() >= settings.batch_size
                || first.ticket.number < hurry_below
                || first.ticket.created + settings.linger <= now
        })
    }

    fn opening(
        &self,
        index: usize,
        queue: &Queue,
        is_due: bool,
        now: Instant,
    ) -> Option<(Address, Opening)> {
        let window = &self.windows[index];
        if !is_due && window.is_empty() || self.shared.must_register(queue) {
            return None;
        }
        let leader = self.shared.cluster.leader(&queue.partition).ok()?;
        let has_room = self.flights.get(&leader).is_none_or(|sent| sent.len() < MAX_IN_FLIGHT);
        let opening = window.opening(&leader, now)?;
        (has_room && (is_due || opening == Opening::Retry)).then_some((leader, opening))
    }

    fn send(&mut self, leader: Address, load: Load, identity: Option<Identity>) {
        let mut batches = Vec::new();
        for (queue, partition, batch) in load.batches {
            let launched = match batch {
                Some(batch) => self.seal(queue, batch, identity, &leader),
                None => self.windows[queue].relaunch(identity),
            };
            batches.extend(
                launched.map(|(number, bytes)| (Passenger { queue, partition, number }, bytes)),
            );
        }
        batches.sort_by(|(a, _), (b, _)| a.partition.cmp(&b.partition));
        let request = self.request(&batches);
        let answer = self.shared.cluster.ask(&leader, Channel::Records, request).boxed();
        let batches = batches.into_iter().map(|(passenger, _)| passenger).collect();
        self.flights.entry(leader).or_default().push_back(Flight { batches, answer });
    }

    fn seal(
        &mut self,
        queue: usize,
        OpenBatch { records, ticket, .. }: OpenBatch,
        identity: Option<Identity>,
        leader: &Address,
    ) -> Option<(u64, Bytes)> {
        let window = &mut self.windows[queue];
        let sealed = records.compress(self.shared.settings.compression.codec(), |header| {
            header.attributes.set(Attributes::TRANSACTIONAL, self.shared.transactions.is_some());
            window.stamp(header, identity);
        });
        match sealed {
            Ok(batch) => Some(window.launch(batch, ticket, leader)),
            Err(error) => {
                let error = DeliveryError::NotWritten(Error::usage(error.to_string()));
                lock(&self.shared.buffer).finish(ticket, Err(error));
                None
            }
        }
    }

    fn request(&self, batches: &[(Passenger, Bytes)]) -> ProduceRequest {
        let Shared { settings, transactions, .. } = &*self.shared;
        let partitions = batches.iter().map(|(Passenger { partition, .. }, bytes)| {
            let data = PartitionProduceData::default().with_index(partition.partition);
            (partition, data.with_records(Some(bytes.clone())))
        });
        ProduceRequest::default()
            .with_transactional_id(transactions.as_ref().map(|it| text(&it.id)))
            .with_acks(settings.acks as i16)
            .with_timeout_ms(millis(settings.client.request_timeout))
            .with_topic_data(by_topic(partitions, |name, partitions| {
                TopicProduceData::default().with_name(name).with_partition_data(partitions)
            }))
    }

    fn land(&mut self, batches: Vec<Passenger>, answer: &Result<ProduceResponse, Error>) {
        let Shared { cluster, buffer, transactions, .. } = &*self.shared;
        let mut buffer = lock(buffer);
        for Passenger { queue, partition, number } in batches {
            let answer =
                answer.as_ref().map_err(Error::clone).and_then(|it| base_offset(it, &partition));
            if let Err(error) = &answer
                && error.is_retriable()
                && !error.is(Code::ConcurrentTransactions)
            {
                cluster.doubt_leader(&partition);
            }
            let window = &mut self.windows[queue];
            if let Some(finished) =
                window.settle(number, answer, transactions.is_none(), cluster.client())
            {
                finish(&mut buffer, queue, finished);
            }
        }
    }

    /// When the passing of time will next give the sender something to do.
    fn next_alarm(&self, now: Instant) -> Instant {
        let settings = &self.shared.settings;
        let buffer = lock(&self.shared.buffer);
        let queued = buffer.queues.iter().filter_map(|queue| queue.batches.front());
        let queued = queued.flat_map(|batch| {
            [settings.linger, settings.delivery_timeout].map(|wait| batch.ticket.created + wait)
        });
        let sent = self.windows.iter().flat_map(|window| {
            [window.retry_at, window.oldest().map(|created| created + settings.delivery_timeout)]
        });
        let alarms = queued.chain(sent.flatten()).filter(|&alarm| alarm > now);
        alarms.fold(self.chores.refresh_at, Instant::min)
    }
}

/// Takes each broker's answers in the order of their requests.
fn poll_flights(
    flights: &mut BTreeMap<Address, VecDeque<Flight>>,
    context: &mut Context<'_>,
) -> Poll<(Vec<Passenger>, Result<ProduceResponse, Error>)> {
    for flights in flights.values_mut() {
        if let Some(oldest) = flights.front_mut()
            && let Poll::Ready(answer) = oldest.answer.poll_unpin(context)
            && let Some(flight) = flights.pop_front()
        {
            return Poll::Ready((flight.batches, answer));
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

fn finish(buffer: &mut Buffer, queue: usize, (ticket, offset): Finished) {
    let partition = buffer.queues[queue].partition.clone();
    buffer.finish(ticket, offset.map(|offset| Receipt { partition, offset }));
}
