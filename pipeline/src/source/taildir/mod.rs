//! A source that follows growing files.

mod cursor;
mod lines;
mod scan;
#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use regex_lite::Regex;
use tokio::time::Instant;

use self::cursor::{Cursor, FileId, Position};
use self::lines::Limits;
use self::scan::Files;
use crate::{ChannelProcessor, Error, Event, Result, Routed, Stage, disk};

const SAVE_INTERVAL: Duration = Duration::from_secs(3);
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Makes an event of each line that is added to some files, with the file's path in header `file`.
///
/// A line is any bytes up to LF or CRLF. A last line waits for its newline until its file has been
/// idle for two minutes. A renamed file keeps its position, and a truncated one starts again. The
/// positions are saved every 3 s and at the stop, so a crash repeats lines and loses none.
pub struct Taildir {
    files: Files,
    processor: ChannelProcessor,
    limits: Limits,
    batches_per_turn: usize,
    /// A batch that is not yet delivered, its number of lines, and where it leaves its file.
    pending: Option<(Routed, usize, FileId, Position)>,
    position_file: PathBuf,
    saved: (Instant, Vec<Position>),
}

impl Taildir {
    /// Resumes from the position file, which may be Flume's, if it exists.
    pub fn open(position_file: impl Into<PathBuf>, processor: ChannelProcessor) -> Result<Self> {
        let position_file = position_file.into();
        let saved: Vec<Position> = disk::load(&position_file)?.unwrap_or_default();
        Ok(Self {
            files: Files { saved: saved.clone(), ..Files::default() },
            processor,
            limits: Limits { lines: 100, line_bytes: 256 << 10 },
            batches_per_turn: 10,
            pending: None,
            position_file,
            saved: (Instant::now(), saved),
        })
    }

    /// Follows the files in `folder` whose whole names match a regular expression.
    pub fn follow(mut self, folder: impl Into<PathBuf>, pattern: &str) -> Result<Self> {
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let bad = |error| Error::usage(format!("{pattern:?} is not a regular expression: {error}"));
        self.files.groups.push((folder.into(), whole.map_err(bad)?));
        Ok(self)
    }

    /// The most lines in a batch. The default is 100.
    #[must_use]
    pub fn batch_size(mut self, lines: usize) -> Self {
        self.limits.lines = lines.max(1);
        self
    }

    /// A longer line comes in pieces, all but the last with header `continued`. The default is 256 KiB.
    #[must_use]
    pub fn max_line_bytes(mut self, bytes: usize) -> Self {
        self.limits.line_bytes = bytes.clamp(1, i32::MAX as usize);
        self
    }

    /// Gives each file a turn, and says how many lines that delivered.
    async fn visit(&mut self, files: Vec<FileId>) -> Result<usize> {
        let mut delivered = 0;
        for id in files {
            for _ in 0..self.batches_per_turn {
                let Some(cursor) = self.files.cursors.get_mut(&id) else { break };
                let read = read(cursor, self.limits).map_err(Error::io(&cursor.path))?;
                let Some((events, position)) = read else { break };
                let count = events.len();
                self.pending = Some((self.processor.prepare(events)?, count, id, position));
                delivered += self.deliver().await?;
            }
        }
        Ok(delivered)
    }

    async fn deliver(&mut self) -> Result<usize> {
        if let Some((batch, ..)) = &mut self.pending {
            self.processor.deliver(batch).await?;
        }
        let Some((_, count, id, position)) = self.pending.take() else { return Ok(0) };
        self.files.cursors.entry(id).and_modify(|cursor| cursor.position = position);
        Ok(count)
    }

    fn save(&mut self) -> Result<()> {
        let positions = self.files.positions();
        if positions != self.saved.1 {
            disk::save(&self.position_file, &positions)?;
        }
        self.saved = (Instant::now(), positions);
        Ok(())
    }
}

/// The next batch of a file and the position after it. Closes a file that is idle and drained.
fn read(cursor: &mut Cursor, limits: Limits) -> io::Result<Option<(Vec<Event>, Position)>> {
    let Some(file) = &cursor.file else { return Ok(None) };
    let metadata = file.metadata()?;
    let seen = (metadata.len(), metadata.modified().ok());
    if std::mem::replace(&mut cursor.seen, seen) != seen {
        cursor.changed_at = Instant::now();
    }
    if !cursor.position.fits(file)? {
        cursor.position = cursor.position.moved_to(0, file)?;
    }
    let idle = cursor.changed_at.elapsed() >= IDLE_TIMEOUT;
    let (events, pos) = lines::read(file, cursor.position.pos, limits, idle)?;
    if events.is_empty() {
        cursor.file.take_if(|_| idle);
        return Ok(None);
    }
    let events = events.into_iter().map(|event| event.header("file", &cursor.position.file));
    Ok(Some((events.collect(), cursor.position.moved_to(pos, file)?)))
}

#[async_trait]
impl Stage for Taildir {
    async fn step(&mut self) -> Result<usize> {
        if self.saved.0.elapsed() >= SAVE_INTERVAL {
            self.save()?;
        }
        let retried = self.deliver().await?;
        let files = self.files.scan()?;
        Ok(retried + self.visit(files).await?)
    }

    async fn stop(&mut self) -> Result<()> {
        self.save()
    }
}
