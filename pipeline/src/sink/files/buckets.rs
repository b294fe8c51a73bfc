//! Files that are chosen by a template, and rolled.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

use super::template::Template;
use crate::{Error, Event, Result, disk};

const MAX_BUCKETS: usize = 5000;

/// Appends each event's body, as a line, to a file that its headers choose.
///
/// A file is `PREFIX.COUNTER.tmp` while it grows, and loses `.tmp` when it rolls. One that a crash
/// leaves behind keeps its `.tmp`; its whole lines are delivered events all the same.
///
/// Its methods block. A [`FileSink`](crate::FileSink) calls them on Tokio's blocking threads.
#[derive(Debug)]
pub struct BucketedFiles {
    folder: PathBuf,
    pub(super) template: Template,
    roll_after: Duration,
    roll_bytes: usize,
    roll_events: usize,
    buckets: BTreeMap<PathBuf, Bucket>,
    appends: u64,
}

/// It holds no descriptor between flushes, so there can be thousands.
#[derive(Debug, Default)]
struct Bucket {
    next_counter: u64,
    last_append: u64,
    current: Option<Growing>,
}

#[derive(Debug)]
struct Growing {
    path: PathBuf,
    unflushed: Vec<u8>,
    created_at: Instant,
    bytes: usize,
    events: usize,
}

impl BucketedFiles {
    /// `template` is a path under `folder`, such as `%{host}/%Y-%m-%d/events`, whose last name is
    /// the files' prefix. `%{name}` is a header, and a missing one is empty. `%Y %y %m %d %H %M %S
    /// %j %s` are parts of the `timestamp` header, in UTC. A name that comes out empty is `_`.
    pub fn new(folder: impl Into<PathBuf>, template: &str) -> Result<Self> {
        Ok(Self {
            folder: folder.into(),
            template: Template::parse(template)?,
            roll_after: Duration::from_secs(30),
            roll_bytes: 1024,
            roll_events: 10,
            buckets: BTreeMap::new(),
            appends: 0,
        })
    }

    /// A file rolls at this age, so many bytes of bodies or so many events. Zero turns a limit off.
    /// The defaults are Flume's: 30 s, 1,024 bytes and 10 events.
    #[must_use]
    pub fn roll_at(self, age: Duration, bytes: usize, events: usize) -> Self {
        Self { roll_after: age, roll_bytes: bytes, roll_events: events, ..self }
    }

    /// Adds an event, which is not safe until the next [`flush`](Self::flush). Fails with
    /// [`Error::BadEvent`] if its headers do not fit the template.
    pub fn append(&mut self, event: &Event) -> Result<()> {
        self.append_to(&self.template.expand(event)?, &event.body)
    }

    pub(super) fn append_to(&mut self, bucket: &Path, body: &[u8]) -> Result<()> {
        let prefix = self.folder.join(bucket);
        if self.buckets.len() >= MAX_BUCKETS && !self.buckets.contains_key(&prefix) {
            self.close_least_recent()?;
        }
        self.appends += 1;
        let bucket = self.buckets.entry(prefix.clone()).or_default();
        bucket.last_append = self.appends;
        let file = match &mut bucket.current {
            Some(file) => file,
            none => {
                none.insert(create(&prefix, &mut bucket.next_counter).map_err(Error::io(&prefix))?)
            }
        };
        file.unflushed.extend([body, b"\n"].concat());
        (file.bytes, file.events) = (file.bytes + body.len(), file.events + 1);
        let reached = |limit, count| limit > 0 && count >= limit;
        let full = reached(self.roll_bytes, file.bytes) || reached(self.roll_events, file.events);
        if full { bucket.roll() } else { Ok(()) }
    }

    /// Writes every appended event through to the disk, and rolls the files that are old enough.
    pub fn flush(&mut self) -> Result<()> {
        let is_old = |file: &Growing| {
            !self.roll_after.is_zero() && file.created_at.elapsed() >= self.roll_after
        };
        self.buckets.values_mut().try_for_each(|bucket| {
            if bucket.current.as_ref().is_some_and(is_old) { bucket.roll() } else { bucket.flush() }
        })
    }

    /// Flushes and rolls every file.
    pub fn close(&mut self) -> Result<()> {
        self.buckets.values_mut().map(Bucket::roll).fold(Ok(()), Result::and)
    }

    fn close_least_recent(&mut self) -> Result<()> {
        let oldest = self.buckets.iter().min_by_key(|(_, bucket)| bucket.last_append);
        let oldest = oldest.map(|(prefix, _)| prefix.clone());
        oldest.and_then(|prefix| self.buckets.remove(&prefix)).map_or(Ok(()), |mut it| it.roll())
    }
}

impl Bucket {
    /// A failed write may leave half a line, so its file is given up.
    fn flush(&mut self) -> Result<()> {
        let Some(mut file) = self.current.take_if(|file| !file.unflushed.is_empty()) else {
            return Ok(());
        };
        let write =
            |mut open: File| open.write_all(&file.unflushed).and_then(|()| open.sync_data());
        File::options()
            .append(true)
            .open(&file.path)
            .and_then(write)
            .map_err(Error::io(&file.path))?;
        file.unflushed = Vec::new();
        self.current = Some(file);
        Ok(())
    }

    fn roll(&mut self) -> Result<()> {
        self.flush()?;
        let Some(Growing { path, .. }) = self.current.take() else { return Ok(()) };
        fs::rename(&path, path.with_extension("")).map_err(Error::io(&path))
    }
}

/// Takes the first counter that neither a finished nor an unfinished file has.
fn create(prefix: &Path, next_counter: &mut u64) -> io::Result<Growing> {
    prefix.parent().map_or(Ok(()), fs::create_dir_all)?;
    loop {
        *next_counter += 1;
        let mut path = prefix.as_os_str().to_owned();
        path.push(format!(".{next_counter}.tmp"));
        let path = PathBuf::from(path);
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
            created => created?,
        };
        // Only once the name is ours can no other sink finish a file under it.
        if path.with_extension("").try_exists()? {
            fs::remove_file(&path)?;
            continue;
        }
        disk::sync_folder_of(&path)?;
        return Ok(Growing {
            path,
            unflushed: Vec::new(),
            created_at: Instant::now(),
            bytes: 0,
            events: 0,
        });
    }
}
