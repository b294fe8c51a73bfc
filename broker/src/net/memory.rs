//! Connections that never leave the process, for simulation.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use ktrial_wire::Simulation;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadHalf};

use super::connection::Connection;
use super::latency::DelayedReader;
use crate::core::brokers::Broker;
use crate::engine::Engine;

/// About what a socket buffers.
const STREAM_CAPACITY: usize = 256 * 1024;

/// Reaches a cluster's brokers over in-memory streams. [`Cluster::network`](crate::Cluster::network)
/// gives one, and `ktrial_client::Client::simulated` takes one.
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
        self.open(address, |requests| requests)
    }

    /// The time on the cluster's clock, for simulated clients to stamp their records with.
    pub fn now(&self) -> SystemTime {
        self.0.now()
    }

    /// `link` stands between the client's requests and the broker.
    fn open<R: AsyncRead + Unpin + Send + 'static>(
        &self,
        address: &str,
        link: impl FnOnce(ReadHalf<DuplexStream>) -> R,
    ) -> io::Result<DuplexStream> {
        let runtime = tokio::runtime::Handle::try_current().map_err(io::Error::other)?;
        let broker = self.0.read(|view| {
            view.brokers().iter().find(|broker| broker.address() == address).map(|broker| broker.id)
        });
        let connection =
            broker.and_then(|broker| Connection::open(&self.0, 0, broker, "127.0.0.1"));
        let connection = connection.ok_or(io::ErrorKind::ConnectionRefused)?;
        let (near, far) = tokio::io::duplex(STREAM_CAPACITY);
        let (reader, writer) = tokio::io::split(far);
        runtime.spawn(connection.run(link(reader), writer));
        Ok(near)
    }
}

impl Simulation for Network {
    fn bootstrap_servers(&self) -> String {
        self.0.read(|view| {
            let addresses: Vec<_> = view.brokers().iter().map(Broker::address).collect();
            addresses.join(",")
        })
    }

    fn dial(&self, address: &str) -> io::Result<DuplexStream> {
        self.open(address, |requests| DelayedReader::new(requests, self.next_seed()))
    }

    fn now(&self) -> SystemTime {
        self.now()
    }

    fn next_seed(&self) -> u64 {
        self.0.next_seed()
    }
}
