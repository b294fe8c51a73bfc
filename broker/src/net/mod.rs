//! Listeners, connections and the clock. Nothing outside this module awaits I/O.

mod connection;
mod latency;
mod memory;
mod tcp;

pub use memory::Network;
pub(crate) use tcp::{Server, bind};
