//! What `run` and `explore` share: their flags, and the cluster that a program is tried on.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use ktrial::verdict::Outcome;
use ktrial::{Builder, Cluster, Identity, NewRecord, Promise, Record};
use serde_json::Value;
use tempfile::TempDir;

use crate::control::Control;
use crate::error::{Error, Result};
use crate::options::ClusterOptions;
use crate::process;

#[derive(Debug, clap::Args)]
pub(crate) struct TrialOptions {
    /// First writes N records to a topic, with keys TOPIC-1… and values {"id":1}…; may be repeated
    #[arg(long, value_name = "TOPIC:N", value_parser = parse_records)]
    pub(crate) records: Vec<(String, u32)>,

    /// Writes the result as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Writes a web page with the timeline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// The program and its arguments. It gets KAFKA_BOOTSTRAP_SERVERS, KTRIAL_CONTROL_URL and an
    /// empty folder in KTRIAL_RUN_DIR
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,

    #[command(flatten)]
    pub(crate) promise: PromiseOptions,

    #[command(flatten)]
    pub(crate) cluster: ClusterOptions,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Promise")]
pub(crate) struct PromiseOptions {
    /// Each committed record of IN yields one of OUT. Under explore, OUT alone promises what OUT
    /// held without faults
    #[arg(long, value_name = "[IN:]OUT", group = "promise")]
    exactly_once: Option<String>,

    /// The same, but records may be repeated
    #[arg(long, value_name = "[IN:]OUT", group = "promise")]
    at_least_once: Option<String>,

    /// What matches an output to its input: key, value, header:NAME or json:POINTER [default: key]
    #[arg(long, value_name = "IDENTITY", requires = "promise")]
    by: Option<Identity>,

    /// The group whose offsets say which input is done with, if several read it
    #[arg(long, value_name = "GROUP", requires = "promise")]
    group: Option<String>,
}

/// A cluster with its input, for one run of a program.
pub(crate) struct Stage {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) control: Control,
    folder: TempDir,
}

impl PromiseOptions {
    /// The input, if one is named, and the output.
    pub(crate) fn topics(&self) -> Option<(Option<&str>, &str)> {
        let topics = self.exactly_once.as_deref().or(self.at_least_once.as_deref())?;
        Some(topics.split_once(':').map_or((None, topics), |(input, output)| (Some(input), output)))
    }

    /// `rehearsed` is what the output must hold if no input is named.
    pub(crate) fn promise(&self, rehearsed: &[Record]) -> Option<Promise> {
        let promise = match (self.topics()?, self.exactly_once.is_some()) {
            ((Some(input), output), true) => Promise::exactly_once(input, output),
            ((Some(input), output), false) => Promise::at_least_once(input, output),
            ((None, output), true) => Promise::exactly(rehearsed, output),
            ((None, output), false) => Promise::at_least(rehearsed, output),
        };
        let promise = promise.by(self.by.clone().unwrap_or_default());
        Some(self.group.iter().fold(promise, Promise::group))
    }
}

impl TrialOptions {
    pub(crate) fn stage(&self, builder: Builder) -> Result<Stage> {
        let cluster = Arc::new(self.cluster.apply(builder).start()?);
        let folder =
            TempDir::with_prefix("ktrial-").map_err(Error::io("make a temporary folder"))?;
        let stage = Stage { control: Control::start(cluster.clone(), 0)?, cluster, folder };
        let mut last_id = 0u64;
        for (topic, count) in &self.records {
            stage.ensure_topic(topic)?;
            let state = stage.cluster.state();
            let found = state.topics.iter().find(|known| known.name == *topic);
            let partitions = (0..found.map_or(1, |found| found.partitions.len() as i32)).cycle();
            let ids = last_id + 1..=last_id + u64::from(*count);
            last_id = *ids.end();
            let records = ids.zip(partitions).map(|(id, partition)| {
                let record = NewRecord::new().key(format!("{topic}-{id}")).partition(partition);
                record.value(format!(r#"{{"id":{id}}}"#))
            });
            stage.cluster.write(topic, records)?;
        }
        Ok(stage)
    }

    /// Fails at the start, not after a long trial, if a report cannot be written.
    pub(crate) fn clear_reports(&self) -> Result<()> {
        self.write_reports(&Value::Null, String::new)
    }

    pub(crate) fn write_reports(&self, json: &Value, page: impl FnOnce() -> String) -> Result<()> {
        let write = |path: &PathBuf, text: String| {
            let problem = |error| Error::Usage(format!("cannot write {}: {error}", path.display()));
            std::fs::write(path, text).map_err(problem)
        };
        self.json.as_ref().map_or(Ok(()), |path| write(path, format!("{json:#}\n")))?;
        self.html.as_ref().map_or(Ok(()), |path| write(path, page()))
    }
}

impl Stage {
    /// Many clients do not ask for topics to be created, so those of the promise are.
    pub(crate) fn ensure_topics(&self, promise: &PromiseOptions) -> Result<()> {
        let Some((input, output)) = promise.topics() else { return Ok(()) };
        input.into_iter().chain([output]).try_for_each(|topic| self.ensure_topic(topic))
    }

    pub(crate) fn command(&self, words: &[OsString]) -> Command {
        let mut command = process::command(words);
        command.env("KAFKA_BOOTSTRAP_SERVERS", self.cluster.bootstrap_servers());
        command.env("KTRIAL_CONTROL_URL", self.control.url());
        command.env("KTRIAL_RUN_DIR", self.folder.path());
        command
    }

    fn ensure_topic(&self, name: &str) -> Result<()> {
        if self.cluster.state().topics.iter().all(|topic| topic.name != name) {
            self.cluster.create_topic(name, 1)?;
        }
        Ok(())
    }
}

pub(crate) fn exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Outcome::Held => 0,
        Outcome::Broken => 1,
        Outcome::Inconclusive => 3,
    })
}

fn parse_records(text: &str) -> Result<(String, u32), &'static str> {
    const MAX_RECORDS: u32 = 10_000_000;

    let (topic, count) = text.split_once(':').ok_or("give a topic and a count, as in orders:6")?;
    let count = count.parse().ok().filter(|&count| count <= MAX_RECORDS);
    Ok((topic.to_owned(), count.ok_or("give a count of up to 10,000,000 after the colon")?))
}

pub(crate) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let seconds = seconds.filter(|&seconds: &f64| seconds > 0.0 && seconds < 1e9);
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds above 0, such as 2.5")
}
