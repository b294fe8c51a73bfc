//! What each action of a rule does, and which requests a rule strikes.

use std::time::Duration;

use ktrial::{Api, Cluster, Rule, Until};
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::Commit;
use ktrial_wire::messages::{FetchRequest, ProduceRequest};

use crate::support::Protocol::V1;
use crate::support::*;

fn order(value: &str) -> ProduceRequest {
    produce_request("orders", 0, batch(&[value]).to_bytes())
}

fn struck_by(rule: Rule) -> (Cluster, ktrial::Fault, Connection) {
    let cluster = cluster();
    let fault = cluster.add_fault(rule.api(Api::Produce)).unwrap();
    let mut connection = Connection::open(&cluster);
    connection.send(&order("a"), 11);
    cluster.wait(fault.hit()).unwrap();
    (cluster, fault, connection)
}

#[test]
fn an_error_is_answered_in_place_of_applying_or_after_it() {
    for (rule, stored) in
        [(Rule::error("REQUEST_TIMED_OUT"), 0), (Rule::error_after_apply("REQUEST_TIMED_OUT"), 1)]
    {
        let (cluster, _, mut connection) = struck_by(rule);

        let answer = produced(&connection.receive::<ProduceRequest>(11));
        assert_eq!(answer, Err(ErrorCode::RequestTimedOut));
        assert_eq!(committed(&cluster, "orders").len(), stored);
    }
}

#[test]
fn a_drop_closes_the_connection_before_applying_or_after_it() {
    for (rule, stored) in [(Rule::drop_request(), 0), (Rule::drop_response(), 1)] {
        let (cluster, _, connection) = struck_by(rule);

        connection.expect_close();
        assert_eq!(committed(&cluster, "orders").len(), stored);
    }
}

#[test]
fn a_delay_runs_on_the_clusters_clock() {
    let (cluster, _, mut connection) = struck_by(Rule::delay(Duration::from_secs(3600)));

    cluster.advance_clock(Duration::from_secs(3000));
    assert!(committed(&cluster, "orders").is_empty());
    cluster.advance_clock(Duration::from_secs(600));
    assert_eq!(produced(&connection.receive::<ProduceRequest>(11)), Ok(0));
}

#[test]
fn a_held_request_is_applied_on_release_and_lost_on_removal() {
    let (_cluster, fault, mut connection) = struck_by(Rule::hold());
    assert_eq!(fault.release().unwrap(), 1);
    assert_eq!(produced(&connection.receive::<ProduceRequest>(11)), Ok(0));

    let (cluster, fault, connection) = struck_by(Rule::hold());
    fault.remove().unwrap();
    connection.expect_close();
    assert!(committed(&cluster, "orders").is_empty());
}

#[test]
fn held_markers_keep_the_next_transaction_waiting() {
    let cluster = cluster();
    let markers = cluster.add_fault(Rule::hold_markers()).unwrap();
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a"]).unwrap();

    assert_eq!(writer.end(Commit), Ok(()));
    assert!(committed(&cluster, "orders").is_empty());
    assert_eq!(writer.add_partitions("orders", &[0]), Err(ErrorCode::ConcurrentTransactions));
    markers.release().unwrap();
    assert_eq!(committed(&cluster, "orders"), ["a"]);
    assert_eq!(writer.add_partitions("orders", &[0]), Ok(()));
}

#[test]
fn a_rule_fires_from_its_nth_match_for_so_many_times() {
    let cluster = cluster();
    let rule = Rule::error("NOT_ENOUGH_REPLICAS").client_id("picked").partition(0).nth(2).times(2);
    let fault = cluster.add_fault(rule).unwrap();
    let (mut picked, mut other) =
        (Connection::open(&cluster).named("picked"), Connection::open(&cluster));

    let mut results = Vec::new();
    for _ in 0..4 {
        other.produce("orders", 0, &batch(&["another client"])).unwrap();
        picked.produce("orders", 1, &batch(&["another partition"])).unwrap();
        results.push(picked.produce("orders", 0, &batch(&["a"])).is_ok());
    }

    assert_eq!(results, [true, false, false, true]);
    assert_eq!(fault.hits(), 2);
}

