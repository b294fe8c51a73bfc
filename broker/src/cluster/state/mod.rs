//! A snapshot of a cluster, which answers "why is my consumer stuck?".
//!
//! [`Cluster::state`](crate::Cluster::state) takes one. It prints as tables, followed by whatever
//! is in a consumer's way, and it serialises to the JSON of the control API's `GET /state`.
//!
//! ```
//! let cluster = ktrial::Cluster::builder().topic("orders", 1).start()?;
//! let open = cluster.write_open("orders", [("order-1", "undecided")])?;
//!
//! let state = cluster.state();
//! let holder = state.topics[0].partitions[0].held_by.as_ref();
//! assert_eq!(holder.and_then(|by| by.transactional_id.as_deref()), Some(open.transactional_id()));
//! assert!(state.to_string().contains("read-committed consumers of orders-0 stop at offset 0"));
//! # Ok::<(), ktrial::Error>(())
//! ```

mod capture;
mod denials;
mod display;
mod obstacles;

pub(super) use capture::Positions;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::denials::Denial;
use crate::core::api::Api;
use crate::fault::FaultStatus;

/// A cluster at one moment. Every list is in the order of its names or numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct State {
    /// The cluster's clock, in milliseconds since the Unix epoch.
    pub now_ms: i64,
    /// Every broker, running or stopped.
    pub brokers: Vec<Broker>,
    /// Every topic but the two internal ones.
    pub topics: Vec<Topic>,
    /// Every group that has a running coordinator.
    pub groups: Vec<Group>,
    /// Every transactional id that has a running coordinator.
    pub transactions: Vec<Transaction>,
    /// The settings that the cluster was given and that change nothing in ktrial.
    pub settings_without_effect: Vec<String>,
    /// The ACLs, in the form that [`Builder::acl`](crate::Builder::acl) takes.
    pub acls: Vec<String>,
    /// What the authorizer has denied.
    pub denials: Vec<Denial>,
    /// The fault rules in force.
    pub faults: Vec<FaultStatus>,
    /// The client ids that are cut off.
    pub cut_off: Vec<String>,
    /// How many connections are open.
    pub connections: usize,
    /// How many requests of each kind have arrived.
    pub requests: BTreeMap<Api, u64>,
    /// Why the last write to the data folder failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_error: Option<String>,
}

/// A broker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Broker {
    /// Its number, from 1 or from `node.id`.
    pub id: i32,
    /// The `host:port` that clients are told.
    pub address: String,
    /// False while it is stopped.
    pub running: bool,
}

/// A topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Topic {
    /// Its name.
    pub name: String,
    /// Its partitions.
    pub partitions: Vec<Partition>,
}

/// A partition's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Partition {
    /// Its number, from 0.
    pub partition: i32,
    /// The broker that leads it, unless it is offline.
    pub leader: Option<i32>,
    /// How often its leader has been elected anew.
    pub leader_epoch: i32,
    /// The first offset that can be read.
    pub start_offset: i64,
    /// Where read-committed consumers stop.
    pub stable_offset: i64,
    /// The next offset to be written.
    pub end_offset: i64,
    /// The open transaction that keeps the stable offset where it is.
    pub held_by: Option<Writer>,
    /// Where all consumers stop, because too few replicas have what follows.
    pub high_watermark: i64,
    /// The brokers that hold it. The first is its preferred leader.
    pub replicas: Vec<Replica>,
}

/// One broker's copy of a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Replica {
    /// The broker's number.
    pub broker: i32,
    /// The offset up to which it has the log.
    pub end_offset: i64,
    /// Whether it is in the in-sync set, and so has to get a write with `acks=all`.
    pub in_sync: bool,
    /// Whether an operation keeps it from copying the log.
    pub held: bool,
}

/// The producer of something whose transaction has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Writer {
    /// Its producer id.
    pub producer_id: i64,
    /// The id that has this producer, if a running coordinator knows of one.
    pub transactional_id: Option<String>,
    /// Whether no running coordinator has the write in a transaction, so that no timeout ends it.
    pub hanging: bool,
}

/// A group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// Its `group.id`.
    pub id: String,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// `classic`, or `consumer` for KIP-848.
    pub protocol: String,
    /// Kafka's name for its state, such as `Stable`.
    pub state: String,
    /// Its generation, or under KIP-848 its epoch.
    pub generation: i32,
    /// Its members.
    pub members: Vec<Member>,
    /// The member ids that a rebalance waits for, those of newcomers included.
    pub awaited: Vec<String>,
    /// Each partition of the topics that it subscribes to or has offsets for.
    pub offsets: Vec<Position>,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Member {
    /// Its member id.
    pub id: String,
    /// Its `group.instance.id`, if it is static.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// How long it may yet stay silent. `None` while it is excused, as it waits for an answer.
    pub session_left_ms: Option<i64>,
    /// The partitions that it holds, including any that it has been told to give up.
    pub partitions: Vec<PartitionId>,
}

/// Names a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PartitionId {
    /// The topic's name.
    pub topic: String,
    /// The partition's number.
    pub partition: i32,
}

/// How far a group has got in one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Position {
    /// The topic's name.
    pub topic: String,
    /// The partition's number.
    pub partition: i32,
    /// The committed offset, if there is one.
    pub committed: Option<i64>,
    /// The offsets that open transactions would commit.
    pub pending: Vec<PendingOffset>,
    /// How many records a read-committed consumer would get now, from the committed offset or else
    /// from the start. Markers and aborted records do not count.
    pub lag: u64,
}

/// An offset that counts only if its transaction commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PendingOffset {
    /// The offset.
    pub offset: i64,
    /// Whose transaction it is in.
    #[serde(flatten)]
    pub writer: Writer,
}

/// A transactional id, and its latest transaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transaction {
    /// Its `transactional.id`.
    pub transactional_id: String,
    /// The broker that coordinates it.
    pub coordinator: i32,
    /// Kafka's name for its state, such as `Ongoing`.
    pub state: String,
    /// Whether a transaction has begun whose markers are not all written.
    pub open: bool,
    /// Its producer's id.
    pub producer_id: i64,
    /// Its producer's epoch.
    pub epoch: i16,
    /// How long the transaction has been open, or else how long the id has been idle.
    pub age_ms: i64,
    /// The age at which an `Ongoing` transaction is aborted.
    pub timeout_ms: i32,
    /// The transaction's partitions that have no marker yet.
    pub partitions: Vec<PartitionId>,
}
