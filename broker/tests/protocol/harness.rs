//! The hidden API that the search is built on.

use ktrial::harness::Traffic;
use ktrial::{Api, Rule};
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{MetadataRequest, ProduceRequest};

use crate::support::*;

#[test]
fn a_listener_has_its_own_ports_and_rules_and_the_tap_follows_it() {
    let cluster = cluster();
    let rule = Rule::hold_response().api(Api::Produce).listener(1).until_removed();
    let fault = cluster.add_fault(rule).unwrap();
    let order = produce_request("orders", 0, batch(&["a"]).to_bytes());
    assert_eq!(produced(&Connection::open(&cluster).call(&order, 11)), Ok(0));

    let (listener, addresses) = cluster.open_listener().unwrap();
    let tap = cluster.tap();
    let mut connection = Connection::among(&addresses, 1);
    let broker = connection.call(&MetadataRequest::default(), 12).brokers.remove(0);
    assert_eq!((listener, format!("{}:{}", broker.host, broker.port)), (1, addresses));

    connection.send(&order, 11);
    cluster.wait(fault.hit()).unwrap();
    assert_eq!(committed(&cluster, "orders"), ["a", "a"]);
    assert_eq!(fault.release_with_error("REQUEST_TIMED_OUT").unwrap(), 1);
    let answer = produced(&connection.receive::<ProduceRequest>(11));
    assert_eq!(answer, Err(ErrorCode::RequestTimedOut));
    connection.hang_up();

    let mut seen = Vec::new();
    for traffic in &tap {
        match traffic {
            Traffic::Request(it) => seen.push(format!("> {} {:?}", it.api, it.rule)),
            Traffic::Response(it) => seen.push(format!("< {} {:?}", it.api, it.error)),
            Traffic::Closed { listener: 1, .. } => break,
            _ => {}
        }
    }
    let timed_out = r#"< Produce Some("REQUEST_TIMED_OUT")"#;
    assert_eq!(seen, ["> Metadata None", "< Metadata None", "> Produce Some(1)", timed_out]);
}

#[test]
fn a_held_request_that_is_released_with_an_error_is_not_applied() {
    let cluster = cluster();
    let fault = cluster.add_fault(Rule::hold()).unwrap();
    let mut connection = Connection::open(&cluster);
    connection.send(&produce_request("orders", 0, batch(&["a"]).to_bytes()), 11);
    cluster.wait(fault.hit()).unwrap();

    fault.release_with_error("NOT_ENOUGH_REPLICAS").unwrap();

    let answer = produced(&connection.receive::<ProduceRequest>(11));
    assert_eq!(answer, Err(ErrorCode::NotEnoughReplicas));
    assert!(committed(&cluster, "orders").is_empty());
    let last = cluster.history().steps().next_back().unwrap().text;
    assert!(last.contains("answered NOT_ENOUGH_REPLICAS, and not applied"), "{last}");
}

#[test]
fn a_fetch_that_finds_only_markers_is_reported_twice_and_has_no_records() {
    let cluster = cluster();
    cluster.write_transactions("orders", vec![(Vec::new(), false)]).unwrap();
    let tap = cluster.tap();

    let found = Connection::open(&cluster).fetch("orders", 1, 0).unwrap();

    assert_eq!(batches(&found).len(), 1);
    let flags = tap.try_iter().filter_map(|traffic| match traffic {
        Traffic::Request(request) => Some(request.has_found_batches),
        Traffic::Response(response) => Some(response.has_records),
        _ => None,
    });
    assert_eq!(flags.collect::<Vec<_>>(), [false, true, false]);
}
