//! Keeping the logs on disk. The coordinators need nothing more, since they replay theirs.
//!
//! Each change is appended to one journal before any answer tells of it.

mod credentials;
mod disk;
mod entry;
mod folder;
mod frames;
mod memory;
mod metadata;

use std::io::{self, Write};

use bytes::BytesMut;

pub(crate) use self::disk::Disk;
use self::entry::Entry;
pub(crate) use self::folder::Folder;
use self::frames::Damage;
pub use self::memory::MemoryDisk;
use crate::core::env::Env;
use crate::core::log::{InternalTopic, LogEvent};
use crate::error::{Error, Result};

const PRODUCER_IDS_RESERVED: i64 = 1000;
/// A smaller journal is not worth rewriting.
const LEAST_REWRITTEN: u64 = 64 << 10;
const REWRITE_CHUNK: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Journal {
    disk: Box<dyn Disk>,
    /// Whether the disk has nothing to append to: it is new, or holds what a reset or a truncation
    /// has dropped.
    must_rewrite: bool,
    format: u32,
    /// The length of the journal's whole frames.
    length: u64,
    /// What a failed write has left to be written.
    unwritten: BytesMut,
    reserved_producer_ids: i64,
    /// Why the disk is behind the memory, if it is.
    failure: Option<String>,
}

impl Journal {
    /// Fills `env` with what the disk holds. A disk that is refused is left as it was.
    pub(crate) fn open(mut disk: Box<dyn Disk>, env: &mut Env) -> Result<Self> {
        let stored =
            recover(&mut *disk, env).map_err(|damage| Error::data_dir(disk.path(), damage))?;
        let (format, length) = stored.unwrap_or_default();
        Ok(Self {
            disk,
            must_rewrite: stored.is_none(),
            format,
            length,
            unwritten: BytesMut::new(),
            reserved_producer_ids: 0,
            failure: None,
        })
    }

    /// Fails while the disk lacks something that the memory has.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(failure) = &self.failure else { return Ok(()) };
        Err(Error::data_dir(self.disk.path(), format!("{failure}; make room on its disk")))
    }

    /// Has the next save replace all that is stored.
    pub(crate) fn start_over(&mut self) {
        self.must_rewrite = true;
    }

    /// Writes `events`, which have made `env` what it is, after whatever an earlier call could not.
    pub(crate) fn save<'a>(&mut self, events: impl Iterator<Item = &'a LogEvent>, env: &Env) {
        // This goes first, so that a torn write cannot keep a producer's batches and free its id.
        if env.ids.next_producer_id() > self.reserved_producer_ids {
            self.reserved_producer_ids = env.ids.next_producer_id() + PRODUCER_IDS_RESERVED;
            Entry::ProducerIds(self.reserved_producer_ids).put(&mut self.unwritten);
        }
        let mut has_shrunk = false;
        for event in events {
            has_shrunk |= matches!(event, LogEvent::Cleaned(_) | LogEvent::TopicDeleted { .. });
            let entry = match event {
                LogEvent::Metadata(record) => {
                    self.must_rewrite |= self.format < frames::FORMAT;
                    Some(Entry::Metadata(record))
                }
                LogEvent::TopicChanged(name) => env.logs.topic(name).ok().map(Entry::Topic),
                LogEvent::TopicDeleted { name, .. } => Some(Entry::TopicDeleted(name)),
                LogEvent::Appended(partition, batch) => Some(Entry::Batch(partition, batch)),
                LogEvent::Cleaned(id) | LogEvent::LeaderChanged(id) => {
                    env.logs.partition(id).ok().map(Entry::Position)
                }
                // No frame takes back a batch, so the journal is written again without the tail.
                LogEvent::Truncated(_) => {
                    self.must_rewrite = true;
                    None
                }
                LogEvent::ReplicasChanged(_) => None,
            };
            if let Some(entry) = entry {
                entry.put(&mut self.unwritten);
            }
        }
        let is_mostly_waste =
            || self.length > LEAST_REWRITTEN.max(2 * env.logs.stored_bytes() as u64);
        let saved = if self.must_rewrite {
            self.rewrite(env)
        } else if has_shrunk && is_mostly_waste() {
            // A rewrite that finds no room may still leave room to append.
            self.rewrite(env).or_else(|_| self.append())
        } else {
            self.append()
        };
        if let (Err(error), None) = (&saved, &self.failure) {
            tracing::error!(%error, "the data folder cannot be written; refusing requests until it can");
        }
        self.failure = saved.err().map(|error| error.to_string());
        debug_assert!(
            self.failure.is_some() || self.unwritten.is_empty() && !self.must_rewrite,
            "a journal that reports no failure has written everything"
        );
    }

    /// A retry writes the same bytes to the same place, so a failure leaves only a torn tail.
    fn append(&mut self) -> io::Result<()> {
        if !self.unwritten.is_empty() {
            self.disk.write_at(self.length, &self.unwritten)?;
            self.length += self.unwritten.len() as u64;
            self.unwritten.clear();
        }
        Ok(())
    }

    fn rewrite(&mut self, env: &Env) -> io::Result<()> {
        let reserved_producer_ids = self.reserved_producer_ids;
        self.length = self.disk.replace(&|out| write_snapshot(env, reserved_producer_ids, out))?;
        self.format = format_for(env);
        self.must_rewrite = false;
        self.unwritten.clear();
        Ok(())
    }
}

