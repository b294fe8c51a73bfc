//! The settings under which the brokers are compared.

use crate::variant::{self, Setting};

/// These keep timers, and whatever Kafka does in the background, out of the way.
const SHARED: [Setting; 14] = [
    ("auto.create.topics.enable", "false"),
    ("group.consumer.max.session.timeout.ms", "86400000"),
    ("group.consumer.session.timeout.ms", "86400000"),
    ("group.coordinator.append.linger.ms", "0"),
    ("group.max.session.timeout.ms", "86400000"),
    ("log.cleaner.backoff.ms", "86400000"),
    ("log.retention.ms", "-1"),
    ("log.roll.ms", "9223372036854775807"),
    ("log.segment.delete.delay.ms", "1000"),
    ("offset.metadata.max.bytes", "16"),
    ("offsets.retention.check.interval.ms", "86400000"),
    ("producer.id.expiration.check.interval.ms", "86400000"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "86400000"),
    ("transaction.state.log.min.isr", "1"),
];
const KAFKA: [Setting; 1] = [("controller.quorum.append.linger.ms", "0")];

/// The scenarios of three brokers wait for the scans that the sequences keep away.
const SHARED_BY_THREE: [Setting; 8] = [
    ("log.cleaner.backoff.ms", "500"),
    ("log.retention.check.interval.ms", "1000"),
    ("offsets.commit.timeout.ms", "15000"),
    ("offsets.retention.check.interval.ms", "3000"),
    ("offsets.topic.num.partitions", "12"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
    ("transaction.state.log.min.isr", "2"),
    ("transaction.state.log.num.partitions", "12"),
];
/// With these, cleaning starts soon, and a busy machine causes no election and no timeout.
const KAFKA_OF_THREE: [Setting; 6] = [
    ("auto.leader.rebalance.enable", "false"),
    ("broker.heartbeat.interval.ms", "1000"),
    ("broker.session.timeout.ms", "30000"),
    ("log.cleaner.dedupe.buffer.size", "4194304"),
    ("log.initial.task.delay.ms", "1000"),
    ("replica.lag.time.max.ms", "120000"),
];

/// The settings that both are given. Of two with one name, the later holds.
pub(crate) fn shared(brokers: u16) -> impl Iterator<Item = Setting> {
    SHARED
        .into_iter()
        .chain(variant::settings())
        .chain(SHARED_BY_THREE.into_iter().filter(move |_| brokers > 1))
}

pub(crate) fn of_kafka(brokers: u16) -> impl Iterator<Item = Setting> {
    shared(brokers).chain(KAFKA).chain(KAFKA_OF_THREE.into_iter().filter(move |_| brokers > 1))
}
