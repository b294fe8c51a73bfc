//! Listeners, connections and the timer task. Only `Cluster::wait_async` awaits anywhere else.

mod connection;
mod either;
mod latency;
mod memory;
mod task;
mod tcp;
mod timers;
#[cfg(feature = "tls")]
mod tls;

pub use memory::Network;
pub(crate) use tcp::{Server, Transport, bind};
pub(crate) use timers::run_timers;
