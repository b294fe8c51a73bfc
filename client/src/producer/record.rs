//! A record on its way out, and the news of what became of it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::Shared;
use ktrial_wire::Header;
use tokio::sync::oneshot;

use crate::{DeliveryError, Error, TopicPartition};

/// The most that a record's lengths, timestamp and offset take, and likewise a header's lengths.
const RECORD_OVERHEAD: usize = 36;
const HEADER_OVERHEAD: usize = 10;

/// A record to send.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Record {
    pub(super) topic: Arc<str>,
    pub(super) partition: Option<i32>,
    pub(super) timestamp: Option<i64>,
    pub(super) key: Option<Bytes>,
    pub(super) value: Option<Bytes>,
    pub(super) headers: Vec<Header>,
}

impl Record {
    /// A record for `topic`, so far with a null key and a null value.
    pub fn to(topic: impl Into<Arc<str>>) -> Self {
        let topic = topic.into();
        Self {
            topic,
            partition: None,
            timestamp: None,
            key: None,
            value: None,
            headers: Vec::new(),
        }
    }

    /// Sets the key, which chooses the partition just as it does in the Java client.
    pub fn key(mut self, key: impl Into<Bytes>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Sets the value. A record without one is a tombstone.
    pub fn value(mut self, value: impl Into<Bytes>) -> Self {
        self.value = Some(value.into());
        self
    }

    /// Adds a header. Names may repeat, and their order is kept.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Bytes>) -> Self {
        self.headers.push(Header { key: name.into().into(), value: Some(value.into()) });
        self
    }

    /// Adds a header whose value is null.
    pub fn null_header(mut self, name: impl Into<String>) -> Self {
        self.headers.push(Header { key: name.into().into(), value: None });
        self
    }

    /// Chooses the partition, whatever the key.
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch. The default is the time of sending.
    pub fn timestamp(mut self, millis: i64) -> Self {
        self.timestamp = Some(millis);
        self
    }

    /// No less than the record takes in a batch.
    pub(super) fn size(&self) -> usize {
        let len = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let headers = self
            .headers
            .iter()
            .map(|header| HEADER_OVERHEAD + header.key.len() + len(&header.value));
        RECORD_OVERHEAD + len(&self.key) + len(&self.value) + headers.sum::<usize>()
    }
}

/// Where a record was written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The record's partition.
    pub partition: TopicPartition,
    /// The record's offset.
    pub offset: i64,
}

/// What became of a batch, told by the receipt of its first record.
pub(super) type Outcome = Result<Receipt, DeliveryError>;

/// What the records of a batch are told.
#[derive(Clone, Debug)]
pub(super) enum News {
    Finished(Outcome),
    /// The batch was too large. `second` has its records from `at` on, and `first` the others.
    Split {
        at: i32,
        first: Delivery,
        second: Delivery,
    },
}

const ABANDONED: News = News::Finished(Err(DeliveryError::OutcomeUnknown(Error::Closed)));

/// Resolves when a record has been acknowledged or has failed. Dropping it does not stop the record.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// One channel serves a whole batch, so that a record costs no allocation.
    batch: Shared<oneshot::Receiver<News>>,
    index: i32,
}

impl Delivery {
    /// The delivery of a new batch's first record.
    pub(super) fn channel() -> (oneshot::Sender<News>, Self) {
        let (sender, receiver) = oneshot::channel();
        (sender, Self { batch: receiver.shared(), index: 0 })
    }

    /// The delivery of another record of the same batch.
    pub(super) fn at(&self, index: i32) -> Self {
        Self { batch: self.batch.clone(), index }
    }

    /// Waits for every record of the batch, and gives the first failure among them.
    pub(super) async fn whole_batch(self) -> Result<(), DeliveryError> {
        let mut awaited = vec![self];
        let mut result = Ok(());
        while let Some(part) = awaited.pop() {
            match part.batch.await.unwrap_or(ABANDONED) {
                News::Finished(outcome) => result = result.and(outcome.map(drop)),
                News::Split { first, second, .. } => awaited.extend([second, first]),
            }
        }
        result
    }
}

impl Future for Delivery {
    type Output = Result<Receipt, DeliveryError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            let index = self.index;
            *self = match ready!(self.batch.poll_unpin(context)).unwrap_or(ABANDONED) {
                News::Finished(outcome) => {
                    let first = outcome?;
                    let offset = first.offset.saturating_add(index.into());
                    return Poll::Ready(Ok(Receipt { offset, ..first }));
                }
                News::Split { at, first, .. } if index < at => first.at(index),
                News::Split { at, second, .. } => second.at(index - at),
            };
        }
    }
}
