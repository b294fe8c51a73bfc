//! A source that reads Kafka topics.

use std::time::Duration;

use async_trait::async_trait;
use ktrial_client::{Consumer, Message};
use tokio::time::Instant;

use crate::channel::kafka::KEY_HEADER;
use crate::intake::Intake;
use crate::{ChannelProcessor, Event, Result, Routed, Stage};

const BATCH_WINDOW: Duration = Duration::from_secs(1);

/// Turns records into events with the headers `topic`, `partition`, `offset`, `timestamp` and `key`.
///
/// A batch is intercepted once, kept until every required channel has it, and then committed.
pub struct KafkaSource {
    intake: Intake,
    processor: ChannelProcessor,
    batch_size: usize,
    /// The batch that is not yet delivered, and how many records it came from.
    pending: Option<(Routed, usize)>,
}

impl KafkaSource {
    /// The consumer needs a group, and no `auto_commit`.
    pub fn new(consumer: Consumer, processor: ChannelProcessor) -> Result<Self> {
        Ok(Self { intake: Intake::new(consumer)?, processor, batch_size: 1000, pending: None })
    }

    /// The most records in a batch, which waits up to a second to fill. The default is 1,000.
    #[must_use]
    pub fn batch_size(self, records: usize) -> Self {
        Self { batch_size: records.max(1), ..self }
    }

    async fn gather(&mut self) -> Result<(Routed, usize)> {
        // The last step may have failed or been cancelled, with records taken and not delivered.
        self.intake.rewind();
        let (mut events, deadline) = (Vec::new(), Instant::now() + BATCH_WINDOW);
        while events.len() < self.batch_size
            && let Some(message) = self.intake.peek(deadline).await?
        {
            events.push(Event::from(&message));
            self.intake.take();
        }
        let count = events.len();
        Ok((self.processor.prepare(events)?, count))
    }
}

#[async_trait]
impl Stage for KafkaSource {
    async fn step(&mut self) -> Result<usize> {
        let (batch, count) = match &mut self.pending {
            Some(pending) => pending,
            None => {
                let gathered = self.gather().await?;
                self.pending.insert(gathered)
            }
        };
        let count = *count;
        self.processor.deliver(batch).await?;
        let committed = self.intake.commit().await;
        // A commit that was refused for good, as after an eviction, leaves the records to be reread.
        if !matches!(&committed, Err(crate::Error::Kafka(cause)) if cause.is_retriable()) {
            self.pending = None;
        }
        committed.map(|()| count)
    }
}

/// The event that a [`KafkaSource`] makes of a record.
impl From<&Message> for Event {
    fn from(message: &Message) -> Self {
        let event = Self::new(message.value().cloned().unwrap_or_default())
            .header("topic", message.partition().topic())
            .header("partition", message.partition().partition())
            .header("offset", message.offset())
            .header("timestamp", message.timestamp());
        match message.key() {
            Some(key) => event.header(KEY_HEADER, String::from_utf8_lossy(key)),
            None => event,
        }
    }
}
