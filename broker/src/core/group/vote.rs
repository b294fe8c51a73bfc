//! Choosing among what members ask for, and breaking ties as Kafka does.

use ktrial_wire::sorted::SortedMap;

use crate::core::env::java_hash;

/// Where Java's `HashMap` puts `key` while it is small. Kafka breaks some ties in that order.
pub(super) fn java_bucket(key: &str) -> u32 {
    let hash = java_hash(key).cast_unsigned();
    (hash ^ hash >> 16) % 16
}

/// The name with the most votes.
pub(super) fn elect<'a>(votes: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let mut tally = SortedMap::new();
    for name in votes {
        *tally.entry(name).or_insert(0) += 1;
    }
    tally.into_iter().min_by_key(|&(name, count)| (-count, java_bucket(name))).map(|(name, _)| name)
}
