//! What joins the client to a simulated cluster, so that neither depends on the other.

use std::io;
use std::time::SystemTime;

use tokio::io::DuplexStream;

/// A cluster in this process, and its clock and randomness. `ktrial::Network` is one.
pub trait Simulation: Clone + Send + Sync + 'static {
    /// Each broker's `host:port`, between commas.
    fn bootstrap_servers(&self) -> String;

    /// Connects to a broker, over a link on which every request takes a little time.
    fn dial(&self, address: &str) -> io::Result<DuplexStream>;

    /// The time on the cluster's clock.
    fn now(&self) -> SystemTime;

    /// The next of a sequence that the cluster's seed fixes.
    fn next_seed(&self) -> u64;
}
