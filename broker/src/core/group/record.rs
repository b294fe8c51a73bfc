//! The records of `__consumer_offsets`, in Kafka's formats.
//!
//! A key is a type number, a group id and what else tells that type's records apart. A value is a
//! version number and fields.

use bytes::{Bytes, BytesMut};
use ktrial_wire::sorted::SortedSet;
use ktrial_wire::{DecodeError, FieldReader, FieldWriter};
use uuid::Uuid;

use super::consumer::{
    ClassicMetadata, ConsumerGroup, CurrentAssignment, Epoch, MemberMetadata, MemberState,
    Partitions, ResolvedRegex, by_topic,
};
use super::member::{Client, JoinDetails, Protocols};
use super::offsets::Offset;
use super::snapshot::{LoggedMember, Snapshot};
use crate::core::types::TopicPartition;

const OFFSET: i16 = 1;
const SNAPSHOT: i16 = 2;
const EPOCH: i16 = 3;
const RETIRED_TOPIC_LIST: i16 = 4;
const MEMBER_METADATA: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const CURRENT_ASSIGNMENT: i16 = 8;
const RESOLVED_REGEX: i16 = 16;

/// One record of a group. `None` is a tombstone.
#[derive(Debug)]
pub(super) enum GroupRecord {
    Offset(TopicPartition, Option<Offset>),
    Snapshot(Option<Snapshot>),
    Epoch(Option<Epoch>),
    /// The tombstone of a record that Kafka no longer writes, but still clears.
    RetiredTopicList,
    MemberMetadata(String, Option<MemberMetadata>),
    TargetEpoch(Option<i32>),
    Target(String, Option<Partitions>),
    CurrentAssignment(String, Option<CurrentAssignment>),
    ResolvedRegex(String, Option<ResolvedRegex>),
}

/// The records that erase a consumer group, in Kafka's order.
pub(super) fn consumer_group_tombstones(group: &ConsumerGroup) -> Vec<GroupRecord> {
    let ids = || group.members.keys().cloned();
    ids()
        .map(|id| GroupRecord::CurrentAssignment(id, None))
        .chain(ids().map(|id| GroupRecord::Target(id, None)))
        .chain([GroupRecord::TargetEpoch(None)])
        .chain(ids().map(|id| GroupRecord::MemberMetadata(id, None)))
        .chain(
            group
                .resolved_regexes
                .keys()
                .map(|pattern| GroupRecord::ResolvedRegex(pattern.clone(), None)),
        )
        .chain([GroupRecord::RetiredTopicList, GroupRecord::Epoch(None)])
        .collect()
}

pub(super) fn encode(group: &str, record: &GroupRecord) -> (BytesMut, Option<BytesMut>) {
    let (kind, name, value) = match record {
        GroupRecord::Offset(partition, value) => {
            (OFFSET, Some(&*partition.topic), encode_value(value))
        }
        GroupRecord::Snapshot(value) => (SNAPSHOT, None, encode_value(value)),
        GroupRecord::Epoch(value) => (EPOCH, None, encode_value(value)),
        GroupRecord::RetiredTopicList => (RETIRED_TOPIC_LIST, None, None),
        GroupRecord::MemberMetadata(member, value) => {
            (MEMBER_METADATA, Some(&**member), encode_value(value))
        }
        GroupRecord::TargetEpoch(value) => (TARGET_EPOCH, None, encode_value(value)),
        GroupRecord::Target(member, value) => (TARGET, Some(&**member), encode_value(value)),
        GroupRecord::CurrentAssignment(member, value) => {
            (CURRENT_ASSIGNMENT, Some(&**member), encode_value(value))
        }
        GroupRecord::ResolvedRegex(pattern, value) => {
            (RESOLVED_REGEX, Some(&**pattern), encode_value(value))
        }
    };
    let mut key = BytesMut::new();
    let mut fields = FieldWriter::new(&mut key, false);
    fields.i16(kind).string(group);
    if let Some(name) = name {
        fields.string(name);
    }
    if let GroupRecord::Offset(partition, _) = record {
        fields.i32(partition.index);
    }
    (key, value)
}

/// Gives a record's group and contents.
pub(super) fn decode(
    key: Bytes,
    value: Option<Bytes>,
) -> Result<(String, GroupRecord), DecodeError> {
    let mut key = FieldReader::new(key, false);
    let (kind, group) = (key.i16()?, key.string()?);
    let record = match kind {
        OFFSET => GroupRecord::Offset(
            TopicPartition::new(&key.string()?, key.i32()?),
            decode_value(value)?,
        ),
        SNAPSHOT => GroupRecord::Snapshot(decode_value(value)?),
        EPOCH => GroupRecord::Epoch(decode_value(value)?),
        RETIRED_TOPIC_LIST => GroupRecord::RetiredTopicList,
        MEMBER_METADATA => GroupRecord::MemberMetadata(key.string()?, decode_value(value)?),
        TARGET_EPOCH => GroupRecord::TargetEpoch(decode_value(value)?),
        TARGET => GroupRecord::Target(key.string()?, decode_value(value)?),
        CURRENT_ASSIGNMENT => GroupRecord::CurrentAssignment(key.string()?, decode_value(value)?),
        RESOLVED_REGEX => GroupRecord::ResolvedRegex(key.string()?, decode_value(value)?),
        _ => return Err(DecodeError::Malformed(format!("{kind} is not a type of group record"))),
    };
    Ok((group, record))
}

