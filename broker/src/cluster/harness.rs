//! The methods that ktrial's own search and tests need. They are not a stable API.

use std::sync::mpsc::Receiver;

use super::Cluster;
use crate::engine::tap::Traffic;
use crate::error::{Error, Result};
use crate::net;

#[doc(hidden)]
impl Cluster {
    /// Reports traffic from now on, until the receiver is dropped or another tap replaces it.
    pub fn tap(&self) -> Receiver<Traffic> {
        self.engine.tap()
    }

    /// Loses what a restart is meant to lose, and nothing else. A cluster that resumes from its
    /// journal must answer as this one then does.
    pub fn restart_in_place(&self) -> Result<()> {
        self.engine.restart_in_place()
    }

    /// The leader of a partition, which may be one of an internal topic.
    pub fn leader_of(&self, topic: &str, partition: i32) -> Option<i32> {
        self.engine
            .read(|view| view.topic(topic).ok()?.partition(partition).ok()?.leadership.leader())
    }

    /// Opens one more free port for each broker, and gives that listener's number and bootstrap
    /// servers. The cluster's own listener is 0.
    ///
    /// A client is told only of its listener's ports, so a listener tells processes apart.
    pub fn open_listener(&self) -> Result<(usize, String)> {
        let no_sockets = || Error::refused("a simulation has no ports; use `Builder::start`");
        let server = self.server.as_ref().ok_or_else(no_sockets)?;
        let mut brokers = self.engine.read(|view| view.brokers().to_vec());
        let mut sockets = Vec::new();
        for broker in &mut brokers {
            let (socket, port) = net::bind(self.builder.listening_host(), 0)?;
            sockets.push(socket);
            broker.port = port;
        }
        let addresses: Vec<_> = brokers.iter().map(|broker| broker.address()).collect();
        let listener = self.engine.add_listener(brokers);
        server.serve(&self.engine, listener, sockets)?;
        Ok((listener, addresses.join(",")))
    }
}
