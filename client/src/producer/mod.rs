//! Writing records.
//!
//! `send` appends to a batch in the `buffer`. The `sender` task moves batches that are due into
//! their partition's `window`, which numbers them and decides about retries.

mod buffer;
mod builder;
mod prerequisites;
mod record;
mod sender;
mod window;

use std::sync::{Arc, Mutex};

use ktrial_wire::Batch;
use ktrial_wire::messages::InitProducerIdRequest;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use self::buffer::{Buffer, Queue};
pub use self::builder::{Acks, Compression, ProducerBuilder};
pub use self::record::{Delivery, Receipt, Record};
use self::sender::Sender;
use crate::net::{Cluster, ClusterOwner};
use crate::{DeliveryError, Error, TransactionVersion, lock};

/// Writes records, in order within each partition and by default without duplicates.
///
/// Share it between tasks in an `Arc`. Dropping it abandons what it has not yet sent.
#[derive(Debug)]
pub struct Producer {
    shared: Arc<Shared>,
    _owner: ClusterOwner,
}

#[derive(Debug)]
struct Shared {
    settings: ProducerBuilder,
    cluster: Arc<Cluster>,
    transactions: Option<Transactions>,
    buffer: Mutex<Buffer>,
    /// A permit for each byte that the buffer may hold.
    memory: Arc<Semaphore>,
    wake: Notify,
}

#[derive(Debug)]
struct Transactions {
    id: Arc<str>,
    version: TransactionVersion,
    /// Held while AddPartitionsToTxn is in flight, so that an abort cannot overtake it.
    registering: tokio::sync::Mutex<()>,
}

/// A producer id and epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

impl Identity {
    /// Gets a new id for a producer without transactions.
    async fn request(cluster: &Cluster) -> Result<Self, Error> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_transaction_timeout_ms(i32::MAX);
        let granted = cluster.retry(|| cluster.ask_any(request.clone())).await?;
        Ok(Self { id: granted.producer_id.0, epoch: granted.producer_epoch })
    }

    fn bumped(self) -> Option<Self> {
        Some(Self { epoch: self.epoch.checked_add(1)?, ..self })
    }
}

impl Shared {
    /// Why the current transaction cannot commit, if there is one and it cannot.
    fn transaction_failure(&self, buffer: &Buffer) -> Option<Error> {
        self.transactions
            .as_ref()
            .and(buffer.failure.as_ref())
            .map(|failure| failure.cause().clone())
    }

    fn must_register(&self, queue: &Queue) -> bool {
        let version = self.transactions.as_ref().map(|transactions| transactions.version);
        version == Some(TransactionVersion::V1) && !queue.registered
    }
}

impl Producer {
    async fn connect(settings: ProducerBuilder) -> Result<Self, Error> {
        let cluster = ClusterOwner::new(settings.client.clone());
        cluster.bootstrap().await?;
        let identity = match settings.idempotent {
            true => Some(Identity::request(&cluster).await?),
            false => None,
        };
        Ok(Self::start(settings, cluster, identity, None))
    }

    pub(crate) fn start(
        settings: ProducerBuilder,
        cluster: ClusterOwner,
        identity: Option<Identity>,
        transactions: Option<(Arc<str>, TransactionVersion)>,
    ) -> Self {
        let mut buffer = Buffer::default();
        buffer.identity = identity;
        let shared = Arc::new(Shared {
            cluster: cluster.clone(),
            transactions: transactions.map(|(id, version)| Transactions {
                id,
                version,
                registering: ().into(),
            }),
            buffer: Mutex::new(buffer),
            memory: Arc::new(Semaphore::new(settings.buffer_memory)),
            wake: Notify::new(),
            settings,
        });
        cluster.spawn(Sender::new(shared.clone()).run());
        Self { shared, _owner: cluster }
    }

    /// Queues a record, first waiting for its topic's metadata and for room in the buffer if need be.
    ///
    /// Await the [`Delivery`] to learn what became of it. If this call fails or its future is
    /// dropped, the record was not queued.
    pub async fn send(&self, record: Record) -> Result<Delivery, Error> {
        let Shared { settings, cluster, buffer, wake, .. } = &*self.shared;
        let timestamp = match record.timestamp {
            Some(..0) => return Err(Error::usage("a record's timestamp cannot be negative")),
            Some(chosen) => chosen,
            None => settings.client.timestamp(),
        };
        let memory = self.reserve(record.size()).await?;
        loop {
            {
                let mut buffer = lock(buffer);
                if let Some(error) = self.shared.transaction_failure(&buffer) {
                    return Err(error);
                }
                if let Some(queue) = buffer.route(&record, settings.batch_size, cluster) {
                    let (delivery, is_new_batch) =
                        buffer.append(queue, &record, timestamp, memory, settings);
                    drop(buffer);
                    if is_new_batch {
                        wake.notify_one();
                    }
                    return Ok(delivery);
                }
            }
            // Boxed, to keep this rare path out of the future that every record moves.
            Box::pin(self.learn_topic(&record)).await?;
        }
    }

