//! A bounded channel that lives and dies with its process.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;

use super::{Inlet, Outlet};
use crate::{Error, Event, Result};

/// A queue in memory, with any number of inlets and outlets. Clones share it.
#[derive(Clone, Debug)]
pub struct MemoryChannel {
    queue: Arc<(Mutex<Queue>, Notify)>,
    capacity: usize,
    transaction_capacity: usize,
    keep_alive: Duration,
}

#[derive(Debug, Default)]
struct Queue {
    events: VecDeque<Event>,
    /// Taken events keep their room until the commit, so that a rollback always fits.
    lent: usize,
}

/// An end of a [`MemoryChannel`] to put into.
#[derive(Debug)]
pub struct MemoryInlet(MemoryChannel);

/// An end of a [`MemoryChannel`] to take from.
#[derive(Debug)]
pub struct MemoryOutlet {
    channel: MemoryChannel,
    lent: Vec<Event>,
}

impl MemoryChannel {
    /// A channel of `capacity` events, at most `transaction_capacity` of them in one transaction.
    pub fn new(capacity: usize, transaction_capacity: usize) -> Result<Self> {
        if !(1..=capacity).contains(&transaction_capacity) {
            return Err(Error::usage("a transaction's capacity must be from 1 to the channel's"));
        }
        let keep_alive = Duration::from_secs(3);
        Ok(Self { queue: Arc::default(), capacity, transaction_capacity, keep_alive })
    }

    /// How long the ends made from now on wait for room or for an event. The default is 3 s.
    #[must_use]
    pub fn keep_alive(self, keep_alive: Duration) -> Self {
        Self { keep_alive, ..self }
    }

    /// A new end to put into.
    pub fn inlet(&self) -> MemoryInlet {
        MemoryInlet(self.clone())
    }

    /// A new end to take from.
    pub fn outlet(&self) -> MemoryOutlet {
        MemoryOutlet { channel: self.clone(), lent: Vec::new() }
    }

    /// How many events it holds, those in open take transactions included.
    pub fn len(&self) -> usize {
        let queue = self.lock();
        queue.events.len() + queue.lent
    }

    /// Whether it holds no event.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn check_room_after(&self, count: usize) -> Result<()> {
        let limit = self.transaction_capacity;
        if count < limit { Ok(()) } else { Err(Error::TransactionTooLarge(limit)) }
    }

    /// Tries `attempt` after each change, until it succeeds or the keep-alive runs out.
    async fn when<T>(&self, mut attempt: impl FnMut(&mut Queue) -> Option<T>) -> Option<T> {
        let attempts = async {
            loop {
                let changed = self.queue.1.notified();
                if let Some(result) = attempt(&mut self.lock()) {
                    return result;
                }
                changed.await;
            }
        };
        tokio::time::timeout(self.keep_alive, attempts).await.ok()
    }

    fn announce_change(&self) {
        self.queue.1.notify_waiters();
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Inlet for MemoryInlet {
    fn admit(&self, _: &Event, staged: usize) -> Result<()> {
        self.0.check_room_after(staged)
    }

    async fn store(&mut self, mut events: Vec<Event>) -> Result<()> {
        let channel = &self.0;
        let stored = channel.when(|queue| {
            let fits = queue.events.len() + queue.lent + events.len() <= channel.capacity;
            fits.then(|| queue.events.extend(events.drain(..)))
        });
        stored.await.ok_or(Error::ChannelFull).map(|()| channel.announce_change())
    }
}

#[async_trait]
impl Outlet for MemoryOutlet {
    async fn lend(&mut self) -> Result<Option<Event>> {
        self.channel.check_room_after(self.lent.len())?;
        let next = |queue: &mut Queue| queue.events.pop_front().inspect(|_| queue.lent += 1);
        let event = self.channel.when(next).await;
        self.lent.extend(event.clone());
        Ok(event)
    }

    async fn release(&mut self) -> Result<()> {
        self.channel.lock().lent -= self.lent.drain(..).len();
        self.channel.announce_change();
        Ok(())
    }

    fn restore(&mut self) {
        let mut queue = self.channel.lock();
        queue.lent -= self.lent.len();
        self.lent.drain(..).rev().for_each(|event| queue.events.push_front(event));
        self.channel.announce_change();
    }
}
