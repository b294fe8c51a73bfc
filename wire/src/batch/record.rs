//! The records inside a batch.

use bytes::{Buf, Bytes};

use super::{Attributes, BatchError, BatchHeader};
use crate::fields::get_varint;

/// A decoded record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Its position in the partition.
    pub offset: i64,
    /// Milliseconds since the Unix epoch, or -1.
    pub timestamp: i64,
    /// The key, which may be null.
    pub key: Option<Bytes>,
    /// The value; null marks a tombstone.
    pub value: Option<Bytes>,
    /// The headers, in order. Keys may repeat.
    pub headers: Vec<Header>,
}

/// A record header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// The name. It should be UTF-8, but Kafka does not check.
    pub key: Bytes,
    /// The value, which may be null.
    pub value: Option<Bytes>,
}

/// A record that borrows from its [`Payload`], for reading a batch without allocating.
#[derive(Clone, Copy, Debug)]
pub struct RecordView<'a> {
    /// The offset, relative to the batch's base offset.
    pub offset_delta: i32,
    /// Milliseconds since the Unix epoch, or -1.
    pub timestamp: i64,
    /// The key, which may be null.
    pub key: Option<&'a [u8]>,
    /// The value; null marks a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers without their count, already found to be well formed.
    headers: &'a [u8],
}

impl<'a> RecordView<'a> {
    /// The key and value of each header.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || take_header(&mut rest))
    }
}

/// A batch's records, decompressed.
#[derive(Clone, Debug)]
pub struct Payload {
    header: BatchHeader,
    bytes: Bytes,
}

impl Payload {
    pub(super) fn new(header: BatchHeader, bytes: Bytes) -> Self {
        Self { header, bytes }
    }

    /// How many bytes the records take.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The records in order. The first error ends the iteration.
    pub fn iter(&self) -> impl Iterator<Item = Result<RecordView<'_>, BatchError>> {
        let mut rest = &self.bytes[..];
        let mut left = self.header.record_count;
        std::iter::from_fn(move || {
            let problem = match left {
                0 if rest.is_empty() => return None,
                0 => "there are more records than the header counts",
                ..0 => "the record count is negative",
                _ if rest.is_empty() => "there are fewer records than the header counts",
                _ => match take_record(&mut rest, &self.header) {
                    Some(record) => {
                        left -= 1;
                        return Some(Ok(record));
                    }
                    None => "a record's fields do not fit its size",
                },
            };
            (left, rest) = (0, &[]);
            Some(Err(BatchError::BadRecord(problem)))
        })
    }

    /// Turns a view of this payload into a record that shares its bytes.
    pub fn to_record(&self, view: &RecordView<'_>) -> Record {
        let share = |part| self.bytes.slice_ref(part);
        let headers =
            view.headers().map(|(key, value)| Header { key: share(key), value: value.map(share) });
        Record {
            offset: (self.header.base_offset).wrapping_add(view.offset_delta.into()),
            timestamp: view.timestamp,
            key: view.key.map(share),
            value: view.value.map(share),
            headers: headers.collect(),
        }
    }

    pub(super) fn to_records(&self) -> Result<Vec<Record>, BatchError> {
        self.iter().map(|view| Ok(self.to_record(&view?))).collect()
    }
}

fn take_record<'a>(bytes: &mut &'a [u8], batch: &BatchHeader) -> Option<RecordView<'a>> {
    let mut rest = take_nullable(bytes)??;
    let _attributes = rest.try_get_i8().ok()?;
    let timestamp_delta = unzigzag(get_varint(&mut rest, 10)?);
    let offset_delta = take_int(&mut rest)?;
    let key = take_nullable(&mut rest)?;
    let value = take_nullable(&mut rest)?;
    let header_count = u32::try_from(take_int(&mut rest)?).ok()?;
    let headers = rest;
    for _ in 0..header_count {
        take_header(&mut rest)?;
    }
    let timestamp = match batch.attributes.has(Attributes::LOG_APPEND_TIME) {
        true => batch.max_timestamp,
        false => batch.base_timestamp.wrapping_add(timestamp_delta),
    };
    rest.is_empty().then_some(RecordView { offset_delta, timestamp, key, value, headers })
}

fn take_header<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((take_nullable(bytes)??, take_nullable(bytes)?))
}

/// The outer `None` is a failure to read; the inner one is Kafka's null, any negative length.
fn take_nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(take_int(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

fn take_int(bytes: &mut &[u8]) -> Option<i32> {
    let low_bits = get_varint(bytes, 5)? as u32;
    Some(unzigzag(low_bits.into()) as i32)
}

fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
