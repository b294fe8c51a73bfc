//! The latest checkpoint of a job, on disk.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use ktrial_client::{Offsets, TopicPartition};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SinkState;
use crate::{Error, Result, disk};

const FORMAT: u64 = 1;

#[derive(Debug, Default)]
pub(super) struct Checkpoint {
    /// The next record to read of each input partition.
    pub(super) offsets: Offsets,
    pub(super) sinks: Vec<SinkState>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    offsets: Vec<(String, i32, i64)>,
    sinks: Vec<SinkState>,
}

#[derive(Debug)]
pub(super) struct Store {
    folder: PathBuf,
    /// Two jobs on one folder would each commit the same input.
    lock: Option<File>,
}

impl Store {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), lock: None }
    }

    /// Claims the folder until the store is dropped.
    pub(super) fn lock(&mut self) -> Result<()> {
        let folder = &self.folder;
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
        let lock = self.lock.insert(lock.map_err(Error::io(folder))?);
        lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::Error(error) => Error::io(folder)(error),
            TryLockError::WouldBlock => {
                Error::usage(format!("another job is using {}; stop it first", folder.display()))
            }
        })
    }

    pub(super) fn load(&self) -> Result<Checkpoint> {
        let Some(json) = disk::load::<Value>(&self.path())? else {
            return Ok(Checkpoint::default());
        };
        let unreadable = |reason| Error::Unreadable { path: self.path(), reason };
        if let Some(format) = json["format"].as_u64().filter(|&format| format != FORMAT) {
            return Err(unreadable(format!("its format is {format}, which needs a newer release")));
        }
        let stored = Stored::deserialize(json).map_err(|error| unreadable(error.to_string()))?;
        let offsets = stored.offsets.into_iter();
        let offsets =
            offsets.map(|(topic, index, offset)| (TopicPartition::new(topic, index), offset));
        Ok(Checkpoint { offsets: offsets.collect(), sinks: stored.sinks })
    }

    pub(super) fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        let offsets = checkpoint.offsets.iter();
        let offsets = offsets.map(|(at, &offset)| (at.topic().to_owned(), at.partition(), offset));
        let sinks = checkpoint.sinks.clone();
        disk::save(&self.path(), &Stored { format: FORMAT, offsets: offsets.collect(), sinks })
    }

    fn path(&self) -> PathBuf {
        self.folder.join("checkpoint.json")
    }
}