/// The value of one type of record. Only the versions that are written need be readable.
trait Value: Sized {
    const FIRST_FLEXIBLE_VERSION: i16 = 0;

    fn version(&self) -> i16 {
        0
    }

    fn write(&self, fields: &mut FieldWriter<'_>);

    fn read(fields: &mut FieldReader, version: i16) -> Result<Self, DecodeError>;
}

fn encode_value<V: Value>(value: &Option<V>) -> Option<BytesMut> {
    let value = value.as_ref()?;
    let mut buffer = BytesMut::new();
    let flexible = value.version() >= V::FIRST_FLEXIBLE_VERSION;
    value.write(FieldWriter::new(&mut buffer, flexible).i16(value.version()));
    Some(buffer)
}

fn decode_value<V: Value>(bytes: Option<Bytes>) -> Result<Option<V>, DecodeError> {
    let Some(bytes) = bytes else { return Ok(None) };
    let mut fields = FieldReader::new(bytes, false);
    let version = fields.i16()?;
    V::read(&mut fields.with_flexible(version >= V::FIRST_FLEXIBLE_VERSION), version).map(Some)
}

impl Value for Offset {
    const FIRST_FLEXIBLE_VERSION: i16 = 4;

    /// Only version 1 has room for an expiry time.
    fn version(&self) -> i16 {
        if self.expires_at.is_some() { 1 } else { 4 }
    }

    fn write(&self, fields: &mut FieldWriter<'_>) {
        fields.i64(self.offset);
        match self.expires_at {
            Some(expiry) => fields.string(&self.metadata).i64(self.committed_at).i64(expiry),
            None => fields.i32(self.leader_epoch).string(&self.metadata).i64(self.committed_at),
        }
        .end();
    }

    fn read(fields: &mut FieldReader, version: i16) -> Result<Self, DecodeError> {
        Ok(Self {
            offset: fields.i64()?,
            leader_epoch: if version >= 3 { fields.i32()? } else { -1 },
            metadata: fields.string()?,
            committed_at: fields.i64()?,
            expires_at: (version == 1).then(|| fields.i64()).transpose()?,
        })
    }
}

impl Value for Snapshot {
    const FIRST_FLEXIBLE_VERSION: i16 = 4;

    fn version(&self) -> i16 {
        3
    }

    fn write(&self, fields: &mut FieldWriter<'_>) {
        fields
            .string(&self.protocol_type)
            .i32(self.generation)
            .nullable_string(self.protocol.as_deref())
            .nullable_string(self.leader.as_deref())
            .i64(self.changed_at)
            .array(&self.members, |fields, (id, LoggedMember { details, assignment })| {
                fields
                    .string(id)
                    .nullable_string(details.instance_id.as_deref())
                    .string(&details.client.id)
                    .string(&details.client.host)
                    .i32(details.rebalance_timeout_ms)
                    .i32(details.session_timeout_ms)
                    .bytes(details.protocols.0.first().map_or(&[], |(_, metadata)| metadata))
                    .bytes(assignment);
            });
    }

    fn read(fields: &mut FieldReader, _: i16) -> Result<Self, DecodeError> {
        let (protocol_type, generation) = (fields.string()?, fields.i32()?);
        let (protocol, leader) = (fields.nullable_string()?, fields.nullable_string()?);
        let changed_at = fields.i64()?;
        let members = fields.array(|fields| {
            let id = fields.string()?;
            let details = JoinDetails {
                instance_id: fields.nullable_string()?,
                client: Client { id: fields.string()?, host: fields.string()? },
                rebalance_timeout_ms: fields.i32()?,
                session_timeout_ms: fields.i32()?,
                protocols: Protocols(vec![(protocol.clone().unwrap_or_default(), fields.bytes()?)]),
            };
            Ok((id, LoggedMember { details, assignment: fields.bytes()? }))
        })?;
        Ok(Self { protocol_type, generation, protocol, leader, changed_at, members })
    }
}

impl Value for Epoch {
    fn write(&self, fields: &mut FieldWriter<'_>) {
        let hash = || FieldWriter::tagged(0, |field| _ = field.i64(self.topics_hash));
        fields.i32(self.number).tagged_fields(&[(self.topics_hash != 0).then(hash)]);
    }

