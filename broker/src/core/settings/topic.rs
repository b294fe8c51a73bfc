//! Settings of one topic.

use ktrial_wire::Compression;

use super::definition::{Definition, FromSetting, Kind, at_least, list_items, settings};

const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];

settings! {
    /// Every setting that some release of Kafka has for a topic, with the latest one's default.
    struct TopicSettings {
        cleanup: CleanupPolicy = "cleanup.policy", "delete", Kind::AnyOf(&["compact", "delete"]);
        compression: Option<Compression> = "compression.type", "producer", Kind::OneOf(CODECS);
        index_interval_bytes: usize = "index.interval.bytes", "4096", at_least(0);
        max_message_bytes: usize = "max.message.bytes", "1048588", at_least(0);
        min_in_sync_replicas: usize = "min.insync.replicas", "1", at_least(1);
        unclean_election: bool = "unclean.leader.election.enable", "false", Kind::Bool;
        delete_retention_ms: i64 = "delete.retention.ms", "86400000", Kind::Long(0);
        max_compaction_lag_ms: i64 = "max.compaction.lag.ms", "9223372036854775807", Kind::Long(1);
        min_compaction_lag_ms: i64 = "min.compaction.lag.ms", "0", Kind::Long(0);
        min_dirty_ratio: f64 = "min.cleanable.dirty.ratio", "0.5", Kind::Ratio;
        retention_bytes: i64 = "retention.bytes", "-1", Kind::Long(i64::MIN);
        retention_ms: i64 = "retention.ms", "604800000", Kind::Long(-1);
        segment_ms: i64 = "segment.ms", "604800000", Kind::Long(1);
        segment_bytes: usize = "segment.bytes", "1073741824", at_least(14);
        timestamp_after_max_ms: i64 = "message.timestamp.after.max.ms", "3600000", Kind::Long(0);
        timestamp_before_max_ms: i64 = "message.timestamp.before.max.ms", "9223372036854775807", Kind::Long(0);
        timestamp_type: TimestampType = "message.timestamp.type", "CreateTime", Kind::OneOf(&["CreateTime", "LogAppendTime"]);
    }
    accepted {
        "compression.gzip.level", "-1", Kind::Int(-1, 9);
        "compression.lz4.level", "9", Kind::Int(1, 17);
        "compression.zstd.level", "3", Kind::Int(-131072, 22);
        "file.delete.delay.ms", "60000", Kind::Long(0);
        "flush.messages", "9223372036854775807", Kind::Long(1);
        "flush.ms", "9223372036854775807", Kind::Long(0);
        "follower.replication.throttled.replicas", "", Kind::List;
        "leader.replication.throttled.replicas", "", Kind::List;
        "internal.segment.bytes", "1073741824", at_least(14);
        "local.retention.bytes", "-2", Kind::Long(-2);
        "local.retention.ms", "-2", Kind::Long(-2);
        "message.downconversion.enable", "true", Kind::Bool;
        "message.format.version", "3.0-IV1", Kind::Text;
        "message.timestamp.difference.max.ms", "9223372036854775807", Kind::Long(0);
        "preallocate", "false", Kind::Bool;
        "remote.log.copy.disable", "false", Kind::Bool;
        "remote.log.delete.on.disable", "false", Kind::Bool;
        "remote.storage.enable", "false", Kind::Bool;
        "segment.index.bytes", "10485760", at_least(4);
        "segment.jitter.ms", "0", Kind::Long(0);
    }
}

/// Broker settings that give the default of a topic setting, each with the topic setting's name.
pub(super) const BROKER_SYNONYMS: &[(&str, &str)] = &[
    ("compression.gzip.level", "compression.gzip.level"),
    ("compression.lz4.level", "compression.lz4.level"),
    ("compression.type", "compression.type"),
    ("compression.zstd.level", "compression.zstd.level"),
    ("log.cleaner.delete.retention.ms", "delete.retention.ms"),
    ("log.cleaner.max.compaction.lag.ms", "max.compaction.lag.ms"),
    ("log.cleaner.min.cleanable.ratio", "min.cleanable.dirty.ratio"),
    ("log.cleaner.min.compaction.lag.ms", "min.compaction.lag.ms"),
    ("log.cleanup.policy", "cleanup.policy"),
    ("log.flush.interval.messages", "flush.messages"),
    ("log.flush.interval.ms", "flush.ms"),
    ("log.index.interval.bytes", "index.interval.bytes"),
    ("log.index.size.max.bytes", "segment.index.bytes"),
    ("log.local.retention.bytes", "local.retention.bytes"),
    ("log.local.retention.ms", "local.retention.ms"),
    ("log.message.downconversion.enable", "message.downconversion.enable"),
    ("log.message.format.version", "message.format.version"),
    ("log.message.timestamp.difference.max.ms", "message.timestamp.difference.max.ms"),
    ("log.message.timestamp.after.max.ms", "message.timestamp.after.max.ms"),
    ("log.message.timestamp.before.max.ms", "message.timestamp.before.max.ms"),
    ("log.message.timestamp.type", "message.timestamp.type"),
    ("log.preallocate", "preallocate"),
    ("log.retention.bytes", "retention.bytes"),
    ("log.retention.ms", "retention.ms"),
    ("log.roll.jitter.ms", "segment.jitter.ms"),
    ("log.roll.ms", "segment.ms"),
    ("log.segment.bytes", "segment.bytes"),
    ("log.segment.delete.delay.ms", "file.delete.delay.ms"),
    ("message.max.bytes", "max.message.bytes"),
    ("min.insync.replicas", "min.insync.replicas"),
    ("unclean.leader.election.enable", "unclean.leader.election.enable"),
];

impl TopicSettings {
    /// How far apart the timestamps in one segment may be.
    pub(crate) fn segment_age_ms(&self) -> i64 {
        let lag = if self.cleanup.compact { self.max_compaction_lag_ms } else { i64::MAX };
        self.segment_ms.min(lag)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CleanupPolicy {
    pub(crate) compact: bool,
    pub(crate) delete: bool,
}

impl FromSetting for CleanupPolicy {
    fn from_setting(value: &str) -> Self {
        let has = |policy| list_items(value).any(|item| item == policy);
        Self { compact: has("compact"), delete: has("delete") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimestampType {
    Create,
    LogAppend,
}

impl FromSetting for TimestampType {
    fn from_setting(value: &str) -> Self {
        if value == "LogAppendTime" { Self::LogAppend } else { Self::Create }
    }
}

/// `None` keeps the producer's codec.
impl FromSetting for Option<Compression> {
    fn from_setting(value: &str) -> Self {
        match value {
            "uncompressed" => Some(Compression::None),
            "gzip" => Some(Compression::Gzip),
            "snappy" => Some(Compression::Snappy),
            "lz4" => Some(Compression::Lz4),
            "zstd" => Some(Compression::Zstd),
            _ => None,
        }
    }
}
