//! What a supervisor uses to pace a worker, and to see what it is doing.

use ktrial::{Api, Cluster, NewRecord};

use crate::support::*;

#[test]
fn a_cap_on_batches_covers_all_partitions_of_a_fetch() {
    let builder = Cluster::builder().topic("orders", 2).set("ktrial.max.fetch.batches", 3);
    let cluster = builder.start().unwrap();
    cluster.write("orders", vec![NewRecord::new(); 4]).unwrap();
    let mut request = fetch_request("orders", 0, 0);
    let second = request.topics[0].partitions[0].clone().with_partition(1);
    request.topics[0].partitions.push(second);

    let response = Connection::open(&cluster).call(&request, FETCH_VERSION);

    let served = response.responses[0].partitions.iter().map(|data| batches(data).len());
    assert_eq!(Vec::from_iter(served), [2, 1]);
}

#[test]
fn the_state_counts_connections_and_requests() {
    let cluster = cluster();
    let mut connection = Connection::open(&cluster);
    connection.fetch("orders", 0, 0).unwrap();
    connection.fetch("orders", 1, 0).unwrap();

    let state = cluster.state();
    assert_eq!((state.connections, state.requests[&Api::Fetch]), (1, 2));

    cluster.reset().unwrap();
    let state = cluster.state();
    assert_eq!((state.connections, state.requests.len()), (0, 0));
}
