//! What a frame of the journal says.

use bytes::{Bytes, BytesMut};
use ktrial_wire::{Batch, FieldReader, FieldWriter};
use uuid::Uuid;

use super::frames::{PREFIX_LEN, put_frame};
use super::metadata;
use crate::core::env::Env;
use crate::core::log::{Change, Field, PartitionChange, Producers, TopicRecord, stored_as_fields};
use crate::core::settings::Overrides;
use crate::core::types::{Millis, TopicPartition};

const TOPIC: i8 = 1;
const TOPIC_DELETED: i8 = 2;
const BATCH: i8 = 3;
const POSITION: i8 = 4;
const PRODUCERS: i8 = 5;
const PRODUCER_IDS: i8 = 6;
const COMMIT: i8 = 8;
const TRUNCATED: i8 = 9;
const COMPACTED: i8 = 10;
const REPLICATION: i8 = 11;
const SNAPSHOT: i8 = 12;
const PRODUCERS_EXPIRED: i8 = 13;
const PRODUCER_FORGOTTEN: i8 = 14;

pub(super) enum Entry {
    Change(Change),
    /// No id from this one on has been given out.
    ProducerIds(i64),
    Commit(Commit),
}

/// Ends the entries of one step of the cluster, which count only together.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Commit {
    pub(super) now: Millis,
    pub(super) clock_moved_by: Millis,
    pub(super) ids_drawn: u64,
}

stored_as_fields!(Commit { now, clock_moved_by, ids_drawn });

impl Commit {
    pub(super) fn of(env: &Env) -> Self {
        Self { now: env.now, clock_moved_by: env.logs.clock_moved_by, ids_drawn: env.ids.drawn() }
    }
}

impl Entry {
    pub(super) fn put(&self, out: &mut BytesMut) {
        put_frame(out, |out| {
            let fields = &mut FieldWriter::new(out, true);
            match self {
                Self::Change(Change::Metadata(record)) => metadata::write(record, fields),
                Self::Change(Change::Topic(topic)) => write_topic(topic, fields.i8(TOPIC)),
                Self::Change(Change::TopicDeleted(name)) => {
                    fields.i8(TOPIC_DELETED).string(name);
                }
                Self::Change(Change::Partition(id, change)) => write_partition(id, change, out),
                Self::Change(Change::ProducersExpired { cutoff }) => {
                    fields.i8(PRODUCERS_EXPIRED).i64(*cutoff);
                }
                Self::Change(Change::ProducerForgotten(id)) => {
                    fields.i8(PRODUCER_FORGOTTEN).i64(*id);
                }
                Self::ProducerIds(next) => _ = fields.i8(PRODUCER_IDS).i64(*next),
                Self::Commit(commit) => commit.write(fields.i8(COMMIT)),
            }
        });
    }

    /// The size of its frame, to within a few bytes. A batch is not copied to find that out.
    pub(super) fn size(&self) -> usize {
        if let Self::Change(Change::Partition(id, PartitionChange::Appended(batch))) = self {
            return batch_frame_size(&id.topic, batch.size());
        }
        let mut frame = BytesMut::new();
        self.put(&mut frame);
        frame.len()
    }

    /// `None` if the frame is of no known kind, or makes no sense.
    pub(super) fn read(payload: Bytes) -> Option<Self> {
        let fields = &mut FieldReader::new(payload, true);
        let change = match fields.i8().ok()? {
            PRODUCER_IDS => return Field::read(fields).map(Self::ProducerIds),
            COMMIT => return Field::read(fields).map(Self::Commit),
            TOPIC => Change::Topic(read_topic(fields)?),
            TOPIC_DELETED => Change::TopicDeleted(fields.string().ok()?.into()),
            PRODUCERS_EXPIRED => Change::ProducersExpired { cutoff: Field::read(fields)? },
            PRODUCER_FORGOTTEN => Change::ProducerForgotten(Field::read(fields)?),
            kind @ (BATCH..=PRODUCERS | TRUNCATED..=SNAPSHOT) => {
                let id = TopicPartition::new(&fields.string().ok()?, Field::read(fields)?);
                Change::Partition(id, read_partition(kind, fields)?)
            }
            kind => Change::Metadata(metadata::read(kind, fields)?),
        };
        Some(Self::Change(change))
    }
}

