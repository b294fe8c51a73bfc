//! An in-process Kafka emulator for testing transactional semantics.
//!
//! A [`Cluster`] answers as Apache Kafka 4.1 does, to any client. A test can also write and read
//! its topics directly, make requests fail with a [`Rule`], move its clock, and ask for a
//! [`verdict`] on a [`Promise`].
//!
//! ```
//! let cluster = ktrial::Cluster::builder().topic("orders", 3).start()?;
//! let address = cluster.bootstrap_servers(); // for the client under test
//!
//! cluster.write_aborted("orders", [("order-1", "never placed")])?;
//! cluster.write_committed("orders", [("order-2", "two coffees")])?;
//!
//! let orders = cluster.committed_records("orders")?;
//! assert_eq!(orders.len(), 1);
//! assert_eq!(orders[0].value_text(), "two coffees");
//! # Ok::<(), ktrial::Error>(())
//! ```

mod cluster;
mod core;
mod engine;
mod error;
mod fault;
#[doc(hidden)]
pub mod harness;
mod history;
mod net;
mod text;
pub mod verdict;

pub use crate::cluster::{
    Builder, Cluster, Fault, NewRecord, OpenTransaction, Topic, Until, state,
};
pub use crate::core::api::Api;
#[doc(hidden)]
pub use crate::engine::journal::{DiskOperation, MemoryDisk};
pub use crate::error::{Error, Result};
pub use crate::fault::{FaultStatus, Operation, Rule};
pub use crate::net::Network;
pub use crate::verdict::identity::Identity;
pub use crate::verdict::promise::Promise;
pub use crate::verdict::record::Record;
pub use crate::verdict::row::Row;
