//! The handle that a test holds, and everything that it can ask of the cluster.

mod builder;
mod faults;
mod fixtures;
mod groups;
mod operations;
mod record;
pub mod state;
mod topic;
mod verdict;
mod wait;

use std::sync::Arc;
use std::time::SystemTime;

use ktrial_wire::Simulation;

pub use builder::Builder;
pub use faults::{Fault, FaultStatus};
pub use fixtures::OpenTransaction;
pub use record::{NewRecord, Record};
pub use topic::Topic;
pub use wait::Until;

use crate::cluster::state::State;
use crate::engine::Engine;
use crate::net::Server;
use crate::{Network, Result};

/// A running Kafka cluster. Dropping it closes its connections and frees its ports.
///
/// No method but [`wait`](Self::wait) blocks for longer than its own work takes, so all the
/// others may be called from async code.
#[derive(Debug)]
pub struct Cluster {
    engine: Arc<Engine>,
    server: Option<Server>,
    plan: Builder,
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
        self.engine.clock().system_time()
    }

    /// A snapshot of the brokers, topics, groups, transactions and fault rules. Print it to see why
    /// a consumer is stuck.
    pub fn state(&self) -> State {
        self.engine.with(|gate| State::of(gate))
    }

    /// Creates a topic.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        self.create_topic_with(Topic::new(name, partitions))
    }

    /// Creates a topic with settings of its own.
    pub fn create_topic_with(&self, topic: Topic) -> Result<()> {
        self.engine
            .with(|gate| topic.create(&mut gate.core.env).and_then(|()| gate.settle_durably()))
    }

    /// Returns the cluster to how it started, on the same ports, and closes every connection.
    ///
    /// No producer id is given out again, so a client from before cannot pass for a new one.
    pub fn reset(&self) -> Result<()> {
        self.engine.reset(|old, now| {
            let mut brokers = old.env.brokers.clone();
            old.env.brokers.all().iter().for_each(|broker| brokers.set_running(broker.id, true));
            self.plan.core(self.plan.env(brokers, old.env.ids.clone(), now)?)
        })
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
