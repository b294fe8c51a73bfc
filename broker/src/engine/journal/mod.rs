//! Keeping the logs on disk. The coordinators need nothing more, since they replay theirs.
//!
//! The changes of each step are appended to one journal, as one commit, before any answer tells of
//! them. So whatever a crash leaves of the journal is a state that the cluster has really been in.

mod credentials;
mod disk;
mod entry;
mod file;
mod folder;
mod frames;
mod memory;
mod metadata;
mod problem;
mod replay;
mod snapshot;

use std::io;

use bytes::BytesMut;

pub(crate) use self::disk::Disk;
use self::entry::{Commit, Entry};
use self::file::JournalFile;
pub(crate) use self::folder::Folder;
pub use self::memory::{DiskOperation, MemoryDisk};
use self::problem::Problem;
use self::replay::{Replayed, replay};
use crate::core::env::Env;
use crate::core::types::Millis;
use crate::error::{Error, Result};

/// A smaller journal is not worth rewriting.
const LEAST_REWRITTEN: u64 = 64 << 10;

#[derive(Debug)]
pub(crate) struct Journal {
    file: JournalFile,
    /// Whether the file cannot be appended to: it is missing, has an old format, or failed to sync.
    must_rewrite: bool,
    /// The commits that the disk has not taken yet.
    unwritten: BytesMut,
    /// Whether `unwritten` holds something that not even a power cut may undo.
    must_sync: bool,
    last_commit: Commit,
    reserved_producer_ids: i64,
    /// The size of the logs at the last commit.
    stored_bytes: usize,
    /// How many bytes have been appended, or removed from the logs, since the waste was measured.
    turnover: u64,
    /// Why the last write failed, if it did.
    failure: Option<String>,
}

impl Journal {
    /// Fills `env` with what the disk holds, and puts it at the time of the last change. A disk that
    /// is refused is left as it was.
    pub(crate) fn open(disk: Box<dyn Disk>, env: &mut Env) -> Result<Self> {
        let path = disk.path().to_owned();
        Self::recover(disk, env).map_err(|problem| Error::data_dir(&path, problem))
    }

    fn recover(mut disk: Box<dyn Disk>, env: &mut Env) -> Result<Self, Problem> {
        let (file, must_rewrite) = match replay(&mut *disk, env)? {
            Some(Replayed { format, length, tail }) => {
                (JournalFile::resume(disk, length, &tail)?, format < frames::FORMAT)
            }
            None => (JournalFile::absent(disk), true),
        };
        // The logs keep their changes from here on.
        env.logs.take_changes();
        Ok(Self {
            turnover: file.length(),
            file,
            must_rewrite,
            unwritten: BytesMut::new(),
            must_sync: false,
            last_commit: Commit::of(env),
            reserved_producer_ids: env.ids.next_producer_id(),
            stored_bytes: env.logs.stored_bytes(),
            failure: None,
        })
    }

    /// The most that a batch of a topic takes in the journal.
    pub(crate) fn room_for_batch(topic: &str, size: usize) -> usize {
        entry::batch_frame_size(topic, size)
    }

    /// Whether the disk lacks something that the memory has.
    pub(crate) fn is_behind(&self) -> bool {
        self.must_rewrite || !self.unwritten.is_empty()
    }

    /// Fails if the last attempt to write did.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |why| Err(Error::data_dir(self.file.path(), why)))
    }

    /// Fails unless the disk has all that the memory has, and room for this many more bytes.
    pub(crate) fn check_room(&mut self, bytes: usize) -> Result<()> {
        if !self.is_behind() {
            let room = self.file.check_room(bytes);
            self.note(room);
        }
        self.check()
    }

    /// Stores `env` in the place of all that is stored. If that fails, the old state is kept.
    pub(crate) fn start_over(&mut self, env: &mut Env) -> Result<()> {
        env.logs.take_changes();
        let rewritten = self.rewrite(env);
        self.note(rewritten);
        self.check()
    }

    /// Writes what has changed in `env`, after whatever an earlier call could not.
    pub(crate) fn save(&mut self, env: &mut Env) {
        self.commit(env);
        if !self.is_behind() {
            return;
        }
        let saved = if self.must_rewrite {
            self.rewrite(env)
        } else if self.is_mostly_waste(env) {
            // A rewrite that finds no room may still leave room to append.
            self.rewrite(env).or_else(|error| match self.must_rewrite {
                true => Err(error),
                false => self.append(),
            })
        } else {
            self.append()
        };
        self.note(saved);
    }

    /// Stores the time, and makes all that is stored safe from a power cut.
    pub(crate) fn close(mut self, now: Millis) {
        if self.must_rewrite {
            return;
        }
        Entry::Commit(Commit { now, ..self.last_commit }).put(&mut self.unwritten);
        let appended = self.append();
        let closed = appended.and(self.file.sync()).and_then(|()| self.file.mark_if_due());
        self.note(closed);
    }

    fn commit(&mut self, env: &mut Env) {
        let start = self.unwritten.len();
        if env.ids.next_producer_id() > self.reserved_producer_ids {
            self.reserved_producer_ids = env.ids.end_of_producer_id_block();
            Entry::ProducerIds(self.reserved_producer_ids).put(&mut self.unwritten);
            // A producer may outlive a power cut, and another with its id would lose records to it.
            self.must_sync = true;
        }
        for change in env.logs.take_changes() {
            Entry::Change(change).put(&mut self.unwritten);
        }
        let (commit, last) = (Commit::of(env), self.last_commit);
        if self.unwritten.len() > start
            || (commit.clock_moved_by, commit.ids_drawn) != (last.clock_moved_by, last.ids_drawn)
        {
            Entry::Commit(commit).put(&mut self.unwritten);
            let removed = self.stored_bytes.saturating_sub(env.logs.stored_bytes());
            self.turnover += (self.unwritten.len() - start + removed) as u64;
            (self.last_commit, self.stored_bytes) = (commit, env.logs.stored_bytes());
        }
    }

    /// Measuring takes a pass over the logs, so it waits for a turnover that pays for one.
    fn is_mostly_waste(&mut self, env: &Env) -> bool {
        let length = self.file.length() + self.unwritten.len() as u64;
        if length <= LEAST_REWRITTEN || self.turnover < length / 8 {
            return false;
        }
        self.turnover = 0;
        length > 2 * snapshot::size(env)
    }

    fn append(&mut self) -> io::Result<()> {
        self.file.append(&self.unwritten)?;
        self.unwritten.clear();
        if std::mem::take(&mut self.must_sync) {
            // The system may drop what it has failed to sync, so a second try would prove nothing.
            self.file.sync().inspect_err(|_| self.must_rewrite = true)?;
        }
        Ok(())
    }

    fn rewrite(&mut self, env: &Env) -> io::Result<()> {
        self.file.replace(|sink| snapshot::write(env, sink))?;
        self.unwritten.clear();
        self.must_sync = false;
        self.last_commit = Commit::of(env);
        self.reserved_producer_ids = env.ids.end_of_producer_id_block();
        (self.stored_bytes, self.turnover) = (env.logs.stored_bytes(), 0);
        let synced = self.file.sync_name();
        self.must_rewrite = synced.is_err();
        synced
    }

    fn note(&mut self, written: io::Result<()>) {
        let failure = written.err().map(|error| Problem::from(error).to_string());
        if let (Some(failure), None) = (&failure, &self.failure) {
            tracing::error!("cannot write to {}: {failure}", self.file.path().display());
        }
        self.failure = failure;
    }
}
