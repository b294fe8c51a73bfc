//! The journal's bytes: a heading, and then checksummed frames. docs/storage.md has the format.

use std::io::{self, Read};

use bytes::{BufMut, Bytes, BytesMut};
use crc32c::crc32c;

use super::problem::Problem;

const MAGIC: &[u8; 8] = b"ktrial\r\n";
pub(super) const FORMAT: u32 = 3;
/// The first format with commits and sync marks.
pub(super) const FIRST_WITH_COMMITS: u32 = 3;
const HEADING_LEN: usize = 12;
pub(super) const PREFIX_LEN: usize = 12;
const SYNC_MARK: u8 = 7;
const SYNC_MARK_LEN: usize = PREFIX_LEN + 9;

pub(super) fn put_heading(out: &mut BytesMut) {
    out.put_slice(MAGIC);
    out.put_u32(FORMAT);
}

/// The prefix has a checksum of its own, so that a damaged length is never followed.
pub(super) fn put_frame(out: &mut BytesMut, content: impl FnOnce(&mut BytesMut)) {
    let start = out.len();
    out.put_bytes(0, PREFIX_LEN);
    content(out);
    let (prefix, payload) = out[start..].split_at_mut(PREFIX_LEN);
    let (mut fields, mut seal) = prefix.split_at_mut(8);
    let described = [payload.len() as u32, crc32c(payload)].map(u32::to_be_bytes).concat();
    fields.put_slice(&described);
    seal.put_u32(crc32c(&described));
}

/// The frame which says that all before it has been synced. It holds its own position, so that a
/// record whose value is a journal does not pass for one.
pub(super) fn sync_mark(position: u64) -> BytesMut {
    let mut mark = BytesMut::new();
    put_frame(&mut mark, |out| {
        out.put_u8(SYNC_MARK);
        out.put_u64(position);
    });
    mark
}

/// Reads a journal's frames, up to the first that is not whole.
pub(super) struct Frames<R> {
    file: R,
    pub(super) format: u32,
    /// Where the last whole frame ends.
    pub(super) position: u64,
}

pub(super) enum Frame {
    Entry(Bytes),
    SyncMark,
}

impl<R: Read> Frames<R> {
    pub(super) fn open(mut file: R) -> Result<Self, Problem> {
        let heading = up_to(&mut file, HEADING_LEN)?;
        let format = heading.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok());
        match format.map(u32::from_be_bytes) {
            Some(format @ 1..=FORMAT) => Ok(Self { file, format, position: HEADING_LEN as u64 }),
            Some(stored) if stored > FORMAT => Err(Problem::Newer { stored, known: FORMAT }),
            _ => Err(Problem::Foreign),
        }
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Frame>> {
        let Some((length, checksum)) = described(&up_to(&mut self.file, PREFIX_LEN)?) else {
            return Ok(None);
        };
        let payload = up_to(&mut self.file, length)?;
        if payload.len() < length || crc32c(&payload) != checksum {
            return Ok(None);
        }
        self.position += (PREFIX_LEN + length) as u64;
        let is_mark = payload.first() == Some(&SYNC_MARK);
        Ok(Some(if is_mark { Frame::SyncMark } else { Frame::Entry(payload.into()) }))
    }
}

/// Whether a crash can have left `tail`, which is all that follows the last whole commit.
pub(super) fn could_be_unfinished(format: u32, position: u64, tail: &[u8]) -> bool {
    if format < FIRST_WITH_COMMITS {
        // Nothing says what was synced, so only the last frame is given the benefit of the doubt.
        return !tail.windows(PREFIX_LEN).skip(1).any(|prefix| described(prefix).is_some());
    }
    // A power cut may lose any writes since the last sync, and keep later ones.
    let is_mark =
        |(at, bytes): (u64, &[u8])| bytes.ends_with(&at.to_be_bytes()) && *bytes == sync_mark(at);
    !(position..).zip(tail.windows(SYNC_MARK_LEN)).any(is_mark)
}

fn described(prefix: &[u8]) -> Option<(usize, u32)> {
    let word = |at: usize| Some(u32::from_be_bytes(*prefix.get(at..)?.first_chunk()?));
    (word(8)? == crc32c(&prefix[..8])).then_some((word(0)? as usize, word(4)?))
}

fn up_to(file: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(2 << 20));
    file.take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
}
