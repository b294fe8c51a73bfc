//! The last lines that a program wrote.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anstream::adapter::strip_str;
use ktrial::Cluster;
use ktrial::verdict::{Outcome, OutputLine, WorkerRun};
use serde::{Serialize, Serializer};

/// The page shows them all. A JVM prints hundreds of lines each time it starts.
const LINES_KEPT: usize = 2000;
const LINES_IN_JSON: usize = 200;
const LINES_SHOWN: usize = 8;
/// A longer line is split.
const MAX_LINE_BYTES: u64 = 2000;
/// A descendant that escaped may hold a pipe open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Tail {
    transcript: Arc<Mutex<Transcript>>,
    /// Its clock dates the lines. A pipe that stays open must not keep it running.
    cluster: Weak<Cluster>,
}

/// What a tail has kept. In JSON it is a list of the last lines.
#[derive(Clone, Debug, Default)]
pub(crate) struct Transcript {
    lines: VecDeque<Line>,
    is_cut: bool,
}

#[derive(Clone, Debug)]
struct Line {
    at: SystemTime,
    /// The instance of the worker that printed it, if one did.
    instance: Option<usize>,
    text: String,
}

impl Tail {
    pub(crate) fn dated_by(cluster: &Arc<Cluster>) -> Self {
        Self { transcript: Arc::default(), cluster: Arc::downgrade(cluster) }
    }

    /// Whatever is written to the pipe joins the tail.
    pub(super) fn pipe(&self, instance: Option<usize>) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let tail = Self { transcript: self.transcript.clone(), cluster: self.cluster.clone() };
        let mut reader = BufReader::new(reader);
        std::thread::Builder::new().spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                tail.add(instance, String::from_utf8_lossy(&line).trim_end().to_owned());
                line.clear();
            }
        })?;
        Ok(writer)
    }

    /// Adds a remark of ktrial's own. The page leaves it out, because the history has it too.
    pub(crate) fn push(&self, remark: String) {
        self.add(None, remark);
    }

    fn add(&self, instance: Option<usize>, text: String) {
        let mut transcript = self.lock();
        if transcript.lines.len() == LINES_KEPT {
            transcript.lines.pop_front();
            transcript.is_cut = true;
        }
        // The clock is read under the lock, so that the lines stay in the order of their times.
        let (at, text) = match self.cluster.upgrade() {
            Some(cluster) => (cluster.now(), cluster.without_passwords(text)),
            None => (SystemTime::now(), text),
        };
        transcript.lines.push_back(Line { at, instance, text });
    }

    /// Waits until all that ended programs wrote has been read.
    pub(crate) fn drain(&self) {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while Arc::strong_count(&self.transcript) > 1 && Instant::now() < deadline {
            sleep(Duration::from_millis(1));
        }
    }

    pub(crate) fn lines(&self) -> Transcript {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Transcript> {
        self.transcript.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Transcript {
    /// What the worker printed, without the escapes that colour it in a terminal.
    pub(crate) fn for_page<'a>(&self, outcome: Outcome, replay: Option<&'a str>) -> WorkerRun<'a> {
        let output = self.lines.iter().filter_map(|line| {
            let text = strip_str(&line.text).to_string();
            Some(OutputLine { at: line.at, instance: line.instance?, text })
        });
        WorkerRun { outcome, replay, output: output.collect(), is_output_cut: self.is_cut }
    }

    pub(crate) fn last(&self, count: usize) -> impl Iterator<Item = &str> {
        self.lines.range(self.lines.len().saturating_sub(count)..).map(|line| &*line.text)
    }
}

impl Serialize for Transcript {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.last(LINES_IN_JSON))
    }
}

/// The last lines of a program's output, with nothing in them that a terminal would obey.
pub(crate) fn excerpt(transcript: &Transcript) -> String {
    let mut text = String::new();
    for (index, line) in transcript.last(LINES_SHOWN).enumerate() {
        text.push_str(if index == 0 { "   output | " } else { "          | " });
        for letter in strip_str(line).flat_map(str::chars) {
            match letter {
                '"' | '\'' | '\\' | '\t' => text.push(letter),
                _ => text.extend(letter.escape_debug()),
            }
        }
        text.push('\n');
    }
    text
}
