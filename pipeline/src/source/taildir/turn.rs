//! Reading the files in turns, so that a busy one cannot keep the others waiting.

use std::io;
use std::time::Duration;

use tokio::time::Instant;

use super::cursor::{Cursor, FileId, Position};
use super::lines::{self, Limits};
use super::scan::Files;
use crate::{Error, Event, Result};

pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BATCHES_PER_TURN: usize = 10;
/// A turn is read into memory at once, so long lines end it early.
const BYTES_PER_TURN: u64 = 1 << 20;

pub(super) struct Turn {
    pub(super) file: FileId,
    /// Each batch, and the position after it.
    pub(super) batches: Vec<(Vec<Event>, Position)>,
}

impl Files {
    /// Reads from the next file of the last scan that has new lines. Its position moves only once
    /// they have been delivered.
    pub(super) fn next_turn(&mut self, limits: Limits) -> Result<Option<Turn>> {
        while let Some(file) = self.awaiting_turn.pop_front() {
            let Some(cursor) = self.cursors.get_mut(&file) else { continue };
            let batches = read(cursor, limits).map_err(Error::io(&cursor.path))?;
            if !batches.is_empty() {
                return Ok(Some(Turn { file, batches }));
            }
        }
        Ok(None)
    }
}

/// Also closes a file that is idle and drained.
fn read(cursor: &mut Cursor, limits: Limits) -> io::Result<Vec<(Vec<Event>, Position)>> {
    let Some(file) = &cursor.file else { return Ok(Vec::new()) };
    let metadata = file.metadata()?;
    let seen = (metadata.len(), metadata.modified().ok());
    if std::mem::replace(&mut cursor.seen, seen) != seen {
        cursor.changed_at = Instant::now();
    }
    if !cursor.position.fits(file)? {
        cursor.position = cursor.position.moved_to(0, file)?;
    }
    let idle = cursor.changed_at.elapsed() >= IDLE_TIMEOUT;
    let (mut batches, mut pos) = (Vec::new(), cursor.position.pos);
    while batches.len() < BATCHES_PER_TURN && pos - cursor.position.pos < BYTES_PER_TURN {
        let (events, end) = lines::read(file, pos, limits, idle)?;
        if events.is_empty() {
            break;
        }
        let events = events.into_iter().map(|event| event.header("file", &cursor.position.file));
        batches.push((events.collect(), cursor.position.moved_to(end, file)?));
        pos = end;
    }
    cursor.file.take_if(|_| idle && batches.is_empty());
    Ok(batches)
}
