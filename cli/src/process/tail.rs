//! The last lines that a program wrote.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

const LINES_KEPT: usize = 200;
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
    pub(crate) async fn drain(&self) {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while Arc::strong_count(&self.0) > 1 && Instant::now() < deadline {
            sleep(Duration::from_millis(1)).await;
        }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.lock().iter().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
