//! Taking events from a topic.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ktrial_client::{Consumer, Message, Producer, Record};
use tokio::time::Instant;

use super::{Format, KEY_HEADER};
use crate::intake::Intake;
use crate::{Error, Event, Outlet, Result, avro};

const POLL_TIMEOUT: Duration = Duration::from_millis(500);

/// The end of a Kafka channel to take from. A record's key becomes its event's `key` header.
///
/// Each outlet is one member of its consumer's group. At a record that is not an event, it fails
/// with [`Error::Undecodable`] and goes no further, unless it has a dead-letter topic.
#[derive(Debug)]
pub struct KafkaOutlet {
    intake: Intake,
    format: Format,
    dead_letters: Option<(Producer, Arc<str>)>,
}

impl KafkaOutlet {
    /// The consumer needs a group, and no `auto_commit`. Give it `OffsetReset::Earliest`, or a new
    /// group skips the events that are in the channel.
    pub fn new(consumer: Consumer) -> Result<Self> {
        Ok(Self { intake: Intake::new(consumer)?, format: Format::default(), dead_letters: None })
    }

    /// How events are stored. The default is [`Format::FlumeEvent`].
    #[must_use]
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Copies each record that is not an event to this topic, with a `source` header, and goes on.
    #[must_use]
    pub fn dead_letters(self, producer: Producer, topic: impl Into<Arc<str>>) -> Self {
        Self { dead_letters: Some((producer, topic.into())), ..self }
    }

    /// Leaves the group, so that the other members take over at once.
    pub async fn close(self) -> Result<()> {
        Ok(self.intake.consumer.close().await?)
    }

    fn decode(&self, message: &Message) -> Option<Event> {
        let value = message.value().cloned().unwrap_or_default();
        let event = match self.format {
            Format::FlumeEvent => avro::decode(value)?,
            Format::Body => Event::new(value),
        };
        Some(match message.key() {
            Some(key) => event.header(KEY_HEADER, String::from_utf8_lossy(key)),
            None => event,
        })
    }

    async fn set_aside(&self, message: &Message) -> Result<()> {
        let (partition, offset) = (message.partition().clone(), message.offset());
        let Some((producer, topic)) = &self.dead_letters else {
            return Err(Error::Undecodable { partition, offset });
        };
        let mut copy = Record::to(topic.clone()).header("source", format!("{partition}@{offset}"));
        if let Some(key) = message.key() {
            copy = copy.key(key.clone());
        }
        if let Some(value) = message.value() {
            copy = copy.value(value.clone());
        }
        Ok(producer.send(copy).await?.await.map(drop)?)
    }
}

#[async_trait]
impl Outlet for KafkaOutlet {
    async fn lend(&mut self) -> Result<Option<Event>> {
        let deadline = Instant::now() + POLL_TIMEOUT;
        while let Some(message) = self.intake.peek(deadline).await? {
            let event = self.decode(&message);
            if event.is_none() {
                self.set_aside(&message).await?;
            }
            self.intake.take();
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    async fn release(&mut self) -> Result<()> {
        self.intake.commit().await
    }

    fn restore(&mut self) {
        self.intake.rewind();
    }
}
