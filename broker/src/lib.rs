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

mod api;
mod brokers;
mod cluster;
mod controller;
mod core;
mod env;
mod error;
mod fault;
mod fields;
mod group;
mod history;
mod ids;
mod log;
mod net;
mod promise;
mod refusal;
mod settings;
pub mod state;
mod store;
mod suggest;
mod text;
mod timers;
mod txn;
mod types;
pub mod verdict;

pub use api::Api;
pub use cluster::{
    Builder, Cluster, Fault, FaultStatus, NewRecord, OpenTransaction, Record, Topic, Until,
};
pub use error::{Error, Result};
pub use fault::Rule;
pub use net::Network;
pub use promise::{Identity, Promise};
