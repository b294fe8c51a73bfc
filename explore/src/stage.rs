//! A new cluster with its input and its folders, for one run of a program.

use std::any::Any;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use ktrial::{Builder, Cluster, NewRecord};
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::hazard::Variant;
use crate::records::Records;
use crate::schedule::{FIRST_INSTANCE, Schedule};

/// The fetches, and so the transactions, that the input is split into.
const FETCHES: u32 = 3;

/// The cluster and the input, as the user described them.
#[derive(Clone, Debug)]
pub struct Staging {
    /// Where the brokers listen, and what they ask of a connection.
    pub addresses: Builder,
    /// Whether those are given ports, which only one cluster and one instance can use at a time.
    pub has_fixed_ports: bool,
    /// The number of brokers, if it is fixed.
    pub brokers: Option<u16>,
    /// The topics whose numbers of partitions are fixed.
    pub topics: Vec<(String, i32)>,
    /// Broker settings.
    pub settings: Vec<(String, String)>,
    /// How many records to generate for each topic.
    pub records: Vec<(String, u32)>,
    /// The user's own records for each topic.
    pub inputs: Vec<(String, Records)>,
}

/// Something that serves a run beside its cluster, and stops when this is dropped.
#[derive(Debug, Default)]
pub struct Sidecar {
    /// How the run's programs find it.
    pub variables: Vec<(&'static str, String)>,
    /// What keeps it running.
    pub server: Option<Box<dyn Any + Send>>,
}

/// A cluster with its input, and the folders of the programs that use it.
#[derive(Debug)]
pub struct Stage {
    /// The cluster.
    pub cluster: Arc<Cluster>,
    /// What serves beside it.
    pub sidecar: Sidecar,
    folder: TempDir,
    /// For the topics that the user gave no number.
    partitions: i32,
    /// Whether there are more brokers than the user asked for.
    has_added_brokers: bool,
}

impl Default for Staging {
    fn default() -> Self {
        Self {
            addresses: Cluster::builder(),
            has_fixed_ports: false,
            brokers: None,
            topics: Vec::new(),
            settings: Vec::new(),
            records: Vec::new(),
            inputs: Vec::new(),
        }
    }
}

impl Staging {
    /// Starts the cluster just as it was described, and writes its input.
    pub fn stage(&self) -> Result<Stage> {
        let stage = Stage::new(self.builder_from(self.addresses.clone()), 1)?;
        self.write_input(&stage, None, Variant::Plain).map(|()| stage)
    }

    /// The most records that any topic is given.
    pub(crate) fn most_records(&self) -> u32 {
        self.input_sizes().map(|(_, count)| count).max().unwrap_or(0)
    }

    /// Each topic that is given records, and how many.
    pub(crate) fn input_sizes(&self) -> impl Iterator<Item = (&str, u32)> {
        let generated = self.records.iter().map(|(topic, count)| (topic.as_str(), *count));
        generated.chain(
            self.inputs.iter().map(|(topic, records)| (topic.as_str(), records.len() as u32)),
        )
    }

    pub(crate) fn fixes_partitions_of(&self, topic: &str) -> bool {
        self.topics.iter().any(|(name, _)| name == topic) || self.partitions_named(topic).is_some()
    }

    /// How many partitions a topic needs for the user's records, if they name any.
    fn partitions_named(&self, topic: &str) -> Option<i32> {
        let inputs = self.inputs.iter().filter(|(name, _)| name == topic);
        inputs.filter_map(|(_, records)| records.partitions()).max()
    }

