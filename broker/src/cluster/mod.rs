//! The handle that a test holds, and everything that it can ask of the cluster.

mod acls;
mod builder;
mod faults;
mod fixtures;
mod groups;
mod harness;
mod operations;
mod record;
mod room;
mod security;
pub mod state;
mod topic;
mod verdict;
mod wait;

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use ktrial_wire::Simulation;

pub use builder::Builder;
pub use faults::Fault;
pub use fixtures::OpenTransaction;
pub use record::NewRecord;
pub use topic::Topic;
pub use wait::Until;

use crate::cluster::state::{Positions, State};
use crate::engine::Engine;
use crate::engine::tap::Traffic;
use crate::error::Result;
use crate::net::{Network, Server};
use crate::verdict::Claims;

/// A running Kafka cluster. Dropping it closes its connections and frees its ports.
///
/// No method but [`wait`](Self::wait) blocks for longer than its own work takes, so all the
/// others may be called from async code.
#[derive(Debug)]
pub struct Cluster {
    engine: Arc<Engine>,
    server: Option<Server>,
    claims: Mutex<Claims>,
    /// What a reset returns to.
    builder: Builder,
}

impl Cluster {
    /// Describes a cluster of one broker, on a free port of `127.0.0.1`.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// The value for a client's `bootstrap.servers`: each broker's `host:port`, between commas.
    pub fn bootstrap_servers(&self) -> String {
        self.network().bootstrap_servers()
    }

    /// A way to connect without sockets, which is the only way into a simulation.
    pub fn network(&self) -> Network {
        Network(self.engine.clone())
    }

    /// The time on the cluster's clock.
    pub fn now(&self) -> SystemTime {
        self.engine.now()
    }

    /// A snapshot of the brokers, topics, groups, transactions and fault rules. Print it to see why
    /// a consumer is stuck.
    pub fn state(&self) -> State {
        self.engine.read(|view| State::of(view, Positions::All))
    }

    /// Like [`state`](Self::state), but a group lists only the partitions for which it has a
    /// committed or pending offset. That is far less if many groups share a large topic.
    pub fn state_with_stored_offsets(&self) -> State {
        self.engine.read(|view| State::of(view, Positions::Stored))
    }

    /// Creates a topic.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        self.create_topic_with(Topic::new(name, partitions))
    }

    /// Creates a topic with settings of its own.
    pub fn create_topic_with(&self, topic: Topic) -> Result<()> {
        self.engine.report(|| Traffic::TopicRequested(topic.name.clone()));
        self.engine.change(|env| topic.room(env), |core| topic.create(&mut core.env))
    }

    /// Returns the cluster to how it started, on the same ports, and closes every connection.
    ///
    /// No producer id is given out again, so a client from before cannot pass for a new one.
    pub fn reset(&self) -> Result<()> {
        let mut claims = self.claims();
        self.engine.reset(|old, now| self.builder.fresh_core(old, now))?;
        *claims = Claims::default();
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.engine.stop();
        if let Some(server) = self.server.take() {
            server.join();
        }
    }
}
