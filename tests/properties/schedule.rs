//! What is generated: a workload, and the mishaps that befall it.

use std::fmt;

use proptest::collection::vec;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::mishap::{Mishap, mishaps};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Schedule {
    /// Fixes the latencies, and so the order of requests from different clients.
    pub(crate) seed: u32,
    pub(crate) brokers: u16,
    /// Whether `min.insync.replicas` is 2, and not 1.
    #[serde(default)]
    pub(crate) needs_two_in_sync: bool,
    pub(crate) partitions: i32,
    pub(crate) transaction_version: u8,
    pub(crate) protocol: Protocol,
    /// How many events each idempotent producer writes.
    pub(crate) loggers: Vec<usize>,
    /// The transactions of each producer of orders.
    pub(crate) shops: Vec<Vec<Sale>>,
    /// How many workers turn orders into invoices.
    pub(crate) workers: usize,
    /// Each comes so many milliseconds after the last.
    pub(crate) mishaps: Vec<(u64, Mishap)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Protocol {
    Range,
    Cooperative,
    Consumer,
}

/// A transaction of so many orders.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Sale {
    Commit(usize),
    Abort(usize),
}

pub(crate) fn schedules() -> impl Strategy<Value = Schedule> {
    let sale = prop_oneof![3 => (1..4usize).prop_map(Sale::Commit), 1 => (1..4usize).prop_map(Sale::Abort)];
    let protocol =
        prop_oneof![Just(Protocol::Range), Just(Protocol::Cooperative), Just(Protocol::Consumer)];
    // Most mishaps come while the workload is busy, and some once it has had time to recover.
    let pause = prop_oneof![9 => 0..40u64, 1 => 0..1500u64];
    let brokers = (1..=3u16, any::<bool>());
    let cluster = (any::<u32>().no_shrink(), brokers, 1..=3, 1..=2u8, protocol);
    let workload = (vec(1..12usize, 0..=2), vec(vec(sale, 1..4), 1..=2), 1..=3usize);
    (cluster, workload, vec((pause, mishaps()), 0..8)).prop_map(
        |((seed, brokers, partitions, transaction_version, protocol), workload, mishaps)| {
            let ((brokers, needs_two_in_sync), (loggers, shops, workers)) = (brokers, workload);
            Schedule {
                seed,
                brokers,
                needs_two_in_sync,
                partitions,
                transaction_version,
                protocol,
                loggers,
                shops,
                workers,
                mishaps,
            }
        },
    )
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, brokers, partitions, transaction_version, protocol, .. } = self;
        writeln!(
            f,
            "seed {seed}, brokers {brokers}, partitions {partitions}, transaction version \
             {transaction_version}, protocol {protocol:?}"
        )?;
        if self.needs_two_in_sync {
            writeln!(f, "two replicas must be in sync")?;
        }
        writeln!(
            f,
            "loggers {:?}, shops {:?}, workers {}",
            self.loggers, self.shops, self.workers
        )?;
        self.mishaps.iter().try_for_each(|(ms, mishap)| writeln!(f, "  after {ms} ms: {mishap:?}"))
    }
}
