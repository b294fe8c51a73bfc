//! Connections that never leave the process, for simulation.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::io::{AsyncRead, AsyncWrite};

use super::Engine;
use super::connection::Connection;

/// About what a socket buffers.
const STREAM_CAPACITY: usize = 256 * 1024;

/// Reaches a cluster's brokers over in-memory streams. [`Cluster::network`](crate::Cluster::network)
/// gives one.
#[derive(Clone, Debug)]
pub struct Network(pub(crate) Arc<Engine>);

impl Network {
    /// Connects to the broker that advertises `address`, as `host:port`.
    ///
    /// The broker's end runs as a task of the current Tokio runtime.
    pub fn connect(
        &self,
        address: &str,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Sync + Unpin + use<>> {
        let runtime = tokio::runtime::Handle::try_current().map_err(io::Error::other)?;
        let broker = self.0.with(|gate| {
            let brokers = gate.core.env.brokers.all();
            brokers.iter().find(|broker| broker.address() == address).map(|broker| broker.id)
        });
        let connection = broker.and_then(|broker| Connection::open(&self.0, broker, "127.0.0.1"));
        let connection = connection.ok_or(io::ErrorKind::ConnectionRefused)?;
        let (near, far) = tokio::io::duplex(STREAM_CAPACITY);
        let (reader, writer) = tokio::io::split(far);
        runtime.spawn(connection.run(reader, writer));
        Ok(near)
    }

    /// The time on the cluster's clock, for simulated clients to stamp their records with.
    pub fn now(&self) -> SystemTime {
        self.0.clock().system_time()
    }
}
