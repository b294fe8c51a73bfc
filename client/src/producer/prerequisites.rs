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
enum Prerequisite {
    Metadata,
    ProducerId,
    AddPartitions,
}

/// Runs at most one request of each kind. One that fails is started again while it is still needed.
pub(super) struct Prerequisites {
    shared: Arc<Shared>,
    running: BTreeSet<Prerequisite>,
    futures: FuturesUnordered<BoxFuture<'static, Prerequisite>>,
    pub(super) refresh_at: Instant,
}

impl Prerequisites {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let refresh_at = Instant::now() + shared.cluster.client().metadata_max_age;
        Self { shared, running: BTreeSet::new(), futures: FuturesUnordered::new(), refresh_at }
    }

    /// Resolves when one of the requests ends.
    pub(super) async fn one_finished(&mut self) {
        match self.futures.next().await {
            Some(prerequisite) => _ = self.running.remove(&prerequisite),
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
            self.begin(Prerequisite::ProducerId, renew_producer_id(shared.clone()));
        }
        if self.refresh_at <= now
            || busy.any(|(queue, _)| shared.cluster.leader(&queue.partition).is_err())
        {
            self.refresh_at = now + shared.cluster.client().metadata_max_age;
            self.begin(Prerequisite::Metadata, refresh(shared.clone()));
        }
        if unregistered(&shared, buffer).next().is_some() {
            self.begin(Prerequisite::AddPartitions, register(shared));
        }
    }

    fn begin(
        &mut self,
        prerequisite: Prerequisite,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        if self.running.insert(prerequisite) {
            self.futures.push(work.map(move |()| prerequisite).boxed());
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
async fn renew_producer_id(shared: Arc<Shared>) {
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
    let has_failed = shared.transaction_failure(buffer).is_some();
    (0..buffer.queues.len()).filter(move |&index| {
        let queue = &buffer.queues[index];
        !has_failed && !queue.batches.is_empty() && shared.must_register(queue)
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
        Ok(_) => {
            for index in queues {
                buffer.queues[index].registered = true;
            }
        }
        Err(error) if error.is_retriable() => return Err(error),
        Err(error) => _ = buffer.failure.get_or_insert(DeliveryError::NotWritten(error)),
    }
    Ok(())
}