/// The most that a batch takes in the journal.
pub(super) fn batch_frame_size(topic: &str, batch_size: usize) -> usize {
    const KIND_INDEX_AND_LENGTHS: usize = 1 + 4 + 2 + 5;
    PREFIX_LEN + KIND_INDEX_AND_LENGTHS + topic.len() + batch_size
}

fn write_topic(topic: &TopicRecord, fields: &mut FieldWriter<'_>) {
    fields.string(&topic.name).bytes(topic.id.as_bytes()).i32(topic.partitions).i16(topic.replicas);
    fields.array(topic.overrides.iter(), |fields, (name, value)| {
        fields.string(name).string(value);
    });
}

fn read_topic(fields: &mut FieldReader) -> Option<TopicRecord> {
    let mut topic = TopicRecord {
        name: fields.string().ok()?.into(),
        id: Uuid::from_slice(&fields.bytes().ok()?).ok()?,
        partitions: fields.i32().ok().filter(|&count| count > 0)?,
        replicas: fields.i16().ok().filter(|&count| count > 0)?,
        overrides: Overrides::default(),
    };
    for (name, value) in fields.array(|fields| Ok((fields.string()?, fields.string()?))).ok()? {
        topic.overrides.set_for_topic(&name, &value).ok()?;
    }
    Some(topic)
}

fn write_partition(id: &TopicPartition, change: &PartitionChange, out: &mut BytesMut) {
    let fields = &mut FieldWriter::new(out, true);
    let mut begin = |kind| _ = fields.i8(kind).string(&id.topic).i32(id.index);
    match change {
        PartitionChange::Appended(batch) => {
            begin(BATCH);
            fields.length(Some(batch.size()));
            batch.write(out);
        }
        PartitionChange::Position { start_offset, leader_epoch } => {
            begin(POSITION);
            fields.i64(*start_offset).i32(*leader_epoch);
        }
        PartitionChange::Producers(producers) => {
            begin(PRODUCERS);
            producers.write(fields);
        }
        PartitionChange::Truncated { end_offset } => {
            begin(TRUNCATED);
            fields.i64(*end_offset);
        }
        PartitionChange::Compacted { end_offset, delete_horizon } => {
            begin(COMPACTED);
            fields.i64(*end_offset).i64(*delete_horizon);
        }
        PartitionChange::Replication { leadership, high_watermark } => {
            begin(REPLICATION);
            leadership.write(fields.i64(*high_watermark));
        }
        PartitionChange::Snapshot(snapshot) => {
            begin(SNAPSHOT);
            snapshot.write(fields);
        }
    }
}

fn read_partition(kind: i8, fields: &mut FieldReader) -> Option<PartitionChange> {
    Some(match kind {
        BATCH => PartitionChange::Appended(Batch::take(&mut fields.bytes().ok()?).ok()??),
        POSITION => PartitionChange::Position {
            start_offset: Field::read(fields)?,
            leader_epoch: Field::read(fields)?,
        },
        PRODUCERS => PartitionChange::Producers(Producers::read(fields).ok()?),
        TRUNCATED => PartitionChange::Truncated { end_offset: Field::read(fields)? },
        COMPACTED => PartitionChange::Compacted {
            end_offset: Field::read(fields)?,
            delete_horizon: Field::read(fields)?,
        },
        REPLICATION => PartitionChange::Replication {
            high_watermark: Field::read(fields)?,
            leadership: Field::read(fields)?,
        },
        SNAPSHOT => PartitionChange::Snapshot(Field::read(fields)?),
        _ => return None,
    })
}