    /// Sends everything queued so far without lingering, and waits for the outcomes.
    ///
    /// It fails if any of those records failed, or any other since the last flush.
    pub async fn flush(&self) -> Result<(), DeliveryError> {
        let awaited = self.drain().await;
        lock(&self.shared.buffer).failure.take().map_or(awaited, Err)
    }

    /// Flushes, then disconnects.
    pub async fn close(self) -> Result<(), DeliveryError> {
        self.flush().await
    }

    async fn reserve(&self, size: usize) -> Result<OwnedSemaphorePermit, Error> {
        let Shared { settings, memory, .. } = &*self.shared;
        let limit = settings.max_request_size.saturating_sub(Batch::HEADER_LEN);
        let limit = limit.min(settings.buffer_memory);
        let permits = u32::try_from(size).ok().filter(|_| size <= limit);
        let permits = permits.ok_or(Error::RecordTooLarge { size, limit })?;
        if let Ok(reserved) = memory.clone().try_acquire_many_owned(permits) {
            return Ok(reserved);
        }
        self.stop_lingering();
        memory.clone().acquire_many_owned(permits).await.map_err(|_| Error::Closed)
    }

    async fn learn_topic(&self, Record { topic, partition, .. }: &Record) -> Result<(), Error> {
        let cluster = self.cluster();
        let count = cluster.retry(|| async {
            cluster.refresh(std::slice::from_ref(topic), true).await?;
            cluster.partition_count(topic)
        });
        let count = count.await?;
        lock(&self.shared.buffer).set_partition_count(topic, count);
        match partition {
            Some(chosen) if !(0..count).contains(chosen) => Err(Error::usage(format!(
                "{topic} has no partition {chosen}; its last is {}",
                count - 1
            ))),
            _ => Ok(()),
        }
    }

    fn stop_lingering(&self) {
        lock(&self.shared.buffer).stop_lingering();
        self.shared.wake.notify_one();
    }

    /// Waits for the outcome of every batch so far, and gives the first failure among them.
    async fn drain(&self) -> Result<(), DeliveryError> {
        let unfinished = lock(&self.shared.buffer).unfinished();
        self.stop_lingering();
        let mut result = Ok(());
        for delivery in unfinished {
            result = result.and(delivery.whole_batch().await);
        }
        result
    }
}

/// What a transactional producer needs beyond `send`.
impl Producer {
    pub(crate) fn cluster(&self) -> &Cluster {
        &self.shared.cluster
    }

    /// Forgets the last transaction, all of whose batches must have their outcomes.
    pub(crate) fn start_transaction(&self, identity: Identity) {
        let mut buffer = lock(&self.shared.buffer);
        buffer.identity = Some(identity);
        buffer.failure = None;
        buffer.transaction_started = false;
        for queue in &mut buffer.queues {
            queue.registered = false;
        }
    }

    /// Whether anything has been sent that could have opened the transaction on the coordinator.
    pub(crate) fn transaction_started(&self) -> bool {
        lock(&self.shared.buffer).transaction_started
    }

    /// Waits for the transaction's records. Unlike `flush`, it goes on reporting a failure.
    pub(crate) async fn flush_transaction(&self) -> Result<(), Error> {
        _ = self.drain().await;
        self.shared.transaction_failure(&lock(&self.shared.buffer)).map_or(Ok(()), Err)
    }

    /// Fails the transaction's unsent records and waits until none of its requests is in flight.
    /// Says whether every record had been acknowledged.
    pub(crate) async fn halt_transaction(&self) -> bool {
        let was_complete = {
            let mut buffer = lock(&self.shared.buffer);
            let was_complete = buffer.failure.is_none() && buffer.unfinished().is_empty();
            buffer.failure.get_or_insert(DeliveryError::NotWritten(Error::Aborted));
            was_complete
        };
        _ = self.drain().await;
        if let Some(transactions) = &self.shared.transactions {
            drop(transactions.registering.lock().await);
        }
        was_complete
    }
}