    /// Starts the schedule's variant of the cluster, and writes its variant of the input.
    pub(crate) fn stage_for(&self, schedule: &Schedule) -> Result<Stage> {
        let variant = schedule.variant;
        // Whether a client meets a loading coordinator must depend on the schedule, not on timing.
        let mut defaults = self.addresses.clone().set("ktrial.coordinator.load.ms", 0);
        if !variant.has_whole_fetches() {
            let records = self.most_records().min(schedule.records.unwrap_or(u32::MAX));
            let batches = match variant {
                // A third would be just one partition's share, and no fetch would span two.
                Variant::ThreePartitions => records.div_ceil(2),
                _ => records / FETCHES,
            };
            defaults = defaults.set("ktrial.max.fetch.batches", batches.max(1));
        }
        if variant == Variant::ThreeBrokers {
            defaults = defaults.brokers(3);
        }
        let partitions = if variant == Variant::ThreePartitions { 3 } else { 1 };
        let mut stage = Stage::new(self.builder_from(defaults), partitions)?;
        stage.has_added_brokers = variant == Variant::ThreeBrokers && self.brokers.is_none();
        self.write_input(&stage, schedule.records, variant).map(|()| stage)
    }

    /// What the user gave overrides what `defaults` has.
    fn builder_from(&self, defaults: Builder) -> Builder {
        let mut builder = defaults.set("ktrial.max.history.bytes", self.history_bytes());
        if self.inputs.iter().any(|(_, records)| records.have_timestamps()) {
            // Records that were copied from a real topic may be past their retention by now.
            builder = builder.set("log.retention.ms", -1);
        }
        if let Some(brokers) = self.brokers {
            builder = builder.brokers(brokers);
        }
        for (name, partitions) in &self.topics {
            builder = builder.topic(name, *partitions);
        }
        for (name, value) in &self.settings {
            builder = builder.set(name, value);
        }
        builder
    }

    /// Findings about dropped steps get no advice, so the history must have room for the input, and
    /// for processing all of it a few times over.
    fn history_bytes(&self) -> usize {
        const FOR_ANY_INPUT: usize = 256 << 20;
        const FOR_EACH_RECORD: usize = 4 << 10;
        const COPIES: usize = 8;

        let records: usize = self.input_sizes().map(|(_, count)| count as usize).sum();
        let bytes: usize = self.inputs.iter().map(|(_, records)| records.payload_bytes()).sum();
        FOR_ANY_INPUT + FOR_EACH_RECORD * records + COPIES * bytes
    }

