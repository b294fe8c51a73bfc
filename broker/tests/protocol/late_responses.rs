//! Rules that let a request take effect, and then keep its client waiting.

use std::time::Duration;

use ktrial::{Api, Cluster, Fault, Rule, Topic, Until};
use ktrial_wire::Outcome::Commit;
use ktrial_wire::messages::{EndTxnRequest, FetchRequest, MetadataRequest, ProduceRequest};

use crate::support::Protocol::V1;
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

/// A commit that the rule has struck, and that has taken effect all the same.
fn unanswered_commit(rule: Rule) -> (Cluster, Fault, Connection) {
    let cluster = cluster();
    let fault = cluster.add_fault(rule.api(Api::EndTxn)).unwrap();
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a"]).unwrap();
    writer.connection.send(&writer.end_request(Commit), 3);
    cluster.wait(fault.hit()).unwrap();
    assert_eq!(committed(&cluster, "orders"), ["a"]);
    assert!(!was_heard(&cluster));
    (cluster, fault, writer.connection)
}

fn was_heard(cluster: &Cluster) -> bool {
    let commit = cluster.history().steps().find(|step| step.api == Some(Api::EndTxn)).unwrap();
    commit.text.contains("answered late")
}

#[test]
fn a_held_response_is_sent_on_release() {
    let (cluster, fault, mut connection) = unanswered_commit(Rule::hold_response());

    assert_eq!(fault.release().unwrap(), 1);

    assert_eq!(connection.receive::<EndTxnRequest>(3).error_code, 0);
    assert!(was_heard(&cluster));
}

#[test]
fn a_held_response_is_not_heard_once_its_rule_is_removed_or_its_client_has_left() {
    let (cluster, fault, connection) = unanswered_commit(Rule::hold_response());
    fault.remove().unwrap();
    connection.expect_close();
    assert!(!was_heard(&cluster));

    let (cluster, fault, _connection) = unanswered_commit(Rule::hold_response());
    cluster.cut_off("t");
    fault.release().unwrap();
    assert!(!was_heard(&cluster));
}

#[test]
fn a_response_that_is_released_before_it_exists_is_sent_once_it_does() {
    let cluster = cluster();
    let fault = cluster.add_fault(Rule::hold_response().api(Api::Fetch)).unwrap();
    let mut consumer = Connection::open(&cluster);
    let request = fetch_request("orders", 0, 0).with_min_bytes(1).with_max_wait_ms(600_000);
    consumer.send(&request, FETCH_VERSION);
    cluster.wait(fault.hit()).unwrap();

    fault.release().unwrap();
    Connection::open(&cluster).produce("orders", 0, &batch(&["a"])).unwrap();

    assert_eq!(
        batches(&fetched(consumer.receive::<FetchRequest>(FETCH_VERSION)).unwrap()).len(),
        1
    );
}

#[test]
fn a_delayed_response_is_sent_by_the_clusters_clock() {
    let (cluster, _, mut connection) = unanswered_commit(Rule::delay_response(HOUR));

    cluster.advance_clock(HOUR / 2);
    assert!(!was_heard(&cluster));
    cluster.advance_clock(HOUR / 2);

    assert_eq!(connection.receive::<EndTxnRequest>(3).error_code, 0);
    assert!(was_heard(&cluster));
}

#[test]
fn a_throttled_connection_is_answered_at_once_and_then_not_read() {
    let cluster = cluster();
    cluster.add_fault(Rule::throttle(HOUR).api(Api::Produce)).unwrap();
    let mut producer = Connection::open(&cluster);
    for value in ["first", "second"] {
        producer.send(&produce_request("orders", 0, batch(&[value]).to_bytes()), 11);
    }

    let first = producer.receive::<ProduceRequest>(11);
    assert_eq!((produced(&first), first.throttle_time_ms), (Ok(0), 3_600_000));
    cluster.advance_clock(HOUR / 2);
    Connection::open(&cluster).produce("orders", 0, &batch(&["overtakes"])).unwrap();
    cluster.advance_clock(HOUR / 2);

    let second = producer.receive::<ProduceRequest>(11);
    assert_eq!((produced(&second), second.throttle_time_ms), (Ok(2), 0));
}

#[test]
fn what_a_throttled_client_sent_before_it_left_is_still_applied() {
    // The records' timestamps are old enough for retention to take them when the clock moves.
    let orders = Topic::new("orders", 1).set("retention.ms", -1);
    let cluster = Cluster::builder().topic_with(orders).start().unwrap();
    let fault = cluster.add_fault(Rule::throttle(HOUR)).unwrap();
    let mut producer = Connection::open(&cluster);
    for value in ["first", "second"] {
        producer.send(&produce_request("orders", 0, batch(&[value]).to_bytes()).with_acks(0), 11);
    }
    cluster.wait(fault.hit()).unwrap();
    drop(producer);

    cluster.advance_clock(HOUR);

    cluster.wait(Until::records_committed("orders", 2)).unwrap();
}

#[test]
fn a_throttled_fetch_is_empty() {
    let cluster = cluster();
    let mut client = Connection::open(&cluster);
    client.produce("orders", 0, &batch(&["a"])).unwrap();
    cluster.add_fault(Rule::throttle(HOUR).nonempty()).unwrap();

    let response = client.call(&fetch_request("orders", 0, 0), FETCH_VERSION);

    assert_eq!((response.throttle_time_ms, response.responses.len()), (3_600_000, 0));
}

#[test]
fn a_version_with_no_throttle_time_is_answered_too() {
    let cluster = cluster();
    cluster.add_fault(Rule::throttle(HOUR)).unwrap();

    assert_eq!(Connection::open(&cluster).call(&MetadataRequest::default(), 1).brokers.len(), 1);
}
