//! What the journal needs of the place where it is kept.

use std::fmt::Debug;
use std::io::{self, Read};
use std::path::Path;

/// A folder of files. A power cut may undo any change to it that has not been synced.
pub(crate) trait Disk: Debug + Send {
    /// What errors call this place.
    fn path(&self) -> &Path;

    /// A file from `position` on, or `None` if there is no such file.
    fn read(&mut self, file: &str, position: u64) -> io::Result<Option<Box<dyn Read + '_>>>;

    /// Creates the file if need be. A write that fails may leave any first part of `bytes` behind.
    fn write_at(&mut self, file: &str, position: u64, bytes: &[u8]) -> io::Result<()>;

    fn truncate(&mut self, file: &str, length: u64) -> io::Result<()>;

    /// Makes a file's bytes safe from a power cut, but not its name.
    fn sync(&mut self, file: &str) -> io::Result<()>;

    /// Takes the place of any file that is called `to`.
    fn rename(&mut self, from: &str, to: &str) -> io::Result<()>;

    /// It is no error if there is no such file.
    fn remove(&mut self, file: &str) -> io::Result<()>;

    /// Makes the names of the files safe from a power cut.
    fn sync_names(&mut self) -> io::Result<()>;
}
