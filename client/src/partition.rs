//! Partitions and offsets, as every part of the client names them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ktrial_wire::messages::TopicName;

use crate::net::text;

/// One partition of a topic. It displays as `orders/0`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
}

impl TopicPartition {
    /// The partition of `topic` with the given number.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number, from 0.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.topic, self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// An offset for each of some partitions. A committed offset is that of the next record to read.
pub type Offsets = BTreeMap<TopicPartition, i64>;

/// Which records of transactions a reader sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    /// All of them, including those of aborted and open transactions.
    ReadUncommitted = 0,
    /// Only committed ones, and nothing past the start of the oldest open transaction.
    #[default]
    ReadCommitted = 1,
}

/// Gathers neighbouring entries of one topic, which is how requests list partitions.
pub(crate) fn by_topic<'a, Entry, Topic>(
    entries: impl IntoIterator<Item = (&'a TopicPartition, Entry)>,
    topic: impl Fn(TopicName, Vec<Entry>) -> Topic,
) -> Vec<Topic> {
    let mut topics: Vec<(&str, Vec<Entry>)> = Vec::new();
    for (partition, entry) in entries {
        match topics.last_mut() {
            Some((name, entries)) if *name == partition.topic() => entries.push(entry),
            _ => topics.push((partition.topic(), vec![entry])),
        }
    }
    topics.into_iter().map(|(name, entries)| topic(text(name), entries)).collect()
}

/// Like [`by_topic`], where an entry is just the partition's number.
pub(crate) fn numbers_by_topic<'a, Topic>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
    topic: impl Fn(TopicName, Vec<i32>) -> Topic,
) -> Vec<Topic> {
    by_topic(partitions.into_iter().map(|partition| (partition, partition.partition)), topic)
}

/// The partitions of `topic` with the given numbers.
pub(crate) fn partitions_of<Numbers: IntoIterator<Item = i32>>(
    topic: &str,
    numbers: Numbers,
) -> impl Iterator<Item = TopicPartition> + use<Numbers> {
    let topic = Arc::<str>::from(topic);
    numbers.into_iter().map(move |number| TopicPartition::new(topic.clone(), number))
}
