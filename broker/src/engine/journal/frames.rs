//! The journal file: a heading, and then checksummed frames. docs/storage.md has the format.

use std::io::{self, Read};

use bytes::{BufMut, Bytes, BytesMut};
use crc32c::crc32c;

const MAGIC: &[u8; 8] = b"ktrial\r\n";
pub(super) const FIRST_FORMAT: u32 = 1;
/// It has more kinds of frame, which an older release would take for damage.
pub(super) const FORMAT: u32 = 2;
pub(super) const HEADING_LEN: usize = 12;
const PREFIX_LEN: usize = 12;

/// Why a journal cannot be opened.
#[derive(Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error("its journal is not ktrial's; choose an empty folder")]
    Foreign,
    #[error("its journal has format {0}, and this release reads {FORMAT}; upgrade ktrial")]
    Newer(u32),
    #[error(
        "its journal is damaged at byte {0}; restore it, or cut it there to keep what came before"
    )]
    At(u64),
    #[error("its {topic} has {stored} partitions; set that number, not {wanted}")]
    PartitionCount { topic: &'static str, stored: usize, wanted: usize },
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub(super) fn put_heading(out: &mut BytesMut, format: u32) {
    out.put_slice(MAGIC);
    out.put_u32(format);
}

/// The prefix has a checksum of its own, so that a damaged length is not taken for a torn tail.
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

/// Hands each frame to `take`, which says whether it made sense. Gives the file's format, and the
/// length of the part of it that is whole.
pub(super) fn read(
    mut file: impl Read,
    mut take: impl FnMut(Bytes) -> bool,
) -> Result<(u32, u64), Damage> {
    let heading = up_to(&mut file, HEADING_LEN)?;
    let format = heading.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok());
    let format = match format.map(u32::from_be_bytes) {
        Some(known @ FIRST_FORMAT..=FORMAT) => known,
        Some(newer) if newer > FORMAT => return Err(Damage::Newer(newer)),
        _ => return Err(Damage::Foreign),
    };
    let mut position = HEADING_LEN as u64;
    while let Some((length, checksum)) = described(&up_to(&mut file, PREFIX_LEN)?) {
        let payload = up_to(&mut file, length)?;
        if payload.len() < length || crc32c(&payload) != checksum {
            break;
        }
        if !take(payload.into()) {
            return Err(Damage::At(position));
        }
        position += (PREFIX_LEN + length) as u64;
    }
    // A crash tears only the last write, so nothing whole can follow it.
    let rest = up_to(&mut file, usize::MAX)?;
    match rest.windows(PREFIX_LEN).any(|prefix| described(prefix).is_some()) {
        true => Err(Damage::At(position)),
        false => Ok((format, position)),
    }
}

fn described(prefix: &[u8]) -> Option<(usize, u32)> {
    let word = |at: usize| Some(u32::from_be_bytes(*prefix.get(at..)?.first_chunk()?));
    (word(8)? == crc32c(&prefix[..8])).then_some((word(0)? as usize, word(4)?))
}

fn up_to(file: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(2 << 20));
    file.take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
}
