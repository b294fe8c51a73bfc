//! Listeners, connections and the clock. Nothing outside this module awaits I/O.

mod clock;
mod connection;
mod engine;
mod latency;
mod memory;
mod tcp;

pub(crate) use clock::Clock;
pub(crate) use engine::Engine;
pub use memory::Network;
pub(crate) use tcp::{Server, bind};
