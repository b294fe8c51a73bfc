//! The text that DescribeConfigs gives when it is asked for documentation.

/// What a topic's setting means.
pub(super) fn documentation(name: &str) -> Option<&'static str> {
    let (_, text) = TOPIC_SETTINGS.iter().find(|(known, _)| *known == name)?;
    Some(text)
}

#[rustfmt::skip]
const TOPIC_SETTINGS: &[(&str, &str)] = &[
    ("cleanup.policy", "What becomes of old records: delete drops whole segments, and compact keeps each key's newest record."),
    ("compression.gzip.level", "The level at which the broker compresses with gzip."),
    ("compression.lz4.level", "The level at which the broker compresses with LZ4."),
    ("compression.type", "The codec in which batches are stored. With producer, they stay as they were sent."),
    ("compression.zstd.level", "The level at which the broker compresses with Zstandard."),
    ("delete.retention.ms", "How long compaction keeps a tombstone, or a marker whose records are all gone."),
    ("file.delete.delay.ms", "How long a deleted segment's files stay on disk."),
    ("flush.messages", "How many records may be written before the log is synced to disk."),
    ("flush.ms", "How long a record may wait before the log is synced to disk."),
    ("follower.replication.throttled.replicas", "The replicas that are throttled when they copy from a leader."),
    ("index.interval.bytes", "How many bytes of the log lie between two entries of its offset index."),
    ("leader.replication.throttled.replicas", "The replicas that are throttled when they serve a follower."),
    ("local.retention.bytes", "With tiered storage, how much of a partition stays on the broker. -2 means retention.bytes."),
    ("local.retention.ms", "With tiered storage, how long a segment stays on the broker. -2 means retention.ms."),
    ("max.compaction.lag.ms", "The age at which a record is due for compaction, however little of the log is new."),
    ("max.message.bytes", "The size of the largest batch that is accepted, after compression."),
    ("message.timestamp.after.max.ms", "How far a producer's timestamp may be ahead of the broker's clock."),
    ("message.timestamp.before.max.ms", "How far a producer's timestamp may be behind the broker's clock."),
    ("message.timestamp.type", "Whether a record keeps the producer's timestamp, or gets the broker's."),
    ("min.cleanable.dirty.ratio", "The share of a partition that must be new before it is compacted."),
    ("min.compaction.lag.ms", "How long a new record is safe from compaction."),
    ("min.insync.replicas", "How many replicas must be in sync for a write with acks=all to be accepted."),
    ("preallocate", "Whether a new segment's file is created at its full size."),
    ("remote.log.copy.disable", "With tiered storage, whether copying segments to the remote tier is stopped."),
    ("remote.log.delete.on.disable", "Whether turning tiered storage off deletes the remote segments."),
    ("remote.storage.enable", "Whether the topic uses tiered storage."),
    ("retention.bytes", "The size of a partition above which its oldest segments are deleted. -1 means no limit."),
    ("retention.ms", "The age at which a segment is deleted. -1 means never."),
    ("segment.bytes", "The size at which a new segment starts."),
    ("segment.index.bytes", "The size of a segment's offset index."),
    ("segment.jitter.ms", "The most by which a segment's age limit is shortened at random."),
    ("segment.ms", "The age at which a new segment starts."),
    ("unclean.leader.election.enable", "Whether a replica that is out of sync may lead when no other can, which loses records."),
];