#[test]
fn an_error_for_one_partition_spares_the_rest_of_a_produce() {
    let cluster = cluster();
    cluster.add_fault(Rule::error("KAFKA_STORAGE_ERROR").topic("orders").partition(0)).unwrap();
    let mut request = order("failed");
    request
        .topic_data
        .extend(produce_request("orders", 1, batch(&["spared"]).to_bytes()).topic_data);

    let response = Connection::open(&cluster).call(&request, 11);

    let results = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    let mut results: Vec<_> = results.map(|one| (one.index, checked(one.error_code))).collect();
    results.sort_by_key(|(index, _)| *index);
    assert_eq!(results, [(0, Err(ErrorCode::KafkaStorageError)), (1, Ok(()))]);
    assert_eq!(committed(&cluster, "orders"), ["spared"]);
}

#[test]
fn a_rule_for_nonempty_fetches_waits_for_one_that_finds_something() {
    let cluster = cluster();
    let fault = cluster.add_fault(Rule::error("NOT_LEADER_OR_FOLLOWER").nonempty()).unwrap();
    let mut consumer = Connection::open(&cluster);
    consumer.fetch("orders", 0, 0).unwrap();
    assert_eq!(fault.hits(), 0);

    consumer.send(&fetch_request("orders", 0, 0).with_max_wait_ms(600_000), FETCH_VERSION);
    Connection::open(&cluster).call(&order("a"), 11);

    let answer = fetched(consumer.receive::<FetchRequest>(FETCH_VERSION));
    assert_eq!(answer.err(), Some(ErrorCode::NotLeaderOrFollower));
}

#[test]
fn a_client_that_is_cut_off_gets_nothing_through_until_it_is_healed() {
    let cluster = cluster();
    let connect = || Connection::open(&cluster).named("island");
    let mut before = connect();
    before.call(&order("a"), 11);

    cluster.cut_off("island");
    before.expect_close();
    let mut during = connect();
    during.send(&order("b"), 11);
    during.expect_close();
    cluster.heal("island").unwrap();
    connect().call(&order("c"), 11);

    assert_eq!(committed(&cluster, "orders"), ["a", "c"]);
}

#[test]
fn a_wait_that_runs_out_says_how_things_stood() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "t", V1);
    let open = || cluster.wait(Until::transaction_open("t").timeout(Duration::ZERO));

    assert!(open().unwrap_err().to_string().ends_with("its state is Empty"));
    writer.append(ORDERS, &["a"]).unwrap();
    open().unwrap();
}

#[test]
fn a_refused_operation_leaves_no_trace() {
    let cluster = cluster();

    let error = cluster.expire_transaction("nobody").unwrap_err();

    assert_eq!(error.to_string(), "there is no transactional id \"nobody\"");
    assert_eq!(cluster.history().steps().len(), 0);
}

#[test]
fn a_lasting_rule_fires_from_its_nth_match_until_it_is_removed() {
    let cluster = cluster();
    let rule = Rule::error("NOT_ENOUGH_REPLICAS").nth(2).until_removed();
    assert_eq!(rule.to_string(), "nth=2,times=forever,action=error,error=NOT_ENOUGH_REPLICAS");
    assert_eq!(rule.to_string().parse::<Rule>().unwrap(), rule);
    assert_eq!(serde_json::to_string(&rule).unwrap().parse::<Rule>().unwrap(), rule);
    let fault = cluster.add_fault(rule).unwrap();
    let mut connection = Connection::open(&cluster);
    let mut is_stored = || connection.produce("orders", 0, &batch(&["a"])).is_ok();

    assert_eq!([(); 4].map(|()| is_stored()), [true, false, false, false]);
    fault.remove().unwrap();
    assert!(is_stored());
}

#[test]
fn a_count_that_is_neither_a_number_nor_forever_is_refused() {
    for times in ["0", "-1", "always"] {
        let error = format!("action=hold,times={times}").parse::<Rule>().unwrap_err().to_string();
        assert!(error.contains("times") && error.contains("a number from 1 up"), "{error}");
    }
}
