//! A source that follows growing files.

mod cursor;
mod lines;
mod scan;
#[cfg(test)]
mod tests;
mod turn;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use regex_lite::Regex;
use tokio::time::Instant;

use self::cursor::{FileId, Position};
use self::lines::Limits;
use self::scan::{Files, Group};
use crate::offload::Offloaded;
use crate::{ChannelProcessor, Error, Result, Routed, Stage};

const SAVE_INTERVAL: Duration = Duration::from_secs(3);

/// Makes an event of each line that is added to some files, with the file's path in header `file`.
///
/// A line is any bytes up to LF or CRLF. A last line waits for its newline until its file has been
/// idle for two minutes. A renamed file keeps its position, and a truncated one starts again. The
/// positions are saved every 3 s and at the stop, so a crash repeats lines and loses none.
pub struct Taildir {
    files: Offloaded<Files>,
    groups: Vec<Group>,
    processor: ChannelProcessor,
    limits: Limits,
    /// A batch that is not yet delivered, its number of lines, and where it leaves its file.
    pending: Option<(Routed, usize, FileId, Position)>,
    /// Where the last delivered batch left its file, until `files` has been told.
    delivered_to: Option<(FileId, Position)>,
    saved_at: Instant,
}

impl Taildir {
    /// Resumes from the position file, which may be Flume's, if it exists. Reading it blocks.
    pub fn open(position_file: impl Into<PathBuf>, processor: ChannelProcessor) -> Result<Self> {
        Ok(Self {
            files: Offloaded::new(Files::load(position_file.into())?),
            groups: Vec::new(),
            processor,
            limits: Limits { lines: 100, line_bytes: 256 << 10 },
            pending: None,
            delivered_to: None,
            saved_at: Instant::now(),
        })
    }

    /// Follows the files in `folder` whose whole names match a regular expression.
    pub fn follow(mut self, folder: impl Into<PathBuf>, pattern: &str) -> Result<Self> {
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        let bad = |error| Error::usage(format!("{pattern:?} is not a regular expression: {error}"));
        self.groups.push(Group { folder: folder.into(), pattern: whole.map_err(bad)? });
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
    async fn visit(&mut self) -> Result<usize> {
        let (groups, limits) = (self.groups.clone(), self.limits);
        self.with_files(move |files| files.scan(&groups)).await?;
        let mut delivered = 0;
        while let Some(turn) = self.with_files(move |files| files.next_turn(limits)).await? {
            for (events, position) in turn.batches {
                let count = events.len();
                self.pending = Some((self.processor.prepare(events)?, count, turn.file, position));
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
        self.delivered_to = Some((id, position));
        Ok(count)
    }

    async fn with_files<Output: Send + 'static>(
        &mut self,
        call: impl FnOnce(&mut Files) -> Result<Output> + Send + 'static,
    ) -> Result<Output> {
        let delivered_to = self.delivered_to.take();
        let advance_and_call = move |files: &mut Files| {
            if let Some((id, position)) = delivered_to {
                files.cursors.entry(id).and_modify(|cursor| cursor.position = position);
            }
            call(files)
        };
        self.files.call(advance_and_call).await
    }
}

#[async_trait]
impl Stage for Taildir {
    async fn step(&mut self) -> Result<usize> {
        if self.saved_at.elapsed() >= SAVE_INTERVAL {
            self.with_files(Files::save).await?;
            self.saved_at = Instant::now();
        }
        Ok(self.deliver().await? + self.visit().await?)
    }

    async fn stop(&mut self) -> Result<()> {
        self.with_files(Files::save).await
    }
}
