//! The subscriptions and assignments that consumers embed in the classic requests.

use bytes::{Bytes, BytesMut};
use ktrial_wire::sorted::SortedSet;
use ktrial_wire::{DecodeError, FieldReader, FieldWriter};

/// The protocol type of groups whose members embed these structures.
pub(super) const CONSUMER: &str = "consumer";

const LATEST_VERSION: i16 = 3;

/// Partition numbers by the name of their topic.
pub(super) type NamedPartitions = Vec<(String, Vec<i32>)>;

#[derive(Debug)]
pub(super) struct Subscription {
    pub(super) topics: SortedSet<String>,
    pub(super) owned: NamedPartitions,
    pub(super) rack: Option<String>,
}

impl Subscription {
    pub(super) fn decode(metadata: &Bytes) -> Result<Self, DecodeError> {
        let (version, mut fields) = versioned(metadata)?;
        if version < 0 {
            return Err(DecodeError::Malformed("a subscription has a negative version".into()));
        }
        let topics = Self::first_fields(&mut fields)?;
        let owned = if version >= 1 { partitions(&mut fields)? } else { Vec::new() };
        let _generation = if version >= 2 { fields.i32()? } else { -1 };
        let rack = if version >= 3 { fields.nullable_string()? } else { None };
        Ok(Self { topics, owned, rack: rack.filter(|rack| !rack.is_empty()) })
    }

    /// Reads only the topics, with which every version begins.
    pub(super) fn decode_topics(metadata: &Bytes) -> Result<SortedSet<String>, DecodeError> {
        Self::first_fields(&mut versioned(metadata)?.1)
    }

    fn first_fields(fields: &mut FieldReader) -> Result<SortedSet<String>, DecodeError> {
        let topics = fields.array(FieldReader::string)?;
        has_user_data(fields)?;
        Ok(topics.into_iter().collect())
    }
}

#[derive(Debug, Default)]
pub(super) struct Assignment {
    pub(super) partitions: NamedPartitions,
    pub(super) has_user_data: bool,
}

impl Assignment {
    /// No bytes at all are what a member has before its leader assigns it anything.
    pub(super) fn decode(bytes: &Bytes) -> Result<Self, DecodeError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let (_, mut fields) = versioned(bytes)?;
        Ok(Self {
            partitions: partitions(&mut fields)?,
            has_user_data: has_user_data(&mut fields)?,
        })
    }

    /// Encodes `partitions` in the version of the member's `subscription`.
    pub(super) fn encode(partitions: &NamedPartitions, subscription: &Bytes) -> Bytes {
        let version = versioned(subscription).map_or(0, |(version, _)| version);
        let mut buffer = BytesMut::new();
        FieldWriter::new(&mut buffer, false)
            .i16(version.clamp(0, LATEST_VERSION))
            .array(partitions, |fields, (topic, indexes)| {
                fields.string(topic).array(indexes, |fields, index| _ = fields.i32(*index));
            })
            .length(None);
        buffer.freeze()
    }
}

fn versioned(bytes: &Bytes) -> Result<(i16, FieldReader), DecodeError> {
    let mut fields = FieldReader::new(bytes.clone(), false);
    Ok((fields.i16()?, fields))
}

fn partitions(fields: &mut FieldReader) -> Result<NamedPartitions, DecodeError> {
    fields.array(|topic| Ok((topic.string()?, topic.array(FieldReader::i32)?)))
}

fn has_user_data(fields: &mut FieldReader) -> Result<bool, DecodeError> {
    let data = fields.nullable_array(|fields| fields.i8().map(drop))?;
    Ok(data.is_some_and(|data| !data.is_empty()))
}
