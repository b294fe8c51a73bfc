//! What no sequence of requests may make untrue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ktrial::verdict::Kind;
use ktrial::{Cluster, Record};
use ktrial_raw_client::{Partition, fetched};
use ktrial_wire::{Attributes, Batch};

use super::{PARTITIONS, call, release_faults};
use crate::stage::{COMPACTED, GROUP, ORDERS, TRANSACTIONAL_ID, check_assignments, check_state};

/// What readers had seen as of the last step.
#[derive(Default)]
pub(super) struct Invariants {
    orders: Vec<Record>,
    /// The latest record of each key.
    totals: BTreeMap<Option<Vec<u8>>, Record>,
}

impl Invariants {
    pub(super) fn check(&mut self, cluster: &Cluster) {
        let state = cluster.state();
        check_state(&state);
        check_assignments(&state);

        // A reader's past never changes, except that the start of the log may pass it.
        let orders = cluster.committed_records(ORDERS).unwrap();
        for log in &state.topics[0].partitions {
            let kept =
                |it: &&Record| it.partition == log.partition && it.offset >= log.start_offset;
            let mut now = orders.iter().filter(kept);
            assert!(
                self.orders.iter().filter(kept).all(|seen| now.next() == Some(seen)),
                "{state}"
            );
        }
        self.orders = orders;

        // Compaction never takes a key back in time, and forgets it only after a tombstone.
        let totals = cluster.committed_records(COMPACTED).unwrap().into_iter();
        let totals: BTreeMap<_, _> = totals.map(|record| (record.key.clone(), record)).collect();
        for (key, seen) in &self.totals {
            let now = totals.get(key);
            assert!(now.map_or(seen.value.is_none(), |now| now.offset >= seen.offset), "{seen:?}");
        }
        self.totals = totals;
    }
}

/// Replaying the logs gives the offsets and transactions that the coordinators had.
pub(super) fn check_recovery(cluster: &Cluster) {
    release_faults(cluster);
    let before = (cluster.group_offsets(GROUP).unwrap(), cluster.state().transactions);
    cluster.crash_group_coordinator(GROUP).unwrap();
    cluster.crash_transaction_coordinator(TRANSACTIONAL_ID).unwrap();
    assert_eq!(before, (cluster.group_offsets(GROUP).unwrap(), cluster.state().transactions));
}

pub(super) async fn check_at_rest(cluster: &Cluster) {
    release_faults(cluster);
    for (topic, partition) in PARTITIONS {
        let committed = cluster.committed_records(topic).unwrap().into_iter();
        let committed = committed.filter(|it| it.partition == partition).map(|it| it.offset);
        assert_eq!(fetch_committed(cluster, topic, partition).await, Vec::from_iter(committed));
    }

    let verdict = cluster.verdict();
    assert!(verdict.findings.iter().all(|finding| finding.kind != Kind::BrokerFault), "{verdict}");

    cluster.advance_clock(Duration::from_secs(61));
    let state = cluster.state();
    assert!(state.transactions.iter().all(|it| it.state != "Ongoing"), "{state}");
}

/// The offsets that a read-committed consumer delivers, by the rule that clients follow.
async fn fetch_committed(cluster: &Cluster, topic: &str, partition: i32) -> Vec<i64> {
    let state = cluster.state();
    let logs = &state.topics.iter().find(|it| it.name == topic).unwrap().partitions;
    let start = logs[partition as usize].start_offset;
    let request = Partition::new(topic, partition).fetch_request(start, i32::MAX);
    let data = fetched(call(cluster, &request, 12).await.unwrap()).unwrap();

    let (mut bytes, mut upcoming) = (data.records.unwrap(), data.aborted_transactions.unwrap());
    let (mut aborting, mut delivered) = (BTreeSet::new(), Vec::new());
    while let Some(batch) = Batch::take(&mut bytes).unwrap() {
        let header = batch.header();
        let begun = upcoming.extract_if(.., |aborted| aborted.first_offset <= header.last_offset());
        aborting.extend(begun.map(|aborted| aborted.producer_id.0));
        if header.attributes.has(Attributes::CONTROL) {
            aborting.remove(&header.producer_id);
        } else if !header.attributes.has(Attributes::TRANSACTIONAL)
            || !aborting.contains(&header.producer_id)
        {
            let offsets = batch.records(usize::MAX).unwrap().into_iter().map(|it| it.offset);
            delivered.extend(offsets.filter(|&offset| offset >= start));
        }
    }
    delivered
}
