//! Limits, and clients that misbehave.

use std::time::Duration;

use ktrial::{Cluster, NewRecord};
use ktrial_wire::messages::{ApiVersionsRequest, DescribeGroupsRequest};
use ktrial_wire::{Compression, ErrorCode};

use crate::support::*;

#[test]
fn a_connection_too_many_is_closed() {
    let cluster = Cluster::builder().set("max.connections", 1).start().unwrap();
    let mut first = Connection::open(&cluster);
    first.call(&ApiVersionsRequest::default(), 0);

    Connection::open(&cluster).expect_close();
    first.hang_up();
    Connection::open(&cluster).call(&ApiVersionsRequest::default(), 0);
}

#[test]
fn a_full_cluster_refuses_new_records_and_keeps_the_old() {
    let cluster = shop().set("ktrial.max.stored.bytes", 100).start().unwrap();
    let send = |value| Connection::open(&cluster).produce("orders", 0, &batch(&[value]));

    assert_eq!([send("a"), send("b")], [Ok(0), Err(ErrorCode::PolicyViolation)]);
    assert_eq!(committed(&cluster, "orders"), ["a"]);
}

#[test]
fn one_request_cannot_have_batch_after_batch_decompressed() {
    let cluster = shop().set("ktrial.max.decompressed.bytes", 100_000).start().unwrap();
    let packed = compressed_batch(Compression::Zstd, &[&"x".repeat(45_000)]);
    let mut request = produce_request("orders", 0, packed.to_bytes());
    request.topic_data = vec![request.topic_data[0].clone(); 6];

    let response = Connection::open(&cluster).call(&request, 11);

    let results = response.responses[0].partition_responses.iter();
    let results: Vec<_> = results.map(|result| checked(result.error_code)).collect();
    assert_eq!(results, [[Ok(()); 4].as_slice(), &[Err(ErrorCode::MessageTooLarge); 2]].concat());
}

#[test]
fn a_compressed_batch_cannot_hide_a_host_of_empty_records() {
    let cluster = shop().set("ktrial.max.decompressed.bytes", 100_000).start().unwrap();
    let send = |count| {
        let packed = compressed_batch(Compression::Zstd, &vec![""; count]);
        Connection::open(&cluster).produce("orders", 0, &packed)
    };

    assert_eq!([send(500), send(5000)], [Ok(0), Err(ErrorCode::MessageTooLarge)]);
}

#[test]
fn naming_one_group_over_and_over_is_refused() {
    let cluster = cluster();
    let _member = Member::join(&cluster);
    let describe = |times| {
        let request = DescribeGroupsRequest::default().with_groups(vec![text(GROUP); times]);
        checked(Connection::open(&cluster).call(&request, 5).groups[0].error_code)
    };

    assert_eq!([describe(2), describe(100)], [Ok(()), Err(ErrorCode::PolicyViolation)]);
}

#[test]
fn clients_that_stall_or_leave_delay_nobody() {
    let cluster = cluster();
    cluster
        .write("orders", vec![NewRecord::new().value(vec![0; 1_000_000]).partition(0); 2])
        .unwrap();
    let mut mid_frame = Connection::open(&cluster);
    mid_frame.send_bytes(&[0x05, 0, 0, 0, 1, 2, 3]);
    let mut deaf = Connection::open(&cluster);
    (0..100).for_each(|_| deaf.send(&fetch_request("orders", 0, 0), FETCH_VERSION));
    let mut leaver = Connection::open(&cluster);
    leaver.send(&fetch_request("orders", 1, 0).with_max_wait_ms(600_000), FETCH_VERSION);
    leaver.hang_up();

    assert_eq!(Connection::open(&cluster).produce("orders", 1, &batch(&["a"])), Ok(0));
    let served = cluster.state().requests[&ktrial::Api::Fetch];
    assert!(served < 50, "{served} fetches were answered to a client that reads nothing");
}

#[test]
fn a_client_that_leaves_during_a_join_is_forgotten() {
    let cluster = cluster();
    let mut member = Member::join(&cluster);
    let mut leaver = Connection::open(&cluster);
    leaver.send(&join_request(), 3);
    leaver.hang_up();

    assert_eq!(cluster.state().connections, 1);
    assert_eq!(member.heartbeat(), Err(ErrorCode::RebalanceInProgress));
    cluster.advance_clock(Duration::from_millis(3 * SESSION_TIMEOUT_MS as u64));
    assert_eq!(cluster.state().groups[0].members, []);
}

#[test]
fn partitions_are_refused_past_the_limit_and_not_at_it() {
    const INTERNAL: usize = 2 * 50;
    let builder = Cluster::builder().set("ktrial.max.partitions", INTERNAL + 5);
    let cluster = builder.topic("orders", 3).start().unwrap();

    let error = cluster.create_topic("invoices", 3).unwrap_err().to_string();

    assert!(error.contains("raise ktrial.max.partitions"), "{error}");
    cluster.create_topic("invoices", 2).unwrap();
}
