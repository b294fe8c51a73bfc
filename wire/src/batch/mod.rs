//! Record batches in format 2, the only one that Kafka 4 accepts.

mod builder;
mod compression;
mod header;
mod marker;
mod record;

use bytes::{Buf, BufMut, Bytes, BytesMut};

pub use builder::BatchBuilder;
pub use compression::Compression;
use compression::Strictness;
pub use header::{Attributes, BatchHeader, next_sequence};
pub use marker::{Marker, Outcome};
pub use record::{Header, Payload, Record, RecordView};

use crate::FrameWriter;

const MAGIC: i8 = 2;
/// The base offset and the length field, which the length does not count.
const PREFIX_LEN: usize = 12;
const MAGIC_POSITION: usize = 16;
/// The smallest length of any format, which is that of format 0.
const MIN_LENGTH: usize = 14;

/// Bytes that are not a valid record batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// The length field cannot be right.
    #[error("a batch claims an impossible length of {0} bytes")]
    BadLength(i32),
    /// The batch is not in format 2.
    #[error("a batch has format {0}, and only format 2 is supported")]
    BadMagic(i8),
    /// The contents do not match the checksum.
    #[error("a batch's checksum is {computed:#010x}, but it says {stored:#010x}")]
    BadChecksum {
        /// The checksum in the header.
        stored: u32,
        /// The checksum of the contents.
        computed: u32,
    },
    /// The attributes name no known codec.
    #[error("a batch has the unknown compression type {0}")]
    UnknownCompression(u8),
    /// The codec refused the data.
    #[error("a batch's {0:?} data is damaged: {1}")]
    Codec(Compression, String),
    /// The records are larger than the reader allows.
    #[error("a batch decompresses to more than {0} bytes")]
    TooLarge(usize),
    /// The records do not follow the format, or do not fit their header.
    #[error("a batch's records are malformed: {0}")]
    BadRecord(&'static str),
}

/// A record batch: an owned header, and its records as the possibly compressed bytes they came in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    header: BatchHeader,
    checksum: u32,
    body: Bytes,
}

impl Batch {
    /// The size of a batch with no records.
    pub const HEADER_LEN: usize = 61;

    /// Joins a header to encoded records, with the right checksum.
    pub fn new(header: BatchHeader, body: Bytes) -> Self {
        let checksum = checksum(&header, &body);
        Self { header, checksum, body }
    }

    /// Takes a batch from the front of `bytes`, without checking its checksum or records.
    ///
    /// Gives `None` if no whole batch is left: a fetch may end in part of one.
    pub fn take(bytes: &mut Bytes) -> Result<Option<Self>, BatchError> {
        let Some(&[.., l0, l1, l2, l3]) = bytes.first_chunk::<PREFIX_LEN>() else {
            return Ok(None);
        };
        let claimed = i32::from_be_bytes([l0, l1, l2, l3]);
        let size = match usize::try_from(claimed) {
            Ok(length @ MIN_LENGTH..) => PREFIX_LEN + length,
            _ => return Err(BatchError::BadLength(claimed)),
        };
        match bytes.get(MAGIC_POSITION).map(|&magic| magic as i8) {
            Some(magic) if !(0..=MAGIC).contains(&magic) => {
                return Err(BatchError::BadMagic(magic));
            }
            _ if size > bytes.len() => return Ok(None),
            Some(magic @ ..MAGIC) => return Err(BatchError::BadMagic(magic)),
            _ if size < Self::HEADER_LEN => return Err(BatchError::BadLength(claimed)),
            _ => {}
        }
        let mut body = bytes.split_to(size);
        let (header, checksum) = BatchHeader::read(&body);
        body.advance(Self::HEADER_LEN);
        Ok(Some(Self { header, checksum, body }))
    }

    /// Checks the contents against the checksum.
    pub fn verify(&self) -> Result<(), BatchError> {
        let (stored, computed) = (self.checksum, checksum(&self.header, &self.body));
        if stored != computed {
            return Err(BatchError::BadChecksum { stored, computed });
        }
        Ok(())
    }

    /// The batch's header.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// The records, encoded and possibly compressed.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The encoded size, header included.
    pub fn size(&self) -> usize {
        Self::HEADER_LEN + self.body.len()
    }

    /// Sets the two fields that a leader assigns, which the checksum does not cover.
    pub fn place(&mut self, base_offset: i64, leader_epoch: i32) {
        self.header.base_offset = base_offset;
        self.header.leader_epoch = leader_epoch;
    }

    /// Changes any fields of the header, and renews the checksum.
    #[must_use]
    pub fn with_header(mut self, change: impl FnOnce(&mut BatchHeader)) -> Self {
        change(&mut self.header);
        Self::new(self.header, self.body)
    }

    /// Moves the records to an allocation of their own, releasing the buffer they were part of.
    pub fn detach(&mut self) {
        self.body = Bytes::copy_from_slice(&self.body);
    }

    /// Decompresses the records, to at most `limit` bytes.
    pub fn payload(&self, limit: usize) -> Result<Payload, BatchError> {
        self.decompress(limit, Strictness::Lenient)
    }

    /// Like [`payload`](Self::payload), but refuses what Kafka does not accept from a producer.
    pub fn strict_payload(&self, limit: usize) -> Result<Payload, BatchError> {
        self.decompress(limit, Strictness::Strict)
    }

    fn decompress(&self, limit: usize, strictness: Strictness) -> Result<Payload, BatchError> {
        let codec = self.header.attributes.compression()?;
        Ok(Payload::new(self.header, codec.decompress(&self.body, limit, strictness)?))
    }

    /// Decodes the records, which may decompress to at most `limit` bytes.
    pub fn records(&self, limit: usize) -> Result<Vec<Record>, BatchError> {
        self.payload(limit)?.to_records()
    }

    /// Appends the batch to `buffer`.
    pub fn write(&self, buffer: &mut BytesMut) {
        buffer.put_slice(&self.header.encode(self.body.len(), self.checksum));
        buffer.put_slice(&self.body);
    }

    /// Appends the batch to `frame`, sharing its records if they are large.
    pub fn share(&self, frame: &mut FrameWriter) {
        let header = self.header.encode(self.body.len(), self.checksum);
        frame.buffer().put_slice(&header);
        frame.share(&self.body);
    }

    /// Like [`share`](Self::share), for no more than the first `length` bytes.
    pub fn share_start(&self, frame: &mut FrameWriter, length: usize) {
        let header = self.header.encode(self.body.len(), self.checksum);
        frame.buffer().put_slice(&header[..length.min(header.len())]);
        frame.share(&self.body.slice(..length.saturating_sub(header.len()).min(self.body.len())));
    }

    /// The batch as it goes on the wire.
    pub fn to_bytes(&self) -> Bytes {
        let mut buffer = BytesMut::with_capacity(self.size());
        self.write(&mut buffer);
        buffer.freeze()
    }
}

fn checksum(header: &BatchHeader, body: &[u8]) -> u32 {
    let header = header.encode(body.len(), 0);
    crc32c::crc32c_append(crc32c::crc32c(&header[header::CHECKED_FROM..]), body)
}
