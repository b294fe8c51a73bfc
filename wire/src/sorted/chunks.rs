//! The storage of a map: its entries in order, cut into chunks so that an insertion moves few.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::mem;

/// The most entries in a chunk. An insertion moves at most this many, and a chunk that is full
/// splits, which moves three words for each later chunk.
const CHUNK_LEN: usize = 128;

/// No chunk is empty, unless there are no entries at all.
#[derive(Clone)]
pub(super) struct Chunks<K, V> {
    earlier: Vec<Vec<(K, V)>>,
    /// Apart from the others, so that a small map needs only one allocation.
    last: Vec<(K, V)>,
    len: usize,
}

/// Where an entry is, or would be inserted. Only in the last chunk can `index` be past the end.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    chunk: usize,
    index: usize,
}

impl<K, V> Chunks<K, V> {
    pub(super) const fn new() -> Self {
        Self { earlier: Vec::new(), last: Vec::new(), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The position of `key`, or as an error that of the first greater key.
    pub(super) fn search<Q: Ord + ?Sized>(&self, key: &Q) -> Result<Position, Position>
    where
        K: Borrow<Q>,
    {
        let (Ok(chunk) | Err(chunk)) = binary_search(self.earlier.len(), |chunk| {
            let entries = self.chunk(chunk);
            entries[entries.len() - 1].0.borrow().cmp(key)
        });
        let entries = self.chunk(chunk);
        match binary_search(entries.len(), |index| entries[index].0.borrow().cmp(key)) {
            Ok(index) => Ok(Position { chunk, index }),
            Err(index) => Err(Position { chunk, index }),
        }
    }

    pub(super) fn at(&self, position: Position) -> &(K, V) {
        &self.chunk(position.chunk)[position.index]
    }

    pub(super) fn value_mut(&mut self, position: Position) -> &mut V {
        &mut self.chunk_mut(position.chunk).as_mut_slice()[position.index].1
    }

    /// The position after the last entry.
    pub(super) fn end(&self) -> Position {
        Position { chunk: self.earlier.len(), index: self.last.len() }
    }

    /// Gives the entry at `position` and moves past it, unless that is the end.
    pub(super) fn step(&self, position: &mut Position) -> Option<&(K, V)> {
        let entries = self.chunk(position.chunk);
        if position.index == entries.len() {
            return None;
        }
        let entry = &entries[position.index];
        position.index += 1;
        if position.index == entries.len() && position.chunk < self.earlier.len() {
            *position = Position { chunk: position.chunk + 1, index: 0 };
        }
        Some(entry)
    }

    /// Moves to the entry before `position` and gives it, unless that is the start.
    pub(super) fn step_back(&self, position: &mut Position) -> Option<&(K, V)> {
        if position.index == 0 {
            position.chunk = position.chunk.checked_sub(1)?;
            position.index = self.chunk(position.chunk).len();
        }
        position.index -= 1;
        Some(self.at(*position))
    }

    /// Inserts an entry where a search did not find its key, and gives the position that it has then.
    pub(super) fn insert(&mut self, mut position: Position, entry: (K, V)) -> Position {
        const HALF: usize = CHUNK_LEN / 2;
        let entries = self.chunk_mut(position.chunk);
        if entries.len() == CHUNK_LEN {
            let second_half = entries.split_off(HALF);
            let first_half = mem::replace(entries, second_half);
            self.earlier.insert(position.chunk, first_half);
            if position.index >= HALF {
                position = Position { chunk: position.chunk + 1, index: position.index - HALF };
            }
        }
        self.chunk_mut(position.chunk).insert(position.index, entry);
        self.len += 1;
        position
    }

    pub(super) fn remove(&mut self, position: Position) -> (K, V) {
        let entries = self.chunk_mut(position.chunk);
        let entry = entries.remove(position.index);
        let left = entries.len();
        // Chunks are never merged, so one that has thinned out gives its memory back.
        if entries.capacity() > 8 * (left + 1) {
            entries.shrink_to(2 * left);
        }
        if left == 0 && position.chunk < self.earlier.len() {
            self.earlier.remove(position.chunk);
        } else if left == 0 && position.chunk > 0 {
            self.last = self.earlier.remove(position.chunk - 1);
        }
        self.len -= 1;
        entry
    }

    pub(super) fn iter<'a, T>(&'a self, view: fn(&'a (K, V)) -> T) -> Iter<'a, K, V, T> {
        Iter { chunks: self, front: Position::default(), back: self.end(), left: self.len, view }
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut (K, V)> {
        self.earlier.iter_mut().flatten().chain(&mut self.last)
    }

    pub(super) fn into_vec(mut self) -> Vec<(K, V)> {
        let mut entries = Vec::with_capacity(self.len);
        for chunk in 0..=self.earlier.len() {
            entries.append(self.chunk_mut(chunk));
        }
        entries
    }

    fn chunk(&self, chunk: usize) -> &[(K, V)] {
        if chunk < self.earlier.len() { &self.earlier.as_slice()[chunk] } else { &self.last }
    }

    fn chunk_mut(&mut self, chunk: usize) -> &mut Vec<(K, V)> {
        if chunk < self.earlier.len() {
            &mut self.earlier.as_mut_slice()[chunk]
        } else {
            &mut self.last
        }
    }
}

/// Searches `0..len`. The slice's method of this name generates several times as much code, and goes
/// on comparing after a match, which is costly when the keys are names.
fn binary_search(len: usize, compare: impl Fn(usize) -> Ordering) -> Result<usize, usize> {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        match compare(middle) {
            Ordering::Less => low = middle + 1,
            Ordering::Equal => return Ok(middle),
            Ordering::Greater => high = middle,
        }
    }
    Err(low)
}

/// The entries, keys or values of a map or set, in order.
pub struct Iter<'a, K, V, T> {
    chunks: &'a Chunks<K, V>,
    front: Position,
    back: Position,
    left: usize,
    /// Picks the part of an entry that is wanted.
    view: fn(&'a (K, V)) -> T,
}

impl<K, V, T> Iterator for Iter<'_, K, V, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        Some((self.view)(self.chunks.step(&mut self.front)?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<K, V, T> DoubleEndedIterator for Iter<'_, K, V, T> {
    fn next_back(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        Some((self.view)(self.chunks.step_back(&mut self.back)?))
    }
}

impl<K, V, T> ExactSizeIterator for Iter<'_, K, V, T> {}

impl<K, V, T> Clone for Iter<'_, K, V, T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}