/// Replays the disk's journal, if it has one, and gives its format and the length of its whole frames.
fn recover(disk: &mut dyn Disk, env: &mut Env) -> Result<Option<(u32, u64)>, Damage> {
    let Some(stored) = disk.read()? else { return Ok(None) };
    let (format, length) = frames::read(stored, |frame| entry::replay(env, frame).is_some())?;
    check_internal_topics(env)?;
    let torn = disk.truncate(length)?;
    if torn > 0 {
        tracing::warn!(bytes = torn, "cutting a torn write off the end of the journal");
    }
    // What was replayed is on the disk already, and is no part of this cluster's history.
    while env.logs.next_event().is_some() {}
    Ok(Some((format, length)))
}

/// The oldest format that can hold `env`, so that older releases go on opening what they can.
fn format_for(env: &Env) -> u32 {
    if env.metadata_snapshot().next().is_some() { frames::FORMAT } else { frames::FIRST_FORMAT }
}

/// Ids are placed by a hash, so with another number of partitions their state would not be found.
fn check_internal_topics(env: &Env) -> Result<(), Damage> {
    for internal in InternalTopic::ALL {
        let (topic, wanted) = (internal.name(), env.state_partition_count(internal) as usize);
        if let Ok(stored) = env.logs.topic(topic).map(|topic| topic.partitions.len())
            && stored != wanted
        {
            return Err(Damage::PartitionCount { topic, stored, wanted });
        }
    }
    Ok(())
}

/// Writes the shortest journal that replays to `env`.
fn write_snapshot(env: &Env, reserved_producer_ids: i64, out: &mut dyn Write) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    frames::put_heading(&mut buffer, format_for(env));
    let mut put = |entry: Entry<'_>| {
        entry.put(&mut buffer);
        if buffer.len() >= REWRITE_CHUNK { out.write_all(&buffer.split()) } else { Ok(()) }
    };
    put(Entry::ProducerIds(reserved_producer_ids))?;
    for record in env.metadata_snapshot() {
        put(Entry::Metadata(&record))?;
    }
    for topic in env.logs.topics() {
        put(Entry::Topic(topic))?;
    }
    for log in env.logs.partitions() {
        if log.end_offset() > 0 || log.leadership.epoch() > 0 {
            for batch in log.batches() {
                put(Entry::Batch(&log.id, batch))?;
            }
            put(Entry::Position(log))?;
            put(Entry::Producers(log))?;
        }
    }
    out.write_all(&buffer)
}
