//! A consumer that delivers each record some time after it was written.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use ktrial_client::{Consumer, Event, Message, Offsets, Rebalance, TopicPartition};

use crate::Result;
use crate::intake::require_manual_commits;

/// The clock is read again this often, in case it has been set.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Delivers each record once its timestamp is old enough, in order within each partition.
///
/// While it waits, it pauses the partition and goes on polling, so it stays in its group.
pub struct DelayQueue {
    consumer: Consumer,
    delay: Duration,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
    /// No queue is empty, and each one's partition is paused.
    held: BTreeMap<TopicPartition, VecDeque<Message>>,
    delivered: Offsets,
}

impl DelayQueue {
    /// The consumer needs a group, and no `auto_commit`.
    pub fn new(consumer: Consumer, delay: Duration) -> Result<Self> {
        require_manual_commits(&consumer)?;
        let clock = Box::new(SystemTime::now);
        Ok(Self { consumer, delay, clock, held: BTreeMap::new(), delivered: Offsets::new() })
    }

    /// Replaces the system's clock, as with `ktrial::Network::now` in a simulation.
    #[must_use]
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Box::new(now), ..self }
    }

    /// Waits for the next record that is due. Dropping the future loses nothing.
    pub async fn recv(&mut self) -> Result<Message> {
        loop {
            let (partition, wait) = self.soonest().unzip();
            if let Some(partition) = partition.filter(|_| wait == Some(Duration::ZERO))
                && let Some(message) = self.pop(&partition)?
            {
                return Ok(message);
            }
            let wait = wait.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
            if let Ok(event) = tokio::time::timeout(wait, self.consumer.next_event()).await {
                self.note(event?)?;
            }
        }
    }

    /// Commits the records that have been delivered, and none of those that are waiting.
    pub async fn commit(&mut self) -> Result<()> {
        self.consumer.commit_offsets(&self.delivered).await?;
        self.delivered.clear();
        Ok(())
    }

    /// Leaves the group, without committing.
    pub async fn close(self) -> Result<()> {
        Ok(self.consumer.close().await?)
    }

    /// The partition whose first record falls due first, and how long until then.
    fn soonest(&self) -> Option<(TopicPartition, Duration)> {
        let first =
            self.held.values().filter_map(VecDeque::front).min_by_key(|it| it.timestamp())?;
        let written = Duration::from_millis(first.timestamp().try_into().unwrap_or(0));
        let now = (self.clock)().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Some((first.partition().clone(), written.saturating_add(self.delay).saturating_sub(now)))
    }

    fn pop(&mut self, partition: &TopicPartition) -> Result<Option<Message>> {
        let Some(queue) = self.held.get_mut(partition) else { return Ok(None) };
        let message = queue.pop_front();
        if queue.is_empty() {
            self.held.remove(partition);
            self.consumer.resume(partition)?;
        }
        self.delivered.extend(message.iter().map(|it| (partition.clone(), it.offset() + 1)));
        Ok(message)
    }

    fn note(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Messages(messages) => {
                for message in messages {
                    self.consumer.pause(message.partition())?;
                    self.held.entry(message.partition().clone()).or_default().push_back(message);
                }
            }
            Event::Rebalance(Rebalance::Revoked(gone) | Rebalance::Lost(gone)) => {
                self.held.retain(|partition, _| !gone.contains(partition));
                self.delivered.retain(|partition, _| !gone.contains(partition));
            }
            _ => {}
        }
        Ok(())
    }
}
