//! The fixed fields at the front of a batch.

use bytes::{Buf, BufMut};

use super::{Batch, BatchError, Compression, MAGIC, PREFIX_LEN};

/// Where the part that the checksum covers begins.
pub(super) const CHECKED_FROM: usize = 21;

/// A batch's fields, other than its length, format and checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    /// The offset that the records' offsets are relative to.
    pub base_offset: i64,
    /// The epoch of the leader that appended the batch, or -1.
    pub leader_epoch: i32,
    /// The codec and flags.
    pub attributes: Attributes,
    /// The last offset of the batch, relative to the first. Compaction preserves it.
    pub last_offset_delta: i32,
    /// The timestamp that the records' timestamps are relative to.
    pub base_timestamp: i64,
    /// The greatest timestamp of any record.
    pub max_timestamp: i64,
    /// The idempotent producer's id, or -1.
    pub producer_id: i64,
    /// The idempotent producer's epoch, or -1.
    pub producer_epoch: i16,
    /// The sequence number of the first record, or -1.
    pub base_sequence: i32,
    /// How many records the batch claims to hold.
    pub record_count: i32,
}

impl BatchHeader {
    /// The offset of the batch's last record.
    pub fn last_offset(&self) -> i64 {
        self.base_offset.wrapping_add(self.last_offset_delta.into())
    }

    /// Whether a marker decides its fate. Kafka ignores the flag on a batch without a producer.
    pub fn is_in_transaction(&self) -> bool {
        self.attributes.has(Attributes::TRANSACTIONAL) && self.producer_id >= 0
    }

    /// The sequence number of the batch's last record, or -1.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence {
            -1 => -1,
            first => next_sequence(first, self.last_offset_delta),
        }
    }

    /// `bytes` must hold a whole header. Also gives the stored checksum.
    pub(super) fn read(mut bytes: &[u8]) -> (Self, u32) {
        let base_offset = bytes.get_i64();
        let _length = bytes.get_i32();
        let leader_epoch = bytes.get_i32();
        let _magic = bytes.get_i8();
        let checksum = bytes.get_u32();
        let header = Self {
            base_offset,
            leader_epoch,
            attributes: Attributes(bytes.get_u16()),
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer_id: bytes.get_i64(),
            producer_epoch: bytes.get_i16(),
            base_sequence: bytes.get_i32(),
            record_count: bytes.get_i32(),
        };
        (header, checksum)
    }

    pub(super) fn encode(&self, body_len: usize, checksum: u32) -> [u8; Batch::HEADER_LEN] {
        let mut encoded = [0; Batch::HEADER_LEN];
        let mut rest = &mut encoded[..];
        rest.put_i64(self.base_offset);
        rest.put_i32((Batch::HEADER_LEN - PREFIX_LEN + body_len) as i32);
        rest.put_i32(self.leader_epoch);
        rest.put_i8(MAGIC);
        rest.put_u32(checksum);
        rest.put_u16(self.attributes.0);
        rest.put_i32(self.last_offset_delta);
        rest.put_i64(self.base_timestamp);
        rest.put_i64(self.max_timestamp);
        rest.put_i64(self.producer_id);
        rest.put_i16(self.producer_epoch);
        rest.put_i32(self.base_sequence);
        rest.put_i32(self.record_count);
        encoded
    }
}

impl Default for BatchHeader {
    /// The header of an empty batch from a producer that is not idempotent.
    fn default() -> Self {
        Self {
            base_offset: 0,
            leader_epoch: -1,
            attributes: Attributes::default(),
            last_offset_delta: -1,
            base_timestamp: -1,
            max_timestamp: -1,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: 0,
        }
    }
}

/// The sequence number `steps` after `sequence`. Sequences wrap from `i32::MAX` to 0.
pub fn next_sequence(sequence: i32, steps: i32) -> i32 {
    sequence.checked_add(steps).unwrap_or(sequence.wrapping_add(steps) & i32::MAX)
}

/// A batch's codec and flags. Unknown bits are kept, since the checksum covers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes(pub u16);

impl Attributes {
    /// Every record's timestamp is the batch's `max_timestamp`, which the broker set.
    pub const LOG_APPEND_TIME: Self = Self(1 << 3);
    /// The batch is part of a transaction.
    pub const TRANSACTIONAL: Self = Self(1 << 4);
    /// The batch holds a marker, not data.
    pub const CONTROL: Self = Self(1 << 5);
    /// `base_timestamp` is when compaction may drop the batch's tombstones or marker.
    pub const DELETE_HORIZON: Self = Self(1 << 6);

    const CODEC_MASK: u16 = 0b111;

    /// Whether `flag` is set.
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Sets or clears `flag`.
    pub fn set(&mut self, flag: Self, on: bool) {
        self.0 = if on { self.0 | flag.0 } else { self.0 & !flag.0 };
    }

    /// The codec of the records.
    pub fn compression(self) -> Result<Compression, BatchError> {
        let id = (self.0 & Self::CODEC_MASK) as u8;
        let codec = Compression::ALL.get(usize::from(id));
        codec.copied().ok_or(BatchError::UnknownCompression(id))
    }

    /// Sets the codec of the records.
    pub fn set_compression(&mut self, codec: Compression) {
        self.0 = self.0 & !Self::CODEC_MASK | codec as u16;
    }
}
