//! Cutting a file into lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use crate::Event;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) lines: usize,
    pub(super) line_bytes: usize,
}

/// Reads lines from `position`, and gives the position after them. With `to_the_end`, a last line
/// need not have its newline.
pub(super) fn read(
    file: &File,
    mut position: u64,
    limits: Limits,
    to_the_end: bool,
) -> io::Result<(Vec<Event>, u64)> {
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(position))?;
    let (mut events, longest) = (Vec::new(), limits.line_bytes);
    while events.len() < limits.lines {
        let mut line = Vec::new();
        let mut used = reader.by_ref().take(longest as u64 + 2).read_until(b'\n', &mut line)?;
        let ended = line.pop_if(|last| *last == b'\n').is_some();
        // Without its newline yet, a carriage return may still turn out to be part of the ending.
        let length = line.len() - usize::from(line.ends_with(b"\r"));
        let mut event = Event::default();
        if length > longest {
            reader.seek_relative(longest as i64 - used as i64)?;
            (used, event) = (longest, event.header("continued", true));
        } else if used == 0 || !(ended || to_the_end) {
            break;
        }
        line.truncate(length.min(longest));
        event.body = line.into();
        events.push(event);
        position += used as u64;
    }
    Ok((events, position))
}
