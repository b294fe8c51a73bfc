//! Records of `__consumer_offsets` and `__transaction_state`, which the coordinators then replay.
//!
//! The input is a byte that picks the topic, and then keys and values, each after a byte of length.

use ktrial_client::Client;
use ktrial_raw_client::Partition;
use ktrial_wire::BatchBuilder;

use crate::link::Link;
use crate::requests::follow_up;
use crate::stage::{GROUP, TRANSACTIONAL_ID, check_aftermath, simulate};
use crate::workload::Workload;

const TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];

pub fn check(input: &[u8]) {
    let Some((&topic, mut rest)) = input.split_first() else { return };
    let mut part = || {
        let length = *rest.split_off_first()?;
        rest.split_off(..usize::from(length))
    };
    let mut records = BatchBuilder::new();
    while let (Some(key), Some(value)) = (part(), part()) {
        records.push(0, Some(key), Some(value).filter(|value| !value.is_empty()), &[]);
    }
    let partition = Partition::new(TOPICS[usize::from(topic % 2)], 0);
    let request = partition.produce_request(records.finish(|_| {}).to_bytes());
    simulate(async |cluster| {
        // The one client id that Kafka lets write to these topics.
        Link::open(cluster, "__admin_client").call(&request, 9).await.unwrap();
        cluster.crash_group_coordinator(GROUP).unwrap();
        cluster.crash_transaction_coordinator(TRANSACTIONAL_ID).unwrap();
        follow_up(cluster).await;
        check_aftermath(cluster);
    });
}

/// Each start of what the coordinators log for real clients.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for workload in [Workload::ProcessWithRange, Workload::ProcessWithKip848] {
        let logs = simulate(async |cluster| {
            workload.run(cluster, &Client::simulated(cluster.network())).await.unwrap();
            TOPICS.map(|topic| cluster.committed_records(topic).unwrap())
        });
        for (topic, records) in (0..).zip(logs) {
            let mut seed = vec![topic];
            for record in records {
                for part in [record.key, record.value].map(Option::unwrap_or_default) {
                    seed.push(part.len().try_into().unwrap());
                    seed.extend(part);
                }
                seeds.push(seed.clone());
            }
        }
    }
    seeds
}
