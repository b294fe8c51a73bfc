//! Saving a schedule to a file, reading it back, and the command line that runs it again.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ktrial_explore::Schedule;

use crate::error::{Error, Result};
use crate::trial::TrialOptions;
use crate::user::shell_line;

const MAX_SCHEDULE_BYTES: u64 = 1 << 20;
/// The flags that choose faults or name output files. Each takes a value.
const NOT_REPEATED: &[&str] =
    &["--only", "--skip", "--budget", "--replay", "--save", "--json", "--html", "--junit"];

pub(crate) fn read(path: &Path) -> Result<Schedule> {
    let problem =
        |cause: String| Error::Usage(format!("cannot replay {}: {cause}", path.display()));
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_SCHEDULE_BYTES)));
    let text = text.map_err(|error| problem(error.to_string()))?;
    text.parse().map_err(|error: ktrial_explore::Error| problem(error.to_string()))
}

#[derive(Debug)]
pub(crate) struct Saver {
    /// The file that is being replayed, which needs no copy.
    replayed: Option<PathBuf>,
    /// Where the user wants the first failure.
    wanted: Mutex<Option<PathBuf>>,
    passwords: Vec<String>,
}

impl Saver {
    pub(crate) fn new(trial: &TrialOptions, wanted: Option<PathBuf>) -> Self {
        let (replayed, passwords) = (trial.replay.clone(), trial.cluster.passwords());
        Self { replayed, wanted: Mutex::new(wanted), passwords }
    }

    /// Saves the schedule, and gives this command line narrowed to it.
    pub(crate) fn command_for(&self, schedule: &Schedule, is_failure: bool) -> String {
        match self.save(schedule, is_failure) {
            Ok(path) => shell_line(&command_line(&path), &self.passwords),
            Err(error) => format!("(cannot save it: {error}) {}", serde_json::json!(schedule)),
        }
    }

    fn save(&self, schedule: &Schedule, is_failure: bool) -> io::Result<PathBuf> {
        if let Some(path) = &self.replayed {
            return Ok(path.clone());
        }
        let wanted =
            self.wanted.lock().unwrap_or_else(PoisonError::into_inner).take_if(|_| is_failure);
        let path = match wanted {
            Some(path) => path,
            None => {
                tempfile::Builder::new()
                    .prefix("ktrial-schedule-")
                    .suffix(".json")
                    .tempfile()?
                    .keep()?
                    .1
            }
        };
        fs::write(&path, schedule.to_json()).map(|()| path)
    }
}

fn command_line(schedule: &Path) -> Vec<String> {
    let mut given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut words = vec!["ktrial".to_owned()];
    words.extend(given.next());
    words.extend(["--replay".to_owned(), schedule.to_string_lossy().into_owned()]);
    while let Some(word) = given.next() {
        match word.split_once('=') {
            None if word == "--" => words.extend([word].into_iter().chain(given.by_ref())),
            None if NOT_REPEATED.contains(&word.as_str()) => _ = given.next(),
            Some((flag, _)) if NOT_REPEATED.contains(&flag) => {}
            _ => words.push(word),
        }
    }
    words
}
