//! A map and a set that iterate in the order of their keys, and are quick to compile.
//!
//! The broker is deterministic because its tables are ordered, and it has some eighty types of
//! table. `BTreeMap` generates its whole tree again for each of them, and every user would have to
//! compile those copies. These keep their entries in sorted vectors of bounded length, which takes
//! far less code. They are about as fast up to some hundred thousand entries, and slower beyond.
//!
//! Methods have the names and meanings of those of `BTreeMap` and `BTreeSet`.

mod chunks;
mod map;
mod set;

pub use chunks::Iter;
pub use map::{Entry, SortedMap};
pub use set::SortedSet;
