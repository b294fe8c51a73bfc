//! Describing a cluster, and starting it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, SystemTime};

use super::{Cluster, Topic};
use crate::core::Core;
use crate::core::acl::Authorizer;
use crate::core::brokers::Brokers;
use crate::core::env::Env;
use crate::core::ids::Ids;
use crate::core::log::Logs;
use crate::core::propagation::Propagation;
use crate::core::quotas::Quotas;
use crate::core::settings::{RELEASE_SETTING, Settings};
use crate::core::types::Millis;
use crate::core::users::{User, Users};
use crate::engine::journal::{Disk, Folder, Journal, MemoryDisk};
use crate::engine::{Clock, Engine, catch_panic};
use crate::error::{Error, Result};
use crate::net::{self, Server};
use crate::text::printable;

const MAX_BROKERS: u16 = 100;
/// Where a simulation's clock starts: 2025-01-01T00:00:00Z.
const SIMULATED_START: Duration = Duration::from_secs(1_735_689_600);
const SIMULATED_HOST: &str = "ktrial.invalid";
const SIMULATED_FIRST_PORT: u16 = 9092;

/// Describes a cluster before it starts. [`Cluster::builder`] gives one.
#[derive(Clone, Debug)]
#[must_use = "call `start` or `simulate` to get a cluster"]
pub struct Builder {
    brokers: u16,
    topics: Vec<Topic>,
    pub(super) acls: Vec<String>,
    settings: Vec<(String, String)>,
    /// Shared with this builder's clones, so that many runs name the same settings only once.
    warning: Arc<Once>,
    host: String,
    port: u16,
    advertised_host: Option<String>,
    advertised_port: Option<u16>,
    storage: Option<Storage>,
    pub(super) users: Vec<User>,
    pub(super) tls: Option<PathBuf>,
    seed: Option<u64>,
    start_time: Option<SystemTime>,
}

/// Where the journal is kept.
#[derive(Clone, Debug)]
enum Storage {
    Folder(PathBuf),
    Memory(MemoryDisk),
}

