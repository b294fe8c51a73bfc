//! The taking side of Flume's Kafka channel, with all of its habits.

use std::collections::VecDeque;
use std::time::Duration;

use ktrial_client::{Consumer, Message, Offsets};
use ktrial_pipeline::{Error, Event, Outlet, Result, async_trait};

const POLL_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Release {
    V1_7,
    V1_11,
}

pub(crate) struct FlumeOutlet {
    release: Release,
    consumer: Consumer,
    polled: VecDeque<Message>,
    lent: Vec<Event>,
    rolled_back: VecDeque<Event>,
    offsets: Offsets,
}

impl FlumeOutlet {
    pub(crate) fn new(release: Release, consumer: Consumer) -> Self {
        let (polled, lent, rolled_back, offsets) = Default::default();
        Self { release, consumer, polled, lent, rolled_back, offsets }
    }

    async fn read(&mut self) -> Result<Option<Event>> {
        if self.polled.is_empty()
            && let Ok(messages) = tokio::time::timeout(POLL_TIMEOUT, self.consumer.poll()).await
        {
            self.polled = messages?.into();
        }
        let Some(message) = self.polled.pop_front() else { return Ok(None) };
        let event = decode(&message).ok_or(Error::BadEvent("it is not Avro".to_owned()))?;
        self.offsets.insert(message.partition().clone(), message.offset() + 1);
        Ok(Some(event))
    }
}

#[async_trait]
impl Outlet for FlumeOutlet {
    async fn lend(&mut self) -> Result<Option<Event>> {
        let event = match self.rolled_back.pop_front() {
            None => self.read().await?,
            again => again,
        };
        self.lent.extend(event.clone());
        Ok(event)
    }

    async fn release(&mut self) -> Result<()> {
        if !self.lent.is_empty() && self.rolled_back.is_empty() {
            let committed = self.consumer.commit_offsets(&self.offsets).await;
            match self.release {
                Release::V1_7 => committed?,
                Release::V1_11 => self.offsets.clear(),
            }
        }
        self.lent.clear();
        Ok(())
    }

    fn restore(&mut self) {
        self.rolled_back.extend(self.lent.drain(..));
    }
}

/// Enough of Avro for these tests, whose events have no headers and short bodies.
fn decode(message: &Message) -> Option<Event> {
    match &message.value()?[..] {
        [0, length, body @ ..] if usize::from(*length) == 2 * body.len() => {
            Some(Event::new(body.to_vec()))
        }
        _ => None,
    }
}
