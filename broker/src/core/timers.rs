//! Deadlines by key.

use std::borrow::Borrow;

use ktrial_wire::sorted::{SortedMap, SortedSet};

use crate::core::types::Millis;

/// At most one deadline for each key. Keys that fall due together come out in their own order.
#[derive(Debug)]
pub(crate) struct Timers<K> {
    deadlines: SortedMap<K, Millis>,
    queue: SortedSet<(Millis, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { deadlines: SortedMap::new(), queue: SortedSet::new() }
    }
}

impl<K: Ord + Clone> Timers<K> {
    /// Replaces any earlier deadline of `key`.
    pub(crate) fn set(&mut self, key: K, deadline: Millis) {
        if let Some(old) = self.deadlines.insert(key.clone(), deadline) {
            self.queue.remove(&(old, key.clone()));
        }
        self.queue.insert((deadline, key));
        self.assert_in_step();
    }

    /// Leaves an earlier deadline alone. For a key whose deadline is put off far more often than it
    /// falls due, it is cheaper to wake early and look again.
    pub(crate) fn set_no_later_than(&mut self, key: &K, deadline: Millis) {
        if self.deadline(key).is_none_or(|old| deadline < old) {
            self.set(key.clone(), deadline);
        }
    }

    pub(crate) fn cancel<Q: Ord + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        if let Some((key, deadline)) = self.deadlines.remove_entry(key) {
            self.queue.remove(&(deadline, key));
        }
        self.assert_in_step();
    }

    pub(crate) fn is_set(&self, key: &K) -> bool {
        self.deadlines.contains_key(key)
    }

    pub(crate) fn deadline(&self, key: &K) -> Option<Millis> {
        self.deadlines.get(key).copied()
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        self.queue.first().map(|(deadline, _)| *deadline)
    }

    pub(crate) fn pop_due(&mut self, now: Millis) -> Option<K> {
        if self.next_deadline()? > now {
            return None;
        }
        let (_, key) = self.queue.pop_first()?;
        self.deadlines.remove(&key);
        self.assert_in_step();
        Some(key)
    }

    fn assert_in_step(&self) {
        debug_assert_eq!(
            self.deadlines.len(),
            self.queue.len(),
            "a key has one place in the queue"
        );
    }
}

/// The earliest of several optional deadlines.
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Millis>>) -> Option<Millis> {
    deadlines.into_iter().flatten().min()
}

/// A periodic scan that is skipped while it has nothing to do.
#[derive(Debug)]
pub(crate) struct Scan {
    interval: Millis,
    due: Option<Millis>,
}

impl Scan {
    pub(crate) fn every(interval: Millis) -> Self {
        Self { interval: interval.max(1), due: None }
    }

    pub(crate) fn due(&self) -> Option<Millis> {
        self.due
    }

    pub(crate) fn is_due(&self, now: Millis) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    /// Something has changed that the next scan must look at.
    pub(crate) fn request(&mut self, now: Millis) {
        self.due = earliest([self.due, Some(now.saturating_add(self.interval))]);
    }

    /// `next_work` is when a scan would next find something, if nothing changes.
    pub(crate) fn finish(&mut self, now: Millis, next_work: Option<Millis>) {
        let next = next_work.map(|work| work.max(now.saturating_add(self.interval)));
        // The clock saturates, and a scan that was due at its end would never stop.
        self.due = next.filter(|&next| next < Millis::MAX);
    }
}
