//! One file's place, and how a file is known again.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

const HEAD_BYTES: u64 = 1024;

/// A device and an inode.
pub(super) type FileId = (u64, u64);

pub(super) fn id_of(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

/// An entry of the position file. Flume's are the same, without `head`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) inode: u64,
    pub(super) pos: u64,
    pub(super) file: String,
    /// A checksum of the first bytes that were read. It tells a renamed file from a new one that
    /// has its inode, and notices a truncation even if the file has grown again.
    #[serde(default)]
    pub(super) head: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Cursor {
    pub(super) path: PathBuf,
    pub(super) position: Position,
    /// Open while the file is active, so that it can be drained after it is moved or deleted.
    pub(super) file: Option<File>,
    /// The length and modification time when it was last looked at.
    pub(super) seen: (u64, Option<SystemTime>),
    pub(super) changed_at: Instant,
}

impl Position {
    /// Whether `file` still begins with what was read up to this position.
    pub(super) fn fits(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.len() >= self.pos
            && (self.head.is_none() || self.head == Some(head(file, self.pos)?)))
    }

    pub(super) fn moved_to(&self, pos: u64, file: &File) -> io::Result<Self> {
        Ok(Self { pos, head: Some(head(file, pos)?), ..self.clone() })
    }
}

fn head(file: &File, pos: u64) -> io::Result<u32> {
    let mut bytes = vec![0; pos.min(HEAD_BYTES) as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(crc32c::crc32c(&bytes))
}