impl Storage {
    fn open(&self) -> Result<Box<dyn Disk>> {
        Ok(match self {
            Self::Folder(path) => Box::new(Folder::open(path)?),
            Self::Memory(disk) => Box::new(disk.clone()),
        })
    }
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            brokers: 1,
            topics: Vec::new(),
            acls: Vec::new(),
            settings: Vec::new(),
            warning: Arc::new(Once::new()),
            host: "127.0.0.1".to_owned(),
            port: 0,
            advertised_host: None,
            advertised_port: None,
            storage: None,
            users: Vec::new(),
            tls: None,
            seed: None,
            start_time: None,
        }
    }

    /// Runs this many brokers, numbered from 1 or from `node.id`, in place of one.
    pub fn brokers(self, brokers: u16) -> Self {
        Self { brokers, ..self }
    }

    /// Creates a topic at the start.
    pub fn topic(self, name: impl Into<String>, partitions: i32) -> Self {
        self.topic_with(Topic::new(name, partitions))
    }

    /// Creates a topic with settings of its own at the start.
    pub fn topic_with(mut self, topic: Topic) -> Self {
        self.topics.push(topic);
        self
    }

    /// Changes a broker setting, by Kafka's name for it. Starting fails on an unknown name.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Answers as this release of Kafka does, `"3.9"` or `"4.1"`, in place of the latest. A patch
    /// number is ignored. Starting fails on any other release.
    pub fn kafka_version(self, release: &str) -> Self {
        self.set(RELEASE_SETTING, Vec::from_iter(release.split('.').take(2)).join("."))
    }

    /// Listens on this address in place of `127.0.0.1`. Whoever can reach it can use the cluster.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..self }
    }

    /// Listens on this port, and on the next ones for further brokers, in place of free ports.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Tells clients to connect to this host, such as the name of a container.
    pub fn advertised_host(self, host: impl Into<String>) -> Self {
        Self { advertised_host: Some(host.into()), ..self }
    }

    /// Tells clients to connect to this port and the next ones, such as a container's published ports.
    pub fn advertised_port(self, port: u16) -> Self {
        Self { advertised_port: Some(port), ..self }
    }

    /// Keeps the cluster's data in this folder, and resumes from what is there. Without one, the
    /// data is in memory alone. A topic of this builder that the folder has is left as it is, with
    /// a warning in the log if the two differ.
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { storage: Some(Storage::Folder(folder.into())), ..self }
    }

    /// Like [`data_dir`](Self::data_dir), for ktrial's own tests. This is not a stable API.
    #[doc(hidden)]
    pub fn memory_disk(self, disk: MemoryDisk) -> Self {
        Self { storage: Some(Storage::Memory(disk)), ..self }
    }

    /// Fixes the ids of topics and group members and, in a simulation, every latency and every
    /// random choice of its clients. A simulation uses 0 unless told.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Starts the cluster's clock here, in place of now or, in a simulation, the start of 2025.
    /// A cluster that resumes from stored data starts no earlier than it stopped.
    pub fn start_time(self, time: SystemTime) -> Self {
        Self { start_time: Some(time), ..self }
    }

    /// Starts the cluster on a thread of its own. This needs no async runtime, and works inside one.
    pub fn start(self) -> Result<Cluster> {
        let ports = match self.port {
            0 => self.ports_from(1)?.map(|_| 0).collect(),
            first => self.ports_from(first)?.collect::<Vec<_>>(),
        };
        let host = self.listening_host();
        let bound = ports.into_iter().map(|port| net::bind(host, port));
        let (listeners, ports): (Vec<_>, Vec<_>) = bound.collect::<Result<_>>()?;
        let ports = self
            .advertised_port
            .map_or(Ok(ports), |first| self.ports_from(first).map(Vec::from_iter))?;
        let host = match (&self.advertised_host, host.parse::<IpAddr>()) {
            (Some(advertised), _) => unbracketed(advertised),
            (None, Ok(IpAddr::V4(any))) if any.is_unspecified() => "127.0.0.1",
            (None, Ok(IpAddr::V6(any))) if any.is_unspecified() => "::1",
            (None, _) => host,
        };
        // A client that outlives one cluster must not take the next one's topics for the same.
        let now = SystemTime::now();
        let seed = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let clock = Clock::real(self.start_time.unwrap_or(now));
        let transport = self.transport(host)?;
        let settings = self.settings()?;
        let brokers = Brokers::new(settings.first_broker(), host, ports);
        let engine = self.engine(settings, brokers, self.seed.unwrap_or(seed), clock)?;
        let server = Server::spawn(engine.clone(), transport, listeners)?;
        Ok(Cluster { engine, server: Some(server), claims: Mutex::default(), builder: self })
    }

    /// Starts the cluster on the current Tokio runtime, with no sockets and no thread.
    ///
    /// Clients reach it through [`Cluster::network`]. On a paused single-threaded runtime, waiting
    /// takes no real time, and the same inputs give the same history.
    pub fn simulate(self) -> Result<Cluster> {
        let runtime = tokio::runtime::Handle::try_current().or(Err(Error::NoRuntime))?;
        if self.tls.is_some() {
            return Err(Error::refused("a simulation has no TLS; use `Builder::start`"));
        }
        let clock =
            Clock::of_runtime(self.start_time.unwrap_or(SystemTime::UNIX_EPOCH + SIMULATED_START));
        let settings = self.settings()?;
        let brokers = Brokers::new(
            settings.first_broker(),
            SIMULATED_HOST,
            self.ports_from(SIMULATED_FIRST_PORT)?,
        );
        let engine = self.engine(settings, brokers, self.seed.unwrap_or(0), clock)?;
        runtime.spawn(net::run_timers(engine.clone()));
        Ok(Cluster { engine, server: None, claims: Mutex::default(), builder: self })
    }

    pub(super) fn listening_host(&self) -> &str {
        unbracketed(&self.host)
    }

    fn engine(
        &self,
        settings: Settings,
        brokers: Brokers,
        seed: u64,
        mut clock: Clock,
    ) -> Result<Arc<Engine>> {
        let recover = || {
            let mut env = self.env(settings, brokers, Ids::new(seed), clock.now());
            let idle = env.settings.without_effect();
            if !idle.is_empty() {
                let names = Vec::from_iter(idle.iter().map(|name| printable(name))).join(", ");
                self.warning.call_once(|| {
                    tracing::warn!("these settings have no effect in ktrial: {names}")
                });
            }
            let journal = match &self.storage {
                Some(storage) => Some(self.resume(storage, &mut env, &mut clock)?),
                None => None,
            };
            Engine::new(self.core(env)?, journal, clock)
        };
        catch_panic(recover)?
    }

    /// Fills `env` with what is stored, and moves the clock as far as it had been moved.
    fn resume(&self, storage: &Storage, env: &mut Env, clock: &mut Clock) -> Result<Journal> {
        let journal = Journal::open(storage.open()?, env)?;
        // The clock never goes back, even if the system's has, or a simulation starts over.
        let behind = env.now.saturating_sub(clock.now()).max(0);
        env.logs.clock_moved_by = env.logs.clock_moved_by.max(behind);
        clock.advance(if self.start_time.is_some() { behind } else { env.logs.clock_moved_by });
        env.now = clock.now();
        env.replace_missing_brokers();
        Ok(journal)
    }

    /// What a reset puts in the place of `old`. It keeps the addresses, and the ids given out.
    pub(super) fn fresh_core(&self, old: &Core, now: Millis) -> Result<Core> {
        let mut brokers = old.env.brokers.clone();
        brokers.start_all();
        self.core(self.env(self.settings()?, brokers, old.env.ids.clone(), now))
    }

    /// It has no topic yet.
    fn env(&self, settings: Settings, brokers: Brokers, ids: Ids, now: Millis) -> Env {
        let (protocol, users) = (self.security_protocol(), Users::default());
        let (authorizer, logs) = (Authorizer::new(&settings), Logs::new(&settings));
        let propagation = Propagation::new(&settings);
        Env {
            now,
            authorizer,
            logs,
            propagation,
            settings,
            brokers,
            protocol,
            users,
            quotas: Quotas::new(),
            ids,
        }
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        Settings::new(self.settings.iter().map(|(name, value)| (&**name, &**value)))
    }

    fn core(&self, mut env: Env) -> Result<Core> {
        self.configure_users(&mut env)?;
        let mut missing = Vec::new();
        for topic in &self.topics {
            match env.logs.topic(&topic.name) {
                Ok(stored) => topic.warn_if_unlike(stored),
                Err(_) => missing.push(topic),
            }
        }
        // The user's topics come first, so that the first partition is on broker 1.
        for topic in missing {
            topic.create(&mut env)?;
        }
        env.create_internal_topics()?;
        for acl in &self.acls {
            env.create_acl(acl.parse()?)?;
        }
        Ok(Core::new(env))
    }

    fn ports_from(&self, first: u16) -> Result<impl Iterator<Item = u16> + use<>> {
        let brokers = self.brokers;
        if !(1..=MAX_BROKERS).contains(&brokers) {
            return Err(Error::refused(format!(
                "a cluster has 1 to {MAX_BROKERS} brokers, not {brokers}"
            )));
        }
        let too_high = || {
            Error::refused(format!(
                "{brokers} ports do not fit from {first} up; choose a lower one"
            ))
        };
        Ok(first..=first.checked_add(brokers - 1).ok_or_else(too_high)?)
    }
}

fn unbracketed(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}
