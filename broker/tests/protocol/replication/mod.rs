//! Replicas that lag, stop and take over.

mod admin;
mod coordinators;
mod elections;
mod followers;
mod verdict;

use std::time::Duration;

use ktrial::state::Partition;
use ktrial::{Builder, Cluster, Operation, Rule};
use ktrial_wire::ErrorCode;
use ktrial_wire::protocol::Request;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);
const OFFSETS: &str = "__consumer_offsets";
const TRANSACTIONS: &str = "__transaction_state";

/// Three brokers, and `orders` with one partition. No timer runs out unless a test moves the clock.
fn three_brokers() -> Builder {
    let builder = Cluster::builder().brokers(3).topic("orders", 1);
    builder
        .set("log.retention.ms", -1)
        .set("replica.lag.time.max.ms", HOUR.as_millis())
        .set("offsets.commit.timeout.ms", (HOUR / 6).as_millis())
        .set("ktrial.coordinator.load.ms", 0)
}

/// Broker 1 leads `orders`, and coordinates the group and transactional id `t`.
fn start(builder: Builder) -> Cluster {
    let cluster = builder.start().unwrap();
    cluster.move_transaction_coordinator("t", 1).unwrap();
    cluster.move_group_coordinator(GROUP, 1).unwrap();
    cluster
}

fn orders(cluster: &Cluster) -> Partition {
    let topic = cluster.state().topics.into_iter().find(|topic| topic.name == "orders");
    topic.unwrap().partitions.remove(0)
}

fn in_sync(cluster: &Cluster) -> Vec<i32> {
    let replicas = orders(cluster).replicas.into_iter();
    replicas.filter(|replica| replica.in_sync).map(|replica| replica.broker).collect()
}

/// Writes one record to `orders` with `acks=1`.
fn write_to_leader(cluster: &Cluster, value: &str) -> Result<i64, ErrorCode> {
    let request = produce_request("orders", 0, batch(&[value]).to_bytes()).with_acks(1);
    produced(&Connection::to_broker(cluster, orders(cluster).leader.unwrap()).call(&request, 11))
}

/// Sends a request, and returns once it has been applied and is seen to wait for replicas.
#[track_caller]
fn send_waiting<R: Request>(
    cluster: &Cluster,
    connection: &mut Connection,
    request: &R,
    version: i16,
) {
    let arrival = cluster.add_fault(Rule::hold()).unwrap();
    connection.send(request, version);
    cluster.wait(arrival.hit()).unwrap();
    arrival.release().unwrap();
    let history = cluster.history();
    let latest = history.steps().rfind(|step| step.api.is_some()).unwrap();
    assert!(latest.text.ends_with("(waiting for replicas)"), "{history}");
}
