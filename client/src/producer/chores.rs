//! The other requests that batches wait for: leaders, a producer id, a place in the transaction.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use ktrial_wire::messages::AddPartitionsToTxnRequest;
use ktrial_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use tokio::time::Instant;

use super::buffer::Buffer;
use super::window::Window;
use super::{Identity, Shared};
use crate::net::{Backoff, Channel, Coordinator, text};
use crate::partition::numbers_by_topic;
use crate::{DeliveryError, Error, lock};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    Refresh,
    Identify,
    Register,
}

/// Runs at most one chore of each kind. One that fails is started again while it is still needed.
pub(super) struct Chores {
    shared: Arc<Shared>,
    running: BTreeSet<Chore>,
    futures: FuturesUnordered<BoxFuture<'static, Chore>>,
    pub(super) refresh_at: Instant,
}

impl Chores {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let refresh_at = Instant::now() + shared.cluster.client().metadata_max_age;
        Self { shared, running: BTreeSet::new(), futures: FuturesUnordered::new(), refresh_at }
    }

    /// Resolves when a chore ends.
    pub(super) async fn progress(&mut self) {
        match self.futures.next().await {
            Some(chore) => _ = self.running.remove(&chore),
            None => std::future::pending().await,
        }
    }

    pub(super) fn start(&mut self, buffer: &Buffer, windows: &[Window], now: Instant) {
        let shared = self.shared.clone();
        let queues = buffer.queues.iter().zip(windows);
        let mut busy =
            queues.filter(|(queue, window)| !queue.batches.is_empty() || !window.is_empty());

        if shared.settings.idempotent && buffer.identity.is_none() && busy.clone().next().is_some()
        {
            self.begin(Chore::Identify, identify(shared.clone()));
        }
        if self.refresh_at <= now
            || busy.any(|(it, _)| shared.cluster.leader(&it.partition).is_err())
        {
            self.refresh_at = now + shared.cluster.client().metadata_max_age;
            self.begin(Chore::Refresh, refresh(shared.clone()));
        }
        if unregistered(&shared, buffer).next().is_some() {
            self.begin(Chore::Register, register(shared));
        }
    }

    fn begin(&mut self, chore: Chore, work: impl Future<Output = ()> + Send + 'static) {
        if self.running.insert(chore) {
            self.futures.push(work.map(move |()| chore).boxed());
        }
    }
}

async fn refresh(shared: Arc<Shared>) {
    let topics = lock(&shared.buffer).topics();
    if let Err(error) = shared.cluster.refresh_paced(&topics, true).await {
        tracing::debug!(%error, "cannot refresh the metadata");
    }
    let mut buffer = lock(&shared.buffer);
    for topic in &topics {
        if let Ok(count) = shared.cluster.partition_count(topic) {
            buffer.set_partition_count(topic, count);
        }
    }
}

/// Replaces a producer id whose epochs have run out.
async fn identify(shared: Arc<Shared>) {
    let mut backoff = Backoff::default();
    loop {
        match Identity::request(&shared.cluster).await {
            Ok(identity) => return lock(&shared.buffer).identity = Some(identity),
            Err(error) => tracing::warn!(%error, "cannot get a new producer id"),
        }
        backoff.pause(shared.cluster.client()).await;
    }
}

fn unregistered<'a>(shared: &'a Shared, buffer: &'a Buffer) -> impl Iterator<Item = usize> + 'a {
    let is_doomed = shared.doom(buffer).is_some();
    (0..buffer.queues.len()).filter(move |&index| {
        let queue = &buffer.queues[index];
        !is_doomed && !queue.batches.is_empty() && shared.must_register(queue)
    })
}

/// Adds to a version 1 transaction every partition that has a batch waiting.
async fn register(shared: Arc<Shared>) {
    let mut backoff = Backoff::default();
    while let Err(error) = try_register(&shared).await {
        tracing::debug!(%error, "retrying");
        backoff.pause(shared.cluster.client()).await;
    }
}

/// Fails only if it is worth another attempt.
async fn try_register(shared: &Shared) -> Result<(), Error> {
    let Some(transactions) = &shared.transactions else { return Ok(()) };
    let _registering = transactions.registering.lock().await;
    let (queues, request) = {
        let mut buffer = lock(&shared.buffer);
        let mut queues: Vec<usize> = unregistered(shared, &buffer).collect();
        let Some(identity) = buffer.identity.filter(|_| !queues.is_empty()) else { return Ok(()) };
        buffer.transaction_started = true;
        queues.sort_by_key(|&index| &buffer.queues[index].partition);
        let partitions = queues.iter().map(|&index| &buffer.queues[index].partition);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&transactions.id))
            .with_v3_and_below_producer_id(identity.id.into())
            .with_v3_and_below_producer_epoch(identity.epoch)
            .with_v3_and_below_topics(numbers_by_topic(partitions, |name, numbers| {
                AddPartitionsToTxnTopic::default().with_name(name).with_partitions(numbers)
            }));
        (queues, request)
    };
    let coordinator = Coordinator::Transaction(transactions.id.clone());
    let answer = shared.cluster.ask_coordinator(&coordinator, Channel::Control, request).await;
    let mut buffer = lock(&shared.buffer);
    match answer {
        Ok(_) => queues.iter().for_each(|&index| buffer.queues[index].registered = true),
        Err(error) if error.is_retriable() => return Err(error),
        Err(error) => _ = buffer.failure.get_or_insert(DeliveryError::NotWritten(error)),
    }
    Ok(())
}
