//! The two ends of a channel, and the transactions on them.

pub(crate) mod kafka;
pub(crate) mod memory;

use async_trait::async_trait;

use crate::{Event, Result};

/// The end of a channel that events go into. Use it through [`begin`](Self::begin).
#[async_trait]
pub trait Inlet: Send {
    /// Opens a transaction.
    fn begin(&mut self) -> Put<'_>
    where
        Self: Sized,
    {
        Put::new(self)
    }

    /// For implementors: refuses an event that could never follow `staged` others in a transaction.
    fn admit(&self, event: &Event, staged: usize) -> Result<()>;

    /// For implementors: stores a transaction's events.
    async fn store(&mut self, events: Vec<Event>) -> Result<()>;
}

/// The end of a channel that events come out of. Use it through [`begin`](Self::begin).
#[async_trait]
pub trait Outlet: Send {
    /// Opens a transaction.
    fn begin(&mut self) -> Take<'_>
    where
        Self: Sized,
    {
        Take::new(self)
    }

    /// For implementors: hands out the next event, and remembers it.
    async fn lend(&mut self) -> Result<Option<Event>>;

    /// For implementors: forgets the events that were lent.
    async fn release(&mut self) -> Result<()>;

    /// For implementors: puts the events that were lent back at the front, in their order.
    fn restore(&mut self);
}

/// A transaction that puts events. Nobody sees them before the commit, and dropping it rolls back.
///
/// Ending it consumes it:
///
/// ```compile_fail,E0382
/// # async fn example(mut put: ktrial_pipeline::Put<'_>) {
/// put.commit().await;
/// put.put(ktrial_pipeline::Event::new("too late"));
/// # }
/// ```
#[must_use = "a transaction that is not committed is rolled back"]
pub struct Put<'a> {
    inlet: &'a mut dyn Inlet,
    staged: Vec<Event>,
}

/// A transaction that takes events. They stay in the channel until the commit, and dropping it
/// rolls back.
///
/// It cannot put as well:
///
/// ```compile_fail,E0599
/// # fn example(mut take: ktrial_pipeline::Take<'_>) {
/// take.put(ktrial_pipeline::Event::new("the wrong way"));
/// # }
/// ```
#[must_use = "a transaction that is not committed is rolled back"]
pub struct Take<'a> {
    outlet: &'a mut dyn Outlet,
}

impl<'a> Put<'a> {
    pub(crate) fn new(inlet: &'a mut dyn Inlet) -> Self {
        Self { inlet, staged: Vec::new() }
    }

    /// Adds an event. If it is refused, the transaction stays as it was.
    pub fn put(&mut self, event: Event) -> Result<()> {
        self.inlet.admit(&event, self.staged.len())?;
        self.staged.push(event);
        Ok(())
    }

    /// Stores the events.
    pub async fn commit(self) -> Result<()> {
        if self.staged.is_empty() { Ok(()) } else { self.inlet.store(self.staged).await }
    }

    /// Discards the events.
    pub fn rollback(self) {}
}

impl<'a> Take<'a> {
    pub(crate) fn new(outlet: &'a mut dyn Outlet) -> Self {
        Self { outlet }
    }

    /// The next event. `None` means that it is time to commit: none came soon enough, or the
    /// channel is being shared out anew.
    pub async fn take(&mut self) -> Result<Option<Event>> {
        self.outlet.lend().await
    }

    /// Removes the taken events from the channel. If that fails, they will be taken again.
    pub async fn commit(self) -> Result<()> {
        self.outlet.release().await
    }

    /// Leaves the taken events to be taken again, in the same order.
    pub fn rollback(self) {}
}

impl Drop for Take<'_> {
    fn drop(&mut self) {
        self.outlet.restore();
    }
}
