//! What the journal needs of the place where it is kept.

use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::path::Path;

/// Writes a whole journal.
pub(crate) type Content<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// A place for the bytes of one journal.
pub(crate) trait Disk: Debug + Send {
    /// What errors call this place.
    fn path(&self) -> &Path;

    /// The journal from its start, or `None` if there is none yet.
    fn read(&mut self) -> io::Result<Option<Box<dyn Read + '_>>>;

    /// Cuts the journal to at most `length` bytes, and says how many bytes went.
    fn truncate(&mut self, length: u64) -> io::Result<u64>;

    /// A write that fails may leave any first part of `bytes` behind.
    fn write_at(&mut self, position: u64, bytes: &[u8]) -> io::Result<()>;

    /// Puts a new journal in the old one's place, and gives its length. If that fails, the old one
    /// stays as it was.
    fn replace(&mut self, content: Content<'_>) -> io::Result<u64>;
}
