//! A channel that is a Kafka topic.

mod inlet;
mod outlet;
#[cfg(test)]
mod tests;

pub use inlet::KafkaInlet;
pub use outlet::KafkaOutlet;

/// The header that stands for a record's key, on the way in and on the way out.
pub(crate) const KEY_HEADER: &str = "key";

/// How an event is stored in a record's value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Headers and body in Avro, as Flume's Kafka channel has them.
    #[default]
    FlumeEvent,
    /// The body alone. Every header but `key` is lost.
    Body,
}
