//! The records of `__transaction_state`, in Kafka's format.

use bytes::{Bytes, BytesMut};
use ktrial_wire::sorted::SortedSet;
use ktrial_wire::{DecodeError, FieldReader, FieldWriter};

use super::state::{Phase, Txn, TxnVersion};
use crate::core::types::{Producer, TopicPartition};

const KEY_TYPE: i16 = 0;
const CLIENT_VERSION_TAG: u64 = 2;

pub(super) fn encode_key(transactional_id: &str) -> BytesMut {
    let mut key = BytesMut::with_capacity(4 + transactional_id.len());
    FieldWriter::new(&mut key, false).i16(KEY_TYPE).string(transactional_id);
    key
}

pub(super) fn decode_key(key: Bytes) -> Result<String, DecodeError> {
    let mut key = FieldReader::new(key, false);
    match key.i16()? {
        KEY_TYPE => key.string(),
        other => Err(DecodeError::Malformed(format!("{other} is not a transaction's key type"))),
    }
}

/// The format is flexible on a cluster whose `transaction.version` is at least 1.
pub(super) fn encode_value(txn: &Txn, flexible: bool) -> BytesMut {
    let partitions: Vec<_> = txn.partitions.iter().collect();
    let topics = partitions.chunk_by(|one, next| one.topic == next.topic);
    let status = Phase::ALL.iter().position(|&phase| phase == txn.phase).unwrap_or_default();

    let mut value = BytesMut::with_capacity(128);
    let mut out = FieldWriter::new(&mut value, flexible);
    out.i16(flexible.into()).i64(txn.producer.id).i16(txn.producer.epoch);
    out.i32(txn.timeout_ms).i8(status as i8);
    if txn.phase == Phase::Empty {
        out.length(None);
    } else {
        out.length(Some(topics.clone().count()));
        for topic in topics {
            out.string(&topic[0].topic)
                .array(topic, |out, partition| _ = out.i32(partition.index))
                .end();
        }
    }
    let client_version = (txn.version == TxnVersion::V2)
        .then(|| FieldWriter::tagged(CLIENT_VERSION_TAG, |out| _ = out.i16(2)));
    out.i64(txn.updated_at).i64(txn.started_at).tagged_fields(&[client_version]);
    value
}

pub(super) fn decode_value(value: Bytes) -> Result<Txn, DecodeError> {
    let mut input = FieldReader::new(value, false);
    let mut input = match input.i16()? {
        format @ (0 | 1) => input.with_flexible(format == 1),
        other => return Err(DecodeError::Malformed(format!("{other} is not a known format"))),
    };
    let producer = Producer { id: input.i64()?, epoch: input.i16()? };
    let (timeout_ms, status) = (input.i32()?, input.i8()?);
    let phase = usize::try_from(status).ok().and_then(|status| Phase::ALL.get(status).copied());
    let phase = phase.ok_or_else(|| DecodeError::Malformed(format!("{status} is not a status")))?;
    let mut partitions = SortedSet::new();
    input.nullable_array(|input| {
        let first = TopicPartition::new(&input.string()?, 0);
        let indexes = input.array(FieldReader::i32)?;
        partitions
            .extend(indexes.into_iter().map(|index| TopicPartition { index, ..first.clone() }));
        input.end()
    })?;
    let (updated_at, started_at) = (input.i64()?, input.i64()?);
    let mut version = TxnVersion::V1;
    input.tagged_fields(|tag, field| {
        if tag == CLIENT_VERSION_TAG && field.i16()? >= 2 {
            version = TxnVersion::V2;
        }
        Ok(())
    })?;
    let partitions = partitions.into();
    Ok(Txn { producer, timeout_ms, phase, partitions, started_at, updated_at, version })
}
