//! The last lines that a program wrote.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

const LINES_KEPT: usize = 200;
const LINES_SHOWN: usize = 8;
/// A longer line is split.
const MAX_LINE_BYTES: u64 = 2000;
/// A descendant that escaped may hold a pipe open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Tail(Arc<Mutex<VecDeque<String>>>);

impl Tail {
    /// Whatever is written to the pipe joins the tail.
    pub(super) fn pipe(&self) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let (tail, mut reader) = (Self(self.0.clone()), BufReader::new(reader));
        std::thread::Builder::new().spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                tail.push(String::from_utf8_lossy(&line).trim_end().to_owned());
                line.clear();
            }
        })?;
        Ok(writer)
    }

    pub(crate) fn push(&self, line: String) {
        let mut lines = self.lock();
        if lines.len() == LINES_KEPT {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    /// Waits until all that ended programs wrote has been read.
    pub(crate) fn drain(&self) {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while Arc::strong_count(&self.0) > 1 && Instant::now() < deadline {
            sleep(Duration::from_millis(1));
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.lock().iter().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The last lines of a program's output, with nothing in them that a terminal would obey.
pub(crate) fn excerpt(lines: &[String]) -> String {
    let mut text = String::new();
    for (index, line) in lines[lines.len().saturating_sub(LINES_SHOWN)..].iter().enumerate() {
        text.push_str(if index == 0 { "   output | " } else { "          | " });
        for letter in line.chars() {
            match letter {
                '"' | '\'' | '\\' | '\t' => text.push(letter),
                _ => text.extend(letter.escape_debug()),
            }
        }
        text.push('\n');
    }
    text
}
