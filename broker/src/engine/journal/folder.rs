//! A data folder in the file system.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::disk::Disk;
use super::problem::Problem;
use crate::error::{Error, Result};

const LOCK: &str = "lock";

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    files: BTreeMap<String, File>,
    /// The folder itself is locked, because a file can be deleted while it is open. On Windows a
    /// folder cannot be opened like this.
    #[cfg(unix)]
    folder: File,
    /// This is the lock that Windows and the first release respect.
    _lock: File,
}

impl Folder {
    /// Creates the folder if need be, and keeps other clusters out of it until this is dropped.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::lock(path).map_err(|problem| Error::data_dir(path, problem))
    }

    fn lock(path: &Path) -> Result<Self, Problem> {
        let locked = |file: File| match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(Problem::InUse),
            Err(TryLockError::Error(error)) => Err(error.into()),
        };
        fs::create_dir_all(path)?;
        Ok(Self {
            // The program may change its directory.
            path: std::path::absolute(path)?,
            files: BTreeMap::new(),
            #[cfg(unix)]
            folder: locked(File::open(path)?)?,
            _lock: locked(File::options().create(true).append(true).open(path.join(LOCK))?)?,
        })
    }

    /// Fails if the folder's path now leads to another folder, which may be another cluster's.
    fn path_of(&self, file: &str) -> io::Result<PathBuf> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;

            let identity = |folder: fs::Metadata| (folder.dev(), folder.ino());
            if fs::metadata(&self.path).ok().map(identity)
                != Some(identity(self.folder.metadata()?))
            {
                return Err(io::Error::other("it has been deleted or moved; start ktrial again"));
            }
        }
        Ok(self.path.join(file))
    }

    fn file(&mut self, name: &str, create: bool) -> io::Result<&File> {
        if !self.files.contains_key(name) {
            let mut options = File::options();
            options.read(true).write(true).create(create).truncate(false);
            self.files.insert(name.to_owned(), options.open(self.path_of(name)?)?);
        }
        Ok(&self.files[name])
    }
}

impl Disk for Folder {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self, file: &str, position: u64) -> io::Result<Option<Box<dyn Read + '_>>> {
        let Some(mut file) = if_found(self.file(file, false))? else { return Ok(None) };
        file.seek(SeekFrom::Start(position))?;
        Ok(Some(Box::new(BufReader::new(file))))
    }

    fn write_at(&mut self, file: &str, position: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.file(file, true)?;
        file.seek(SeekFrom::Start(position))?;
        file.write_all(bytes)
    }

    fn truncate(&mut self, file: &str, length: u64) -> io::Result<()> {
        self.file(file, false)?.set_len(length)
    }

    fn sync(&mut self, file: &str) -> io::Result<()> {
        self.file(file, false)?.sync_data()
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path_of(from)?, self.path_of(to)?)?;
        self.files.remove(to);
        let renamed = self.files.remove(from);
        self.files.extend(renamed.map(|file| (to.to_owned(), file)));
        Ok(())
    }

    fn remove(&mut self, file: &str) -> io::Result<()> {
        self.files.remove(file);
        if_found(fs::remove_file(self.path_of(file)?)).map(drop)
    }

    fn sync_names(&mut self) -> io::Result<()> {
        #[cfg(unix)]
        self.folder.sync_all()?;
        Ok(())
    }
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
