//! A disk in memory, with which ktrial's own simulations and fuzz targets reach the journal.

use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::disk::{Content, Disk};

/// Keeps a journal for one cluster after another. Clones share it. This is not a stable API.
#[derive(Clone, Debug, Default)]
pub struct MemoryDisk(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    journal: Option<Vec<u8>>,
    capacity: Option<usize>,
}

impl MemoryDisk {
    /// A disk whose journal has these bytes.
    pub fn holding(journal: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(Contents { journal: Some(journal), capacity: None })))
    }

    /// The bytes that a crash would leave now.
    pub fn journal(&self) -> Vec<u8> {
        self.contents().journal.clone().unwrap_or_default()
    }

    /// Makes the disk full once the journal has this many bytes, or with `None` never.
    pub fn set_capacity(&self, capacity: Option<usize>) {
        self.contents().capacity = capacity;
    }

    /// Any bytes are a possible state of a disk, so a panic cannot leave these invalid.
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Disk for MemoryDisk {
    fn path(&self) -> &Path {
        Path::new("in memory")
    }

    fn read(&mut self) -> io::Result<Option<Box<dyn Read + '_>>> {
        let Some(journal) = self.contents().journal.clone() else { return Ok(None) };
        Ok(Some(Box::new(Cursor::new(journal))))
    }

    fn truncate(&mut self, length: u64) -> io::Result<u64> {
        let mut contents = self.contents();
        let journal = contents.journal.as_mut().ok_or(ErrorKind::NotFound)?;
        let excess = (journal.len() as u64).saturating_sub(length);
        journal.truncate(length as usize);
        Ok(excess)
    }

    fn write_at(&mut self, position: u64, bytes: &[u8]) -> io::Result<()> {
        let Contents { journal, capacity } = &mut *self.contents();
        let journal = journal.as_mut().ok_or(ErrorKind::NotFound)?;
        let start = position as usize;
        let fitting = bytes.len().min(capacity.unwrap_or(usize::MAX).saturating_sub(start));
        journal.resize(journal.len().max(start + fitting), 0);
        journal[start..start + fitting].copy_from_slice(&bytes[..fitting]);
        if fitting < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn replace(&mut self, content: Content<'_>) -> io::Result<u64> {
        let mut draft = Vec::new();
        content(&mut draft)?;
        let (length, mut contents) = (draft.len(), self.contents());
        if contents.capacity.is_some_and(|capacity| length > capacity) {
            return Err(ErrorKind::StorageFull.into());
        }
        contents.journal = Some(draft);
        Ok(length as u64)
    }
}
