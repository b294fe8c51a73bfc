//! Encoding records into a batch.

use bytes::BufMut;

use super::{Batch, BatchError, BatchHeader, Compression, Header};
use crate::fields::put_varint;

/// Collects records for one [`Batch`].
#[derive(Clone, Debug, Default)]
pub struct BatchBuilder {
    header: BatchHeader,
    base_timestamp: Option<i64>,
    records: Vec<u8>,
}

impl BatchBuilder {
    /// A builder whose timestamps are relative to that of its first record.
    pub fn new() -> Self {
        Self::default()
    }

    /// A builder whose timestamps are relative to `base_timestamp`.
    pub fn with_base_timestamp(base_timestamp: i64) -> Self {
        Self { base_timestamp: Some(base_timestamp), ..Self::default() }
    }

    /// Adds a record at the next offset.
    pub fn push(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
    ) -> &mut Self {
        let offset_delta = self.header.last_offset_delta.wrapping_add(1);
        self.push_at(offset_delta, timestamp, key, value, headers)
    }

    /// Adds a record at a given distance from the base offset, as compaction leaves them.
    pub fn push_at(
        &mut self,
        offset_delta: i32,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header],
    ) -> &mut Self {
        let timestamp_delta = timestamp.wrapping_sub(*self.base_timestamp.get_or_insert(timestamp));
        let headers = headers.iter().map(|h| [Some(&h.key[..]), h.value.as_deref()]);
        let header_count = headers.len() as i64;
        let numbers = [timestamp_delta, offset_delta.into(), header_count];
        let strings = headers.clone().flatten().chain([key, value]);
        let size = 1
            + numbers.into_iter().map(signed_len).sum::<usize>()
            + strings.map(nullable_len).sum::<usize>();

        let out = &mut self.records;
        out.reserve(signed_len(size as i64) + size);
        put_signed(out, size as i64);
        out.put_u8(0); // Records have an attributes byte, with no attributes defined.
        put_signed(out, timestamp_delta);
        put_signed(out, offset_delta.into());
        put_nullable(out, key);
        put_nullable(out, value);
        put_signed(out, header_count);
        headers.flatten().for_each(|part| put_nullable(out, part));

        self.header.last_offset_delta = offset_delta;
        self.header.max_timestamp = self.header.max_timestamp.max(timestamp);
        self.header.record_count += 1;
        self
    }

    /// How many records have been added.
    pub fn record_count(&self) -> i32 {
        self.header.record_count
    }

    /// The size that the batch would have without compression.
    pub fn size(&self) -> usize {
        Batch::HEADER_LEN + self.records.len()
    }

    /// Makes an uncompressed batch. `complete` may fill in the header, such as with a producer id.
    pub fn finish(mut self, complete: impl FnOnce(&mut BatchHeader)) -> Batch {
        self.header.base_timestamp = self.base_timestamp.unwrap_or(-1);
        complete(&mut self.header);
        Batch::new(self.header, self.records.into())
    }

    /// Like [`finish`](Self::finish), with the records compressed by `codec`.
    pub fn compress(
        mut self,
        codec: Compression,
        complete: impl FnOnce(&mut BatchHeader),
    ) -> Result<Batch, BatchError> {
        self.records = codec.compress(self.records)?;
        Ok(self.finish(|header| {
            complete(header);
            header.attributes.set_compression(codec);
        }))
    }
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn signed_len(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn nullable_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| signed_len(bytes.len() as i64) + bytes.len())
}

fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_varint(out, zigzag(value));
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_signed(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.put_slice(bytes.unwrap_or_default());
}
