//! A disk in memory, with which ktrial's own simulations and fuzz targets reach the journal.

use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::disk::Disk;
use super::file::JOURNAL;

/// Keeps a journal for one cluster after another. Clones share it. This is not a stable API.
#[derive(Clone, Debug, Default)]
pub struct MemoryDisk(Arc<Mutex<Contents>>);

/// Something that was done to a [`MemoryDisk`]. This is not a stable API.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each is the system call of that name")]
pub enum DiskOperation {
    Write { file: String, position: usize, bytes: Arc<[u8]> },
    Truncate { file: String, length: usize },
    Sync { file: String },
    Rename { from: String, to: String },
    Remove { file: String },
    SyncNames,
}

#[derive(Debug, Default)]
struct Contents {
    files: BTreeMap<String, Vec<u8>>,
    operations: Vec<DiskOperation>,
    capacity: Option<usize>,
}

impl MemoryDisk {
    /// A disk whose journal has these bytes.
    pub fn holding(journal: Vec<u8>) -> Self {
        let disk = Self::default();
        disk.contents().files.insert(JOURNAL.to_owned(), journal);
        disk
    }

    /// The bytes that killing the process would leave now.
    pub fn journal(&self) -> Vec<u8> {
        self.file(JOURNAL).unwrap_or_default()
    }

    /// The bytes of any file.
    pub fn file(&self, name: &str) -> Option<Vec<u8>> {
        self.contents().files.get(name).cloned()
    }

    /// Lets no file grow past this many bytes, as if the disk were full, or with `None` any.
    pub fn set_capacity(&self, capacity: Option<usize>) {
        self.contents().capacity = capacity;
    }

    /// All that has been done, from which a test can work out what a crash may leave.
    pub fn operations(&self) -> Vec<DiskOperation> {
        self.contents().operations.clone()
    }

    /// The length of [`operations`](Self::operations).
    pub fn operation_count(&self) -> usize {
        self.contents().operations.len()
    }

    /// Does one more thing to the disk, however full it is.
    pub fn apply(&self, operation: DiskOperation) {
        let Contents { files, operations, .. } = &mut *self.contents();
        match &operation {
            DiskOperation::Write { file, position, bytes } => {
                let (file, end) = (files.entry(file.clone()).or_default(), position + bytes.len());
                file.resize(file.len().max(end), 0);
                file[*position..end].copy_from_slice(bytes);
            }
            DiskOperation::Truncate { file, length } => {
                files.entry(file.clone()).or_default().resize(*length, 0);
            }
            DiskOperation::Rename { from, to } => {
                let renamed = files.remove(from);
                files.extend(renamed.map(|bytes| (to.clone(), bytes)));
            }
            DiskOperation::Remove { file } => _ = files.remove(file),
            DiskOperation::Sync { .. } | DiskOperation::SyncNames => {}
        }
        operations.push(operation);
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

    fn read(&mut self, file: &str, position: u64) -> io::Result<Option<Box<dyn Read + '_>>> {
        let Some(mut bytes) = self.file(file).map(Cursor::new) else { return Ok(None) };
        bytes.set_position(position);
        Ok(Some(Box::new(bytes)))
    }

    fn write_at(&mut self, file: &str, position: u64, bytes: &[u8]) -> io::Result<()> {
        let (file, position) = (file.to_owned(), position as usize);
        let room = self.contents().capacity.unwrap_or(usize::MAX).saturating_sub(position);
        let fitting = &bytes[..bytes.len().min(room)];
        self.apply(DiskOperation::Write { file, position, bytes: fitting.into() });
        if fitting.len() < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&mut self, file: &str, length: u64) -> io::Result<()> {
        self.apply(DiskOperation::Truncate { file: file.to_owned(), length: length as usize });
        Ok(())
    }

    fn sync(&mut self, file: &str) -> io::Result<()> {
        self.apply(DiskOperation::Sync { file: file.to_owned() });
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        self.apply(DiskOperation::Rename { from: from.to_owned(), to: to.to_owned() });
        Ok(())
    }

    fn remove(&mut self, file: &str) -> io::Result<()> {
        self.apply(DiskOperation::Remove { file: file.to_owned() });
        Ok(())
    }

    fn sync_names(&mut self) -> io::Result<()> {
        self.apply(DiskOperation::SyncNames);
        Ok(())
    }
}
