//! Deadlines by key.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use crate::types::Millis;

/// At most one deadline for each key. Keys that fall due together come out in their own order.
#[derive(Debug)]
pub(crate) struct Timers<K> {
    deadlines: BTreeMap<K, Millis>,
    queue: BTreeSet<(Millis, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { deadlines: BTreeMap::new(), queue: BTreeSet::new() }
    }
}

impl<K: Ord + Clone> Timers<K> {
    /// Replaces any earlier deadline of `key`.
    pub(crate) fn set(&mut self, key: K, deadline: Millis) {
        if let Some(old) = self.deadlines.insert(key.clone(), deadline) {
            self.queue.remove(&(old, key.clone()));
        }
        self.queue.insert((deadline, key));
    }

    pub(crate) fn cancel<Q: Ord + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        if let Some((key, deadline)) = self.deadlines.remove_entry(key) {
            self.queue.remove(&(deadline, key));
        }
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
        Some(key)
    }
}

/// The earliest of several optional deadlines.
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Millis>>) -> Option<Millis> {
    deadlines.into_iter().flatten().min()
}
