//! The flags that `run` and `explore` share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use ktrial::verdict::Outcome;
use ktrial_explore::Exploration;
use ktrial_explore::internal::Staging;
use ktrial_registry::Registry;

use crate::error::Result;
use crate::options::ClusterOptions;
use crate::promises::{PromiseOptions, parse_file};
use crate::reports::ReportOptions;
use crate::schemas::{SchemaOptions, read_records};
use crate::severity::SeverityOptions;

#[derive(Debug, clap::Args)]
pub(crate) struct TrialOptions {
    /// First writes N records to a topic, with keys TOPIC-1… and values {"id":1}…; may be repeated
    #[arg(long, value_name = "TOPIC:N", value_parser = parse_records)]
    records: Vec<(String, u32)>,

    /// First writes the records of a JSON Lines file to a topic; may be repeated
    #[arg(long = "input", value_name = "TOPIC:FILE", value_parser = parse_file)]
    inputs: Vec<(String, PathBuf)>,

    #[command(flatten)]
    pub(crate) schemas: SchemaOptions,

    #[command(flatten)]
    pub(crate) reports: ReportOptions,

    /// Runs a schedule of faults that explore saved, and no other
    #[arg(long, value_name = "FILE")]
    pub(crate) replay: Option<PathBuf>,

    /// The program and its arguments. It gets KAFKA_BOOTSTRAP_SERVERS, KTRIAL_CONTROL_URL,
    /// SCHEMA_REGISTRY_URL, and empty folders in KTRIAL_RUN_DIR and KTRIAL_STATE_DIR
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,

    #[command(flatten)]
    pub(crate) promise: PromiseOptions,

    #[command(flatten)]
    pub(crate) severity: SeverityOptions,

    #[command(flatten)]
    pub(crate) cluster: ClusterOptions,
}

impl TrialOptions {
    pub(crate) fn staging(&self, registry: &Registry) -> Result<Staging> {
        let inputs = self
            .inputs
            .iter()
            .map(|(topic, path)| Ok((topic.clone(), read_records(registry, topic, path)?)));
        let inputs = inputs.collect::<Result<_>>()?;
        Ok(Staging { records: self.records.clone(), inputs, ..self.cluster.staging() })
    }

    pub(crate) fn exploration(&self, registry: &Registry) -> Result<Exploration> {
        let (outside, severity) = (self.promise.outside()?, &self.severity);
        let mut exploration = Exploration::new(&self.command).staging(self.staging(registry)?);
        exploration = self
            .promise
            .guarantees(registry)?
            .into_iter()
            .fold(exploration, Exploration::guarantee);
        exploration =
            outside.sinks.into_iter().fold(exploration, |it, (name, script)| it.sink(name, script));
        exploration = outside.checks.into_iter().fold(exploration, Exploration::check);
        exploration = severity.allow.iter().copied().fold(exploration, Exploration::allow);
        Ok(severity.deny.iter().copied().fold(exploration, Exploration::deny))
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