    /// `limit` cuts each topic's input short.
    fn write_input(&self, stage: &Stage, limit: Option<u32>, variant: Variant) -> Result<()> {
        const FIRST_ABORTED_ID: u64 = 900_000_001;

        let limit = limit.unwrap_or(u32::MAX);
        let write = |topic, records: Vec<_>, aborted: &dyn Fn(u64, &NewRecord) -> NewRecord| {
            match variant {
                Variant::TransactionalInput => {
                    stage.cluster.write_transactions(topic, among_aborts(&records, aborted))
                }
                _ => stage.cluster.write(topic, records),
            }
        };
        for (topic, records) in &self.inputs {
            stage.ensure_partitions(
                topic,
                self.partitions_named(topic).unwrap_or(stage.partitions),
            )?;
            // Only a copy of one of the user's records is sure to be something that the worker can parse.
            write(topic, records.to_write().take(limit as usize).collect(), &|_, it| it.clone())?;
        }
        let mut last_id = 0;
        for (topic, count) in &self.records {
            let partitions = (0..stage.ensure_topic(topic)?).cycle();
            let count = u64::from(limit.min(*count));
            let records = (last_id + 1..=last_id + count).zip(partitions);
            let records = records.map(|(id, to)| generated(topic, id).partition(to)).collect();
            write(topic, records, &|index, _| {
                generated(topic, FIRST_ABORTED_ID + index).partition(0)
            })?;
            last_id += count;
        }
        Ok(())
    }
}

fn generated(topic: &str, id: u64) -> NewRecord {
    NewRecord::new().key(format!("{topic}-{id}")).value(format!(r#"{{"id":{id}}}"#))
}

/// An empty aborted transaction, and then committed ones that each have an aborted one behind them.
/// `aborted` makes the record of one of those, from its number and the record before it.
fn among_aborts(
    records: &[NewRecord],
    aborted: &dyn Fn(u64, &NewRecord) -> NewRecord,
) -> Vec<(Vec<NewRecord>, bool)> {
    let mut transactions = vec![(Vec::new(), false)];
    let committed = records.chunks(records.len().div_ceil(FETCHES as usize).max(1));
    for (index, committed) in (0..).zip(committed) {
        transactions.push((committed.to_vec(), true));
        transactions.push((Vec::from_iter(committed.last().map(|it| aborted(index, it))), false));
    }
    transactions
}

impl Stage {
    fn new(builder: Builder, partitions: i32) -> Result<Self> {
        let folder =
            TempDir::with_prefix("ktrial-").map_err(Error::io("make a temporary folder"))?;
        let cluster = Arc::new(builder.start()?);
        let sidecar = Sidecar::default();
        Ok(Self { cluster, sidecar, folder, partitions, has_added_brokers: false })
    }

    /// Creates a topic unless it exists, since many clients do not ask for that. Says how many
    /// partitions it has.
    pub fn ensure_topic(&self, name: &str) -> Result<i32> {
        self.ensure_partitions(name, self.partitions)
    }

    pub(crate) fn ensure_partitions(&self, name: &str, partitions: i32) -> Result<i32> {
        let state = self.cluster.state();
        match state.topics.iter().find(|topic| topic.name == name) {
            Some(topic) => Ok(topic.partitions.len() as i32),
            None => Ok(self.cluster.create_topic(name, partitions).map(|()| partitions)?),
        }
    }

    /// A program and its arguments, in the environment of the first instance.
    pub fn command(&self, words: &[OsString]) -> Result<Command> {
        self.command_for(words, FIRST_INSTANCE, &self.cluster.bootstrap_servers())
    }

    /// A shell command in that environment. Nothing but the user's own text is ever a part of it.
    pub(crate) fn shell(&self, script: &OsStr, bootstrap_servers: &str) -> Result<Command> {
        let words = ["/bin/sh".into(), "-c".into(), script.to_owned()];
        self.command_for(&words, FIRST_INSTANCE, bootstrap_servers)
    }

    pub(crate) fn command_for(
        &self,
        words: &[OsString],
        instance: usize,
        bootstrap_servers: &str,
    ) -> Result<Command> {
        let (run_dir, state_dir) = (self.run_dir(), self.state_dir(instance));
        for folder in [&run_dir, &state_dir] {
            fs::create_dir_all(folder).map_err(Error::io("make a temporary folder"))?;
        }
        let mut command = Command::new(words.first().cloned().unwrap_or_default());
        command.args(words.iter().skip(1));
        // A program that is always given one address has no need to parse a list of them.
        let first = bootstrap_servers.split(',').next().filter(|_| self.has_added_brokers);
        command.env("KAFKA_BOOTSTRAP_SERVERS", first.unwrap_or(bootstrap_servers));
        command.env("KTRIAL_RUN_DIR", run_dir).env("KTRIAL_STATE_DIR", state_dir);
        command.env("KTRIAL_RUN_ID", self.run_id()).env("KTRIAL_INSTANCE", instance.to_string());
        command.envs(self.cluster.tls_dir().map(|folder| ("KTRIAL_TLS_DIR", folder)));
        command.envs(self.sidecar.variables.iter().cloned());
        Ok(command)
    }

    pub(crate) fn has_local_state(&self, instance: usize) -> bool {
        has_entries(&self.state_dir(instance))
    }

    pub(crate) fn has_shared_files(&self) -> bool {
        has_entries(&self.run_dir())
    }

    pub(crate) fn wipe_local_state(&self, instance: usize) -> Result<()> {
        fs::remove_dir_all(self.state_dir(instance)).map_err(Error::io("wipe KTRIAL_STATE_DIR"))
    }

    fn run_dir(&self) -> PathBuf {
        self.folder.path().join("run")
    }

    fn state_dir(&self, instance: usize) -> PathBuf {
        self.folder.path().join(format!("state-{instance}"))
    }

    /// Lower-case letters and digits alone, so that it can name a schema or a bucket.
    fn run_id(&self) -> String {
        let name = self.folder.path().file_name().unwrap_or_default().to_string_lossy();
        name.replace('-', "").to_lowercase()
    }
}

fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
