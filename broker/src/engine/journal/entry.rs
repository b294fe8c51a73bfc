//! What a frame of the journal says, and how it is replayed.

use bytes::{Bytes, BytesMut};
use ktrial_wire::{Batch, FieldReader, FieldWriter};
use uuid::Uuid;

use super::frames::put_frame;
use super::metadata;
use crate::core::env::Env;
use crate::core::log::{Partition, Producers, Topic};
use crate::core::metadata::MetadataRecord;
use crate::core::settings::Overrides;
use crate::core::types::TopicPartition;

const TOPIC: i8 = 1;
const TOPIC_DELETED: i8 = 2;
const BATCH: i8 = 3;
const POSITION: i8 = 4;
const PRODUCERS: i8 = 5;
const PRODUCER_IDS: i8 = 6;

#[derive(Clone, Copy)]
pub(super) enum Entry<'a> {
    Topic(&'a Topic),
    TopicDeleted(&'a str),
    Metadata(&'a MetadataRecord),
    Batch(&'a TopicPartition, &'a Batch),
    /// Where a partition starts, and its leader epoch.
    Position(&'a Partition),
    /// What a partition knows of producers, some of whose batches may have gone.
    Producers(&'a Partition),
    /// No id from this one on has been given out.
    ProducerIds(i64),
}

impl Entry<'_> {
    pub(super) fn put(self, out: &mut BytesMut) {
        put_frame(out, |out| {
            let mut fields = FieldWriter::new(out, true);
            let mut about =
                |kind, id: &TopicPartition| _ = fields.i8(kind).string(&id.topic).i32(id.index);
            match self {
                Self::Topic(topic) => {
                    let replicas =
                        topic.partition(0).map_or(1, |it| it.leadership.replicas().len());
                    fields.i8(TOPIC).string(&topic.name).bytes(topic.id.as_bytes());
                    fields.i32(topic.partitions.len() as i32).i16(replicas as i16);
                    fields.array(topic.overrides.iter(), |fields, (name, value)| {
                        _ = fields.string(name).string(value)
                    });
                }
                Self::TopicDeleted(name) => _ = fields.i8(TOPIC_DELETED).string(name),
                Self::Metadata(record) => metadata::write(record, &mut fields),
                Self::Batch(partition, batch) => {
                    about(BATCH, partition);
                    fields.length(Some(batch.size()));
                    batch.write(out);
                }
                Self::Position(log) => {
                    about(POSITION, &log.id);
                    fields.i64(log.start_offset()).i32(log.leadership.epoch());
                }
                Self::Producers(log) => {
                    about(PRODUCERS, &log.id);
                    log.producers.write(&mut fields);
                }
                Self::ProducerIds(next) => _ = fields.i8(PRODUCER_IDS).i64(next),
            }
        });
    }
}

/// `None` if the frame makes no sense where it stands.
pub(super) fn replay(env: &mut Env, frame: Bytes) -> Option<()> {
    let fields = &mut FieldReader::new(frame, true);
    let partition = |fields: &mut FieldReader| {
        Some(TopicPartition::new(&fields.string().ok()?, fields.i32().ok()?))
    };
    match fields.i8().ok()? {
        TOPIC => replay_topic(env, fields),
        TOPIC_DELETED => fields.string().ok().map(|name| env.logs.delete_topic(&name)),
        BATCH => {
            let (id, mut bytes) = (partition(fields)?, fields.bytes().ok()?);
            env.logs.restore_batch(&id, Batch::take(&mut bytes).ok()??, env.now)
        }
        POSITION => {
            env.logs.restore_position(&partition(fields)?, fields.i64().ok()?, fields.i32().ok()?)
        }
        PRODUCERS => env.logs.restore_producers(&partition(fields)?, Producers::read(fields).ok()?),
        PRODUCER_IDS => fields.i64().ok().map(|next| env.ids.skip_to_producer_id(next)),
        kind => metadata::read(kind, fields).map(|record| env.apply(record)),
    }
}

/// Replicas are placed afresh, since the cluster may have other brokers now.
fn replay_topic(env: &mut Env, fields: &mut FieldReader) -> Option<()> {
    let (name, id) = (fields.string().ok()?, Uuid::from_slice(&fields.bytes().ok()?).ok()?);
    let (partitions, replicas) =
        (fields.i32().ok()?, fields.i16().ok().filter(|&count| count > 0)?);
    let mut overrides = Overrides::default();
    for (name, value) in fields.array(|fields| Ok((fields.string()?, fields.string()?))).ok()? {
        overrides.set_for_topic(&name, &value).ok()?;
    }
    let settings = env.settings.for_topic(&overrides);
    let known = env.logs.topic(&name).map(|topic| topic.partitions.len() as i32);
    let replicas = replicas.min(env.brokers.all().len() as i16);
    let placement = env.spread(
        partitions.checked_sub(known.unwrap_or(0))?.try_into().ok()?,
        replicas.try_into().ok()?,
    );
    match known {
        Ok(_) => {
            env.logs.add_partitions(&name, placement, &env.brokers);
            env.logs.reconfigure(&name, overrides, settings, env.now);
        }
        Err(_) => env.logs.insert_topic(&name, id, overrides, settings, placement, &env.brokers),
    }
    Some(())
}
