//! A small simulated cluster, and what must be true of it whatever it has been sent.

use std::collections::BTreeSet;
use std::time::Duration;

use ktrial::state::State;
use ktrial::{Builder, Cluster, Topic};
use tokio::runtime::Runtime;

pub(crate) const ORDERS: &str = "orders";
pub(crate) const COMPACTED: &str = "totals";
pub(crate) const GROUP: &str = "g";
pub(crate) const TRANSACTIONAL_ID: &str = "t";

pub(crate) fn simulate<T>(play: impl AsyncFnOnce(&Cluster) -> T) -> T {
    paused_runtime().block_on(async { play(&builder().simulate().unwrap()).await })
}

pub(crate) fn paused_runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

pub(crate) fn builder() -> Builder {
    Cluster::builder()
        .topic(ORDERS, 2)
        .topic_with(Topic::new(COMPACTED, 1).set("cleanup.policy", "compact"))
        .set("group.coordinator.append.linger.ms", 0)
        .set("offsets.topic.num.partitions", 1)
        .set("transaction.state.log.num.partitions", 1)
        .set("ktrial.max.decompressed.bytes", 1 << 20)
        .set("ktrial.max.partitions", 100)
}

pub(crate) fn check_state(state: &State) {
    for log in state.topics.iter().flat_map(|topic| &topic.partitions) {
        assert!(log.start_offset.max(log.stable_offset) <= log.end_offset, "{state}");
        assert!(log.stable_offset == log.end_offset || log.held_by.is_some(), "{state}");
    }
}

/// Under KIP-848 the broker assigns partitions, and may never give one to two members.
pub(crate) fn check_assignments(state: &State) {
    for group in state.groups.iter().filter(|group| group.protocol == "consumer") {
        let mut taken = BTreeSet::new();
        let mut held = group.members.iter().flat_map(|member| &member.partitions);
        assert!(held.all(|it| taken.insert((&it.topic, it.partition))), "{state}");
    }
}

/// Runs what an input may have left a trap for: the reports, recovery, and every timer.
pub(crate) fn check_aftermath(cluster: &Cluster) {
    const PAST_EVERY_TIMER: Duration = Duration::from_secs(15 * 24 * 3600);

    let report = || {
        let state = cluster.state();
        check_state(&state);
        assert!(!state.to_string().is_empty());
    };
    report();
    cluster.crash_group_coordinator(GROUP).unwrap();
    cluster.crash_transaction_coordinator(TRANSACTIONAL_ID).unwrap();
    cluster.advance_clock(PAST_EVERY_TIMER);
    report();
    assert!(!format!("{}{}", cluster.verdict(), cluster.history()).is_empty());
}
