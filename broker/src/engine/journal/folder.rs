//! A data folder in the file system.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::disk::{Content, Disk};
use crate::error::{Error, Result};

const LOCK: &str = "lock";
const JOURNAL: &str = "journal";
const DRAFT: &str = "journal.new";

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    /// `None` until the folder has one.
    journal: Option<File>,
    _lock: File,
}

impl Folder {
    /// Creates the folder if need be, and keeps other clusters out of it until this is dropped.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::lock(path).map_err(|error| Error::data_dir(path, error))
    }

    fn lock(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(
                "another ktrial is using it; stop that one, or choose another folder",
            ),
            TryLockError::Error(error) => error,
        })?;
        let journal = match File::options().read(true).write(true).open(path.join(JOURNAL)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        Ok(Self { path: path.to_owned(), journal, _lock: lock })
    }

    fn journal(&mut self) -> io::Result<&mut File> {
        self.journal.as_mut().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn replace_through(&mut self, draft_path: &Path, content: Content<'_>) -> io::Result<u64> {
        let mut options = File::options();
        let mut draft =
            options.read(true).write(true).create(true).truncate(true).open(draft_path)?;
        content(&mut draft)?;
        draft.sync_data()?;
        let length = draft.stream_position()?;
        fs::rename(draft_path, self.path.join(JOURNAL))?;
        self.journal = Some(draft);
        Ok(length)
    }
}

impl Disk for Folder {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self) -> io::Result<Option<Box<dyn Read + '_>>> {
        let Some(journal) = &mut self.journal else { return Ok(None) };
        journal.rewind()?;
        Ok(Some(Box::new(BufReader::new(journal))))
    }

    fn truncate(&mut self, length: u64) -> io::Result<u64> {
        let journal = self.journal()?;
        let excess = journal.metadata()?.len().saturating_sub(length);
        if excess > 0 {
            journal.set_len(length)?;
        }
        Ok(excess)
    }

    fn write_at(&mut self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let journal = self.journal()?;
        journal.seek(SeekFrom::Start(position))?;
        journal.write_all(bytes)
    }

    fn replace(&mut self, content: Content<'_>) -> io::Result<u64> {
        let draft_path = self.path.join(DRAFT);
        self.replace_through(&draft_path, content).inspect_err(|_| _ = fs::remove_file(&draft_path))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.journal.as_ref().map(File::sync_data) {
            tracing::error!(%error, "the journal may not have reached the disk");
        }
    }
}
