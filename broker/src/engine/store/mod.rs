//! Keeping the logs on disk. The coordinators need nothing more, since they replay theirs.
//!
//! Each change is appended to one journal before any answer tells of it.

mod entry;
mod frames;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::BytesMut;

use self::entry::Entry;
use crate::core::env::Env;
use crate::core::log::{InternalTopic, LogEvent};
use crate::{Error, Result};

const JOURNAL: &str = "journal";
const DRAFT: &str = "journal.new";
const PRODUCER_IDS_RESERVED: i64 = 1000;
/// A smaller journal is not worth rewriting.
const LEAST_REWRITTEN: u64 = 64 << 10;
const REWRITE_CHUNK: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Store {
    folder: PathBuf,
    _lock: File,
    /// `None` until the first write, and whenever the journal must be written afresh.
    journal: Option<File>,
    /// The length of the journal's whole frames.
    length: u64,
    /// What a failed write has left to be written.
    unwritten: BytesMut,
    reserved_producer_ids: i64,
    /// Why the disk is behind the memory, if it is.
    failure: Option<String>,
}

impl Store {
    /// Fills `env` with what the folder holds. A folder that is refused is left as it was.
    pub(crate) fn open(folder: &Path, env: &mut Env) -> Result<Self> {
        let refusal = |problem: &dyn ToString| Error::DataDir {
            path: folder.to_owned(),
            problem: problem.to_string(),
        };
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::options().create(true).append(true).open(folder.join("lock")));
        let lock = lock.map_err(|error| refusal(&error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                refusal(&"another ktrial is using it; stop that one, or choose another folder")
            }
            TryLockError::Error(error) => refusal(&error),
        })?;
        let journal = match File::options().read(true).write(true).open(folder.join(JOURNAL)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened.map_err(|error| refusal(&error))?),
        };
        let mut length = 0;
        if let Some(journal) = &journal {
            let replay = |frame| entry::replay(env, frame).is_some();
            length =
                frames::read(BufReader::new(journal), replay).map_err(|error| refusal(&error))?;
            check_shards(env).map_err(|problem| refusal(&problem))?;
            cut_torn_tail(journal, length).map_err(|error| refusal(&error))?;
            // Nothing that was replayed is news.
            while env.logs.next_event().is_some() {}
        }
        let (folder, unwritten) = (folder.to_owned(), BytesMut::new());
        Ok(Self {
            folder,
            _lock: lock,
            journal,
            length,
            unwritten,
            reserved_producer_ids: 0,
            failure: None,
        })
    }

    /// Fails while the disk lacks something that the memory has.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(Error::DataDir {
                path: self.folder.clone(),
                problem: format!("{failure}; make room on its disk"),
            }),
            None => Ok(()),
        }
    }

    /// Has the next save replace all that is stored.
    pub(crate) fn start_over(&mut self) {
        self.journal = None;
    }

    /// Writes `events`, which have made `env` what it is, after whatever an earlier call could not.
    pub(crate) fn save<'a>(&mut self, events: impl Iterator<Item = &'a LogEvent>, env: &Env) {
        let mut has_shrunk = false;
        for event in events {
            has_shrunk |= matches!(event, LogEvent::Cleaned(_) | LogEvent::TopicDeleted { .. });
            let entry = match event {
                LogEvent::TopicChanged(name) => env.logs.topic(name).ok().map(Entry::Topic),
                LogEvent::TopicDeleted { name, .. } => Some(Entry::TopicDeleted(name)),
                LogEvent::Appended(partition, batch) => Some(Entry::Batch(partition, batch)),
                LogEvent::Cleaned(id) | LogEvent::LeaderChanged(id) => {
                    env.logs.partition(id).ok().map(Entry::Position)
                }
            };
            entry.into_iter().for_each(|entry| entry.put(&mut self.unwritten));
        }
        if env.ids.next_producer_id() > self.reserved_producer_ids {
            self.reserved_producer_ids = env.ids.next_producer_id() + PRODUCER_IDS_RESERVED;
            Entry::ProducerIds(self.reserved_producer_ids).put(&mut self.unwritten);
        }
        let is_mostly_waste =
            || self.length > LEAST_REWRITTEN.max(2 * env.logs.stored_bytes() as u64);
        // A rewrite that finds no room may still leave room to append.
        let saved = if self.journal.is_none() || has_shrunk && is_mostly_waste() {
            self.rewrite(env)
                .or_else(|error| if self.journal.is_some() { self.append() } else { Err(error) })
        } else {
            self.append()
        };
        if let (Err(error), None) = (&saved, &self.failure) {
            tracing::error!(%error, "the data folder cannot be written; refusing requests until it can");
        }
        self.failure = saved.err().map(|error| error.to_string());
    }

    /// A retry writes the same bytes to the same place, so a failure leaves only a torn tail.
    fn append(&mut self) -> io::Result<()> {
        if let Some(journal) = self.journal.as_mut().filter(|_| !self.unwritten.is_empty()) {
            journal.seek(SeekFrom::Start(self.length))?;
            journal.write_all(&self.unwritten)?;
            self.length += self.unwritten.len() as u64;
            self.unwritten.clear();
        }
        Ok(())
    }

    fn rewrite(&mut self, env: &Env) -> io::Result<()> {
        let path = self.folder.join(DRAFT);
        let mut draft = File::create(&path)?;
        let written = self.write_snapshot(env, &mut draft).and_then(|()| draft.sync_data());
        let length = written.and_then(|()| draft.stream_position());
        self.length = length
            .and_then(|length| fs::rename(&path, self.folder.join(JOURNAL)).map(|()| length))
            .inspect_err(|_| _ = fs::remove_file(&path))?;
        self.journal = Some(draft);
        self.unwritten.clear();
        Ok(())
    }

    fn write_snapshot(&self, env: &Env, file: &mut File) -> io::Result<()> {
        let logs =
            env.logs.partitions().filter(|log| log.end_offset() > 0 || log.leadership.epoch() > 0);
        let logs = logs.flat_map(|log| {
            let batches = log.batches().map(|batch| Entry::Batch(&log.id, batch));
            batches.chain([Entry::Position(log), Entry::Producers(log)])
        });
        let mut buffer = BytesMut::new();
        frames::put_heading(&mut buffer);
        Entry::ProducerIds(self.reserved_producer_ids).put(&mut buffer);
        for entry in env.logs.topics().map(Entry::Topic).chain(logs) {
            entry.put(&mut buffer);
            if buffer.len() >= REWRITE_CHUNK {
                file.write_all(&buffer.split())?;
            }
        }
        file.write_all(&buffer)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.journal.as_ref().map(File::sync_data) {
            tracing::error!(%error, "the journal may not have reached the disk");
        }
    }
}

/// Ids are placed by a hash, so with another number of partitions their state would not be found.
fn check_shards(env: &Env) -> Result<(), String> {
    InternalTopic::ALL.into_iter().try_for_each(|internal| {
        let (name, wanted) = (internal.name(), env.state_partition_count(internal) as usize);
        match env.logs.topic(name).map(|topic| topic.partitions.len()) {
            Ok(stored) if stored != wanted => {
                Err(format!("its {name} has {stored} partitions; set that number, not {wanted}"))
            }
            _ => Ok(()),
        }
    })
}

fn cut_torn_tail(journal: &File, length: u64) -> io::Result<()> {
    let torn = journal.metadata()?.len().saturating_sub(length);
    if torn > 0 {
        tracing::warn!(bytes = torn, "cutting a torn write off the end of the journal");
        journal.set_len(length)?;
    }
    Ok(())
}
