//! Putting events into a topic.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ktrial_client::{Producer, Record, TransactionError, TransactionalProducer};

use super::{Format, KEY_HEADER};
use crate::{Error, Event, Inlet, Result, avro};

const PAUSE_IN_DOUBT: Duration = Duration::from_millis(100);

/// The end of a Kafka channel to put into. An event's `key` header becomes its record's key.
#[derive(Debug)]
pub struct KafkaInlet {
    writer: Writer,
    topic: Arc<str>,
    format: Format,
    partition_header: Option<String>,
    default_partition: Option<i32>,
}

#[derive(Debug)]
enum Writer {
    Plain(Producer),
    Transactional(Box<TransactionalProducer>),
}

impl KafkaInlet {
    /// A commit that fails may have stored some of its events, which a retry then repeats.
    pub fn new(producer: Producer, topic: impl Into<Arc<str>>) -> Self {
        Self::with(Writer::Plain(producer), topic.into())
    }

    /// Each commit is a Kafka transaction, so it stores all of its events or none.
    pub fn transactional(producer: TransactionalProducer, topic: impl Into<Arc<str>>) -> Self {
        Self::with(Writer::Transactional(Box::new(producer)), topic.into())
    }

    /// How events are stored. The default is [`Format::FlumeEvent`].
    #[must_use]
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// The header that holds an event's partition. An event is refused if that is not a number.
    #[must_use]
    pub fn partition_header(self, name: impl Into<String>) -> Self {
        Self { partition_header: Some(name.into()), ..self }
    }

    /// The partition of events that name none. Otherwise the producer chooses, by key.
    #[must_use]
    pub fn default_partition(self, partition: i32) -> Self {
        Self { default_partition: Some(partition), ..self }
    }

    fn with(writer: Writer, topic: Arc<str>) -> Self {
        let format = Format::default();
        Self { writer, topic, format, partition_header: None, default_partition: None }
    }

    fn partition(&self, event: &Event) -> Result<Option<i32>> {
        let named = self.partition_header.as_ref().and_then(|name| event.headers.get(name));
        let Some(text) = named else { return Ok(self.default_partition) };
        match text.parse() {
            Ok(partition @ 0..) => Ok(Some(partition)),
            _ => Err(Error::BadEvent(format!("its partition is {text:?}; give a number from 0"))),
        }
    }

    fn record(&self, event: &Event) -> Result<Record> {
        let mut record = Record::to(self.topic.clone()).value(match self.format {
            Format::FlumeEvent => avro::encode(event),
            Format::Body => event.body.clone(),
        });
        if let Some(key) = event.headers.get(KEY_HEADER) {
            record = record.key(key.clone());
        }
        if let Some(partition) = self.partition(event)? {
            record = record.partition(partition);
        }
        Ok(record)
    }
}

#[async_trait]
impl Inlet for KafkaInlet {
    fn admit(&self, event: &Event, _: usize) -> Result<()> {
        self.partition(event).map(drop)
    }

    async fn store(&mut self, events: Vec<Event>) -> Result<()> {
        let records = events.iter().map(|event| self.record(event)).collect::<Result<_>>()?;
        match &mut self.writer {
            Writer::Plain(producer) => send(producer, records).await,
            Writer::Transactional(producer) => Ok(send_atomically(producer, records).await?),
        }
    }
}

async fn send(producer: &Producer, records: Vec<Record>) -> Result<()> {
    let mut deliveries = Vec::new();
    for record in records {
        deliveries.push(producer.send(record).await?);
    }
    let mut outcome = Ok(());
    for delivery in deliveries {
        outcome = outcome.and(delivery.await.map(drop));
    }
    Ok(outcome?)
}

async fn send_atomically(
    producer: &mut TransactionalProducer,
    records: Vec<Record>,
) -> Result<(), TransactionError> {
    // The last put may have been cancelled halfway through its commit. How that ended is no news.
    _ = settle(producer).await;
    let mut transaction = producer.begin().await?;
    for record in records {
        transaction.send(record).await?;
    }
    match transaction.commit().await {
        Err(TransactionError::OutcomeUnknown(_)) => settle(producer).await,
        known => known,
    }
}

/// Reporting an unknown outcome as a failure would have the caller put the events again.
async fn settle(producer: &mut TransactionalProducer) -> Result<(), TransactionError> {
    loop {
        match producer.complete_commit().await {
            Err(TransactionError::OutcomeUnknown(_)) => tokio::time::sleep(PAUSE_IN_DOUBT).await,
            known => return known,
        }
    }
}
