//! Kafka's four codecs, in pure Rust, with a cap on what they may expand to.

use std::io::{self, Read, Write};

use bytes::{Buf, BufMut, Bytes};

use super::BatchError;

/// The Java client frames snappy as the xerial library does; librdkafka sends one raw block.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_LEN: usize = 32 * 1024;

/// Where an LZ4 frame has its flags, and the flag that says that no block refers to an earlier one.
const LZ4_FLAGS_POSITION: usize = 4;
const LZ4_INDEPENDENT_BLOCKS: u8 = 0x20;

/// Whether to refuse data that can be read and that Kafka refuses. A data folder may hold some.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strictness {
    Lenient,
    Strict,
}

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// Not at all.
    #[default]
    None = 0,
    /// gzip.
    Gzip = 1,
    /// Snappy.
    Snappy = 2,
    /// LZ4, in its frame format.
    Lz4 = 3,
    /// Zstandard.
    Zstd = 4,
}

/// Why decompression stopped, before it is known for which codec and limit.
enum Failure {
    TooLarge,
    Damaged(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl Compression {
    /// Every codec, in order of id.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn compress(self, records: Vec<u8>) -> Result<Vec<u8>, BatchError> {
        let compressed = match self {
            Self::None => Ok(records),
            Self::Gzip => compress_gzip(&records),
            Self::Snappy => compress_snappy(&records),
            Self::Lz4 => compress_lz4(&records),
            Self::Zstd => Ok(ruzstd::encoding::compress_to_vec(
                &records[..],
                ruzstd::encoding::CompressionLevel::Fastest,
            )),
        };
        compressed.map_err(|error| BatchError::Codec(self, error.to_string()))
    }

    pub(super) fn decompress(
        self,
        body: &Bytes,
        limit: usize,
        strictness: Strictness,
    ) -> Result<Bytes, BatchError> {
        let mut output = Output { bytes: Vec::new(), limit, strictness };
        let outcome = match self {
            Self::None => return Ok(body.clone()),
            Self::Gzip => output.read_from(flate2::bufread::MultiGzDecoder::new(&body[..])),
            Self::Snappy => output.snappy(body),
            Self::Lz4 => output.lz4(body),
            Self::Zstd => output.zstd(body),
        };
        match outcome {
            Ok(()) => Ok(output.bytes.into()),
            Err(Failure::TooLarge) => Err(BatchError::TooLarge(limit)),
            Err(Failure::Damaged(reason)) => Err(BatchError::Codec(self, reason)),
        }
    }
}

fn compress_gzip(records: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(records)?;
    encoder.finish()
}

fn compress_snappy(records: &[u8]) -> io::Result<Vec<u8>> {
    let mut framed = [XERIAL_MAGIC, XERIAL_VERSIONS].concat();
    let mut encoder = snap::raw::Encoder::new();
    for block in records.chunks(XERIAL_BLOCK_LEN) {
        let block = encoder.compress_vec(block)?;
        framed.put_u32(block.len() as u32);
        framed.put_slice(&block);
    }
    Ok(framed)
}

fn compress_lz4(records: &[u8]) -> io::Result<Vec<u8>> {
    use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

    let format = FrameInfo::new().block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(format, Vec::new());
    encoder.write_all(records)?;
    Ok(encoder.finish()?)
}

struct Output {
    bytes: Vec<u8>,
    limit: usize,
    strictness: Strictness,
}

impl Output {
    fn room(&self) -> usize {
        self.limit.saturating_sub(self.bytes.len())
    }

    fn read_from(&mut self, decoder: impl Read) -> Result<(), Failure> {
        let one_too_many = (self.room() as u64).saturating_add(1);
        decoder.take(one_too_many).read_to_end(&mut self.bytes)?;
        if self.bytes.len() > self.limit {
            return Err(Failure::TooLarge);
        }
        Ok(())
    }

    fn snappy(&mut self, input: &[u8]) -> Result<(), Failure> {
        let Some(framed) = input.strip_prefix(XERIAL_MAGIC) else {
            return self.snappy_block(input);
        };
        let truncated = || io::Error::from(io::ErrorKind::UnexpectedEof);
        let mut blocks = framed.get(XERIAL_VERSIONS.len()..).ok_or_else(truncated)?;
        while !blocks.is_empty() {
            let length = blocks.try_get_u32()? as usize;
            self.snappy_block(blocks.split_off(..length).ok_or_else(truncated)?)?;
        }
        Ok(())
    }

    fn snappy_block(&mut self, block: &[u8]) -> Result<(), Failure> {
        let length = snap::raw::decompress_len(block)?;
        if length > self.room() {
            return Err(Failure::TooLarge);
        }
        let start = self.bytes.len();
        self.bytes.resize(start + length, 0);
        snap::raw::Decoder::new().decompress(block, &mut self.bytes[start..])?;
        Ok(())
    }

    /// The decoder stops at the end of a frame, and a batch may hold several.
    fn lz4(&mut self, input: &[u8]) -> Result<(), Failure> {
        let flags = input.get(LZ4_FLAGS_POSITION);
        if self.strictness == Strictness::Strict
            && flags.is_some_and(|flags| flags & LZ4_INDEPENDENT_BLOCKS == 0)
        {
            return Err(Failure::Damaged("Kafka reads only independent blocks".into()));
        }
        let mut decoder = lz4_flex::frame::FrameDecoder::new(input);
        while !decoder.get_ref().is_empty() {
            self.read_from(&mut decoder)?;
        }
        Ok(())
    }

    /// The decoder stops at the end of a frame, and a batch may hold several.
    fn zstd(&mut self, mut input: &[u8]) -> Result<(), Failure> {
        use ruzstd::decoding::errors::FrameDecoderError::{
            FailedToSkipFrame, ReadFrameHeaderError,
        };
        use ruzstd::decoding::errors::ReadFrameHeaderError::SkipFrame;
        use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

        while !input.is_empty() {
            // A fresh decoder grows with its output; a reused one reserves the claimed window.
            let mut decoder = FrameDecoder::new();
            match decoder.init(&mut input) {
                Err(ReadFrameHeaderError(SkipFrame { length, .. })) => {
                    input = input.get(length as usize..).ok_or(FailedToSkipFrame)?;
                    continue;
                }
                begun => begun?,
            }
            let one_too_many = BlockDecodingStrategy::UptoBytes(self.room().saturating_add(1));
            let finished = decoder.decode_blocks(&mut input, one_too_many)?;
            if !finished || decoder.can_collect() > self.room() {
                return Err(Failure::TooLarge);
            }
            decoder.collect_to_writer(&mut self.bytes)?;
            let claimed = decoder.get_checksum_from_data();
            if self.strictness == Strictness::Strict
                && claimed.is_some()
                && claimed != decoder.get_calculated_checksum()
            {
                return Err(Failure::Damaged("a frame does not match its checksum".into()));
            }
        }
        Ok(())
    }
}
