//! Listeners, connections and the timer task. Only `Cluster::wait_async` awaits anywhere else.

mod connection;
mod either;
mod latency;
mod memory;
mod task;
mod tcp;
mod timers;

pub use memory::Network;
pub(crate) use tcp::{Server, bind};
pub(crate) use timers::run_timers;
