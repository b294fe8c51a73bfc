//! Choosing among what members ask for, and breaking ties as Kafka does.

use std::cmp::Reverse;

use crate::core::env::java_hash;

/// Where Java's `HashMap` puts `key` while it is small. Kafka breaks some ties in that order.
pub(super) fn java_bucket(key: &str) -> u32 {
    let hash = java_hash(key).cast_unsigned();
    (hash ^ hash >> 16) % 16
}

/// The name with the most votes, given how many each has.
pub(super) fn elect<'a>(votes: impl Iterator<Item = (&'a str, usize)>) -> Option<&'a str> {
    votes.min_by_key(|&(name, count)| (Reverse(count), java_bucket(name))).map(|(name, _)| name)
}