    fn read(fields: &mut FieldReader, _: i16) -> Result<Self, DecodeError> {
        let number = fields.i32()?;
        Ok(Self { number, topics_hash: first_tag(fields, FieldReader::i64)?.unwrap_or(0) })
    }
}

impl Value for MemberMetadata {
    fn write(&self, fields: &mut FieldWriter<'_>) {
        let classic = |classic: &ClassicMetadata| {
            FieldWriter::tagged(0, |field| {
                // A structure that may be null begins with a 1 if it is not.
                field.i8(1).i32(classic.session_timeout_ms);
                field.array(&classic.protocols.0, |field, (name, metadata)| {
                    field.string(name).bytes(metadata).end();
                });
                field.end();
            })
        };
        fields
            .nullable_string(self.instance_id.as_deref())
            .nullable_string(self.rack.as_deref())
            .string(&self.client.id)
            .string(&self.client.host)
            .array(&self.topics, |fields, topic| _ = fields.string(topic))
            .string(&self.pattern)
            .i32(self.rebalance_timeout_ms)
            .nullable_string(self.assignor.as_deref())
            .tagged_fields(&[self.classic.as_ref().map(classic)]);
    }

    fn read(fields: &mut FieldReader, _: i16) -> Result<Self, DecodeError> {
        let classic = |field: &mut FieldReader| {
            let (_present, session_timeout_ms) = (field.i8()?, field.i32()?);
            let protocols = field.array(|field| {
                let protocol = (field.string()?, field.bytes()?);
                field.end().map(|()| protocol)
            })?;
            Ok(ClassicMetadata { session_timeout_ms, protocols: Protocols(protocols) })
        };
        Ok(Self {
            instance_id: fields.nullable_string()?,
            rack: fields.nullable_string()?,
            client: Client { id: fields.string()?, host: fields.string()? },
            topics: names(fields)?,
            pattern: fields.string()?,
            rebalance_timeout_ms: fields.i32()?,
            assignor: fields.nullable_string()?,
            classic: first_tag(fields, classic)?,
        })
    }
}

/// The epoch of a target assignment.
impl Value for i32 {
    fn write(&self, fields: &mut FieldWriter<'_>) {
        fields.i32(*self).end();
    }

    fn read(fields: &mut FieldReader, _: i16) -> Result<Self, DecodeError> {
        fields.i32()
    }
}

/// A member's target assignment.
impl Value for Partitions {
    fn write(&self, fields: &mut FieldWriter<'_>) {
        write_partitions(fields, self);
        fields.end();
    }

    fn read(fields: &mut FieldReader, _: i16) -> Result<Self, DecodeError> {
        read_partitions(fields)
    }
}

impl Value for CurrentAssignment {
    fn write(&self, fields: &mut FieldWriter<'_>) {
        fields.i32(self.epoch).i32(self.previous_epoch).i8(self.state as i8);
        write_partitions(fields, &self.assigned);
        write_partitions(fields, &self.revoking);
        fields.end();
    }

    fn read(fields: &mut FieldReader, _: i16) -> Result<Self, DecodeError> {
        Ok(Self {
            epoch: fields.i32()?,
            previous_epoch: fields.i32()?,
            state: match fields.i8()? {
                0 => MemberState::Stable,
                1 => MemberState::UnrevokedPartitions,
                _ => MemberState::UnreleasedPartitions,
            },
            assigned: read_partitions(fields)?,
            revoking: read_partitions(fields)?,
        })
    }
}

impl Value for ResolvedRegex {
    fn write(&self, fields: &mut FieldWriter<'_>) {
        fields.array(&self.topics, |fields, topic| _ = fields.string(topic));
        fields.i64(self.topic_creations).i64(self.found_at).end();
    }

    fn read(fields: &mut FieldReader, _: i16) -> Result<Self, DecodeError> {
        Ok(Self { topics: names(fields)?, topic_creations: fields.i64()?, found_at: fields.i64()? })
    }
}

fn write_partitions(fields: &mut FieldWriter<'_>, partitions: &Partitions) {
    fields.array(by_topic(partitions), |fields, (topic, indexes)| {
        fields.u128(topic.as_u128()).array(indexes, |fields, index| _ = fields.i32(index)).end();
    });
}

fn read_partitions(fields: &mut FieldReader) -> Result<Partitions, DecodeError> {
    let topics = fields.array(|fields| {
        let topic = Uuid::from_u128(fields.u128()?);
        let partitions = fields.array(|fields| Ok((topic, fields.i32()?)))?;
        fields.end().map(|()| partitions)
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn names(fields: &mut FieldReader) -> Result<SortedSet<String>, DecodeError> {
    Ok(fields.array(FieldReader::string)?.into_iter().collect())
}

/// Ends a structure whose one tagged field has the tag 0.
fn first_tag<T>(
    fields: &mut FieldReader,
    read: impl Fn(&mut FieldReader) -> Result<T, DecodeError>,
) -> Result<Option<T>, DecodeError> {
    let mut value = None;
    fields.tagged_fields(|tag, field| {
        if tag == 0 {
            value = Some(read(field)?);
        }
        Ok(())
    })?;
    Ok(value)
}
