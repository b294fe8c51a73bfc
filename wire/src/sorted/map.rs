//! The map.

use std::borrow::Borrow;
use std::{fmt, mem, ops, vec};

use super::chunks::{Chunks, Iter, Position};

/// A map that iterates in the order of its keys.
#[derive(Clone)]
pub struct SortedMap<K, V>(Chunks<K, V>);

impl<K, V> SortedMap<K, V> {
    /// An empty map, which has allocated nothing.
    pub const fn new() -> Self {
        Self(Chunks::new())
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.len() == 0
    }

    /// Removes every entry.
    pub fn clear(&mut self) {
        *self = Self::new();
    }

    /// Each key with its value.
    pub fn iter(&self) -> Iter<'_, K, V, (&K, &V)> {
        self.0.iter(|(key, value)| (key, value))
    }

    /// Each key.
    pub fn keys(&self) -> Iter<'_, K, V, &K> {
        self.0.iter(|(key, _)| key)
    }

    /// Each value.
    pub fn values(&self) -> Iter<'_, K, V, &V> {
        self.0.iter(|(_, value)| value)
    }

    /// Each key with its value, which may be changed.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.0.iter_mut().map(|(key, value)| (&*key, value))
    }

    /// Each value, which may be changed.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().map(|(_, value)| value)
    }

    /// Each value, taken out of the map.
    pub fn into_values(self) -> impl Iterator<Item = V> {
        self.into_iter().map(|(_, value)| value)
    }

    /// Removes the entry with the least key.
    pub fn pop_first(&mut self) -> Option<(K, V)> {
        if self.is_empty() { None } else { Some(self.0.remove(Position::default())) }
    }

    /// Keeps only the entries for which `keep` is true, which it is asked in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &mut V) -> bool) {
        for (key, mut value) in mem::take(self) {
            if keep(&key, &mut value) {
                self.0.insert(self.0.end(), (key, value));
            }
        }
    }
}

impl<K: Ord, V> SortedMap<K, V> {
    /// The value of `key`.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let Ok(position) = self.0.search(key) else { return None };
        Some(&self.0.at(position).1)
    }

    /// The stored key that equals `key`, with its value.
    pub fn get_key_value<Q: Ord + ?Sized>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
    {
        let Ok(position) = self.0.search(key) else { return None };
        let (key, value) = self.0.at(position);
        Some((key, value))
    }

    /// The value of `key`, which may be changed.
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let Ok(position) = self.0.search(key) else { return None };
        Some(self.0.value_mut(position))
    }

    /// Whether `key` has a value.
    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.0.search(key).is_ok()
    }

    /// Sets the value of `key`, and gives the one that it had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.0.search(&key) {
            Ok(position) => Some(mem::replace(self.0.value_mut(position), value)),
            Err(position) => {
                self.0.insert(position, (key, value));
                None
            }
        }
    }

    /// The place of `key`, whether or not it has a value.
    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        Entry { found: self.0.search(&key), chunks: &mut self.0, key }
    }

    /// Removes `key`, and gives its value.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let Ok(position) = self.0.search(key) else { return None };
        Some(self.0.remove(position).1)
    }

    /// Removes `key`, and gives the stored key with its value.
    pub fn remove_entry<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(K, V)>
    where
        K: Borrow<Q>,
    {
        let Ok(position) = self.0.search(key) else { return None };
        Some(self.0.remove(position))
    }

    /// The entries whose keys are at least `key`.
    pub fn iter_from<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a (K, V)> + use<'a, K, V> {
        let (Ok(mut position) | Err(mut position)) = self.0.search(key);
        std::iter::from_fn(move || self.0.step(&mut position))
    }

    /// The last entry whose key is less than `key`.
    pub fn last_before(&self, key: &K) -> Option<&(K, V)> {
        let (Ok(mut position) | Err(mut position)) = self.0.search(key);
        self.0.step_back(&mut position)
    }
}

/// The place of one key in a [`SortedMap`].
pub struct Entry<'a, K, V> {
    chunks: &'a mut Chunks<K, V>,
    key: K,
    found: Result<Position, Position>,
}

impl<'a, K, V> Entry<'a, K, V> {
    /// The key's value, which `new` makes if there is none.
    pub fn or_insert_with(self, new: impl FnOnce() -> V) -> &'a mut V {
        let position = match self.found {
            Ok(position) => position,
            Err(position) => self.chunks.insert(position, (self.key, new())),
        };
        self.chunks.value_mut(position)
    }

    /// The key's value, which is `new` if there is none.
    pub fn or_insert(self, new: V) -> &'a mut V {
        self.or_insert_with(|| new)
    }

    /// The key's value, which is the default if there is none.
    pub fn or_default(self) -> &'a mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for SortedMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (key, value) in self {
            map.entry(key, value);
        }
        map.finish()
    }
}

impl<K: PartialEq, V: PartialEq> PartialEq for SortedMap<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other)
    }
}

impl<K: Eq, V: Eq> Eq for SortedMap<K, V> {}

impl<K: Ord + Borrow<Q>, Q: Ord + ?Sized, V> ops::Index<&Q> for SortedMap<K, V> {
    type Output = V;

    #[expect(clippy::expect_used, reason = "indexing panics on a missing key, as for any map")]
    fn index(&self, key: &Q) -> &V {
        self.get(key).expect("the map has no such key")
    }
}

impl<K: Ord, V> Extend<(K, V)> for SortedMap<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl<K: Ord, V> FromIterator<(K, V)> for SortedMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::new();
        map.extend(entries);
        map
    }
}

impl<K, V> IntoIterator for SortedMap<K, V> {
    type Item = (K, V);
    type IntoIter = vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_vec().into_iter()
    }
}

impl<'a, K, V> IntoIterator for &'a SortedMap<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V, Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
