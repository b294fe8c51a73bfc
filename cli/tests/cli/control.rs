//! The control API, over HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::server::Server;

/// An ApiVersions request of version 0, from the client `c`.
pub(crate) const API_VERSIONS: &[u8] = b"\0\0\0\x0b\0\x12\0\0\0\0\0\x07\0\x01c";

fn ask(address: &str) -> TcpStream {
    let mut connection = TcpStream::connect(address).unwrap();
    _ = connection.write_all(API_VERSIONS);
    connection
}

fn is_answered(mut connection: TcpStream) -> bool {
    connection.read_exact(&mut [0; 8]).is_ok()
}

fn values(server: &Server, topic: &str) -> Value {
    let answer = server.get(&format!("/topics/{topic}/records"));
    answer["records"].as_array().unwrap().iter().map(|record| record["value"].clone()).collect()
}

#[test]
fn a_rule_holds_a_request_until_it_is_released() {
    let server = Server::start(&[]);
    let added = server.post("/faults", json!({"api": "ApiVersions", "action": "hold"}));
    let path = format!("/faults/{}", added["id"]);
    assert_eq!(added["hits"], 0);

    let connection = ask(&server.bootstrap);
    server.post("/wait", json!({"until": "fault_hit", "id": added["id"]}));

    let holding = json!({"id": 1, "api": "ApiVersions", "action": "hold", "hits": 1, "held": 1});
    assert_eq!(server.get(&path), holding);
    assert_eq!(server.get("/faults"), json!({"faults": [holding]}));
    assert_eq!(server.post(&format!("{path}/release"), json!({})), json!({"released": 1}));
    assert!(is_answered(connection));
    assert_eq!(server.send(&format!("DELETE {path}"), &[], "").0, 200);
    assert_eq!(server.send(&format!("GET {path}"), &[], "").0, 404);
}

#[test]
fn a_lasting_rule_holds_every_response_until_it_is_removed() {
    let server = Server::start(&[]);
    let added = server.post("/faults", json!({"action": "hold_response", "times": "forever"}));
    assert_eq!(added["times"], "forever");

    let connections = [ask(&server.bootstrap), ask(&server.bootstrap)];
    server.post("/wait", json!({"until": "fault_hit", "id": added["id"], "hits": 2}));
    server.send(&format!("DELETE /faults/{}", added["id"]), &[], "");

    assert_eq!(connections.map(is_answered), [false, false]);
    assert!(is_answered(ask(&server.bootstrap)));
}

#[test]
fn a_bad_body_gets_a_400_that_names_the_field() {
    let server = Server::start(&["--topic", "orders:1"]);
    for (path, body, field, hint) in [
        ("/faults", r#"{"api": "EndTx", "action": "hold"}"#, "api", r#""EndTxn""#),
        ("/faults", r#"{"acton": "hold"}"#, "acton", r#""action""#),
        ("/faults", r#"{"action": "throttle", "ms": 0}"#, "ms", "from 1 up"),
        ("/faults", r#"{"action": "delay"}"#, "ms", "missing"),
        ("/faults", r#"{"action": "hold", "nth": -1}"#, "nth", "-1"),
        ("/faults", r#"{"action": "error", "error": "NOT_COORD"}"#, "error", "NOT_COORDINATOR"),
        ("/wait", r#"{"until": "fault_hit"}"#, "id", "missing"),
        ("/clock/advance", "", "ms", "missing"),
        ("/clock/advance", r#"{"ms": -5}"#, "ms", "-5"),
        ("/clock/advance", r#"{"seconds": 5}"#, "seconds", "`ms`"),
        ("/operations/move_leader", r#"{"topic": "orders", "to": 1}"#, "partition", "missing"),
        ("/operations/stop_broker", r#"{"broker": "one"}"#, "broker", "i32"),
        ("/operations/heal", r#"{"client": "c"}"#, "client", "`client_id`"),
        ("/reset", r#"{"all": true}"#, "all", "no fields"),
        ("/topics/orders/records", r#"{"records": [{"key": 5}]}"#, "records[0].key", "base64"),
    ] {
        let (status, answer) = server.send(&format!("POST {path}"), &[], body);
        assert_eq!((status, answer["field"].as_str()), (400, Some(field)), "{body}: {answer}");
        assert!(answer["error"].as_str().unwrap().contains(hint), "{body}: {answer}");
    }
}

#[test]
fn each_kind_of_refusal_has_its_status() {
    let server = Server::start(&["--topic", "orders:1"]);
    for (route, body, expected) in [
        ("POST /faults", "{", 400),
        ("POST /clock/advance", "[5]", 400),
        ("POST /topics", r#"{"name": "t", "settings": {"retention": 1}}"#, 400),
        ("GET /fault", "", 404),
        ("GET /faults/one", "", 404),
        ("GET /topics/order/records", "", 404),
        ("POST /transactions/unknown/commit", "", 404),
        ("POST /operations/stop", "{", 404),
        ("GET /operations/stop", "", 404),
        ("POST /operations/stop_broker", r#"{"broker": 2}"#, 404),
        ("GET /operations/stop_broker", "", 405),
        ("GET /reset", "", 405),
        ("POST /operations/start_broker", r#"{"broker": 1}"#, 409),
        ("POST /topics", r#"{"name": "orders"}"#, 409),
        ("POST /wait", "until=records_committed,topic=orders,records=1,timeout_ms=0", 504),
    ] {
        let (status, answer) = server.send(route, &[], body);
        assert_eq!(status, expected, "{route}: {answer}");
        assert!(answer["error"].is_string(), "{route}: {answer}");
    }
}

#[test]
fn web_pages_from_elsewhere_are_refused() {
    let server = Server::start(&[]);
    let add = |headers: &[(&str, &str)]| server.send("POST /faults", headers, "action=hold").0;

    for origin in ["https://example.com", "null", "http://127.0.0.1:1"] {
        assert_eq!(add(&[("Origin", origin)]), 403, "{origin}");
    }
    for host in ["example.com", "localhost.example.com:80", "127.0.0.1.example.com"] {
        assert_eq!(add(&[("Host", host), ("Origin", &format!("http://{host}"))]), 403, "{host}");
    }
    assert_eq!(server.get("/faults"), json!({"faults": []}));
    assert_eq!(add(&[("Origin", &server.control_url)]), 200);
    assert_eq!(add(&[("Host", "localhost:8000")]), 200);
}

#[test]
fn records_come_back_as_they_were_written() {
    let server = Server::start(&[]);
    server.post("/topics", json!({"name": "t", "partitions": 2, "settings": {"retention.ms": -1}}));
    let mut record = json!({
        "partition": 1,
        "timestamp": 1_000,
        "key": null,
        "value": {"base64": "/wA="},
        "headers": [["trace", "é"], ["trace", "2"]],
    });

    server.post("/topics/t/records", json!({"records": [record]}));

    record["offset"] = 0.into();
    assert_eq!(server.get("/topics/t/records"), json!({"records": [record]}));
}

#[test]
fn fixture_transactions_commit_abort_or_stay_open() {
    let server = Server::start(&["--topic", "orders"]);
    let write = |value: &str, ending: &str| {
        let body = json!({"records": [{"value": value}], "transaction": ending});
        server.post("/topics/orders/records", body)["transactional_id"].as_str().map(str::to_owned)
    };
    write("a", "aborted");
    let kept = write("b", "open").unwrap();
    let dropped = write("c", "open").unwrap();
    write("d", "committed");
    assert_eq!(values(&server, "orders"), json!([]));

    server.post(&format!("/transactions/{kept}/commit"), json!({}));
    assert_eq!(values(&server, "orders"), json!(["b"]));

    server.post(&format!("/transactions/{dropped}/abort"), json!({}));
    assert_eq!(values(&server, "orders"), json!(["b", "d"]));
}

#[test]
fn moving_the_clock_times_a_transaction_out() {
    let server = Server::start(&["--topic", "orders"]);
    let path = "/topics/orders/records";
    server.post(path, json!({"records": [{"value": "stuck"}], "transaction": "open"}));
    server.post(path, json!({"records": [{"value": "behind"}]}));
    assert_eq!(values(&server, "orders"), json!([]));

    server.post("/clock/advance", json!({"ms": 16 * 60 * 1000}));

    assert_eq!(values(&server, "orders"), json!(["behind"]));
}

#[test]
fn operations_reach_the_cluster() {
    let server = Server::start(&[]);

    server.post("/operations/cut_off", json!({"client_id": "c"}));
    assert!(!is_answered(ask(&server.bootstrap)));
    server.post("/operations/heal", json!({"client_id": "c"}));
    assert!(is_answered(ask(&server.bootstrap)));

    server.post("/operations/stop_broker", json!({"broker": 1}));
    assert!(!is_answered(ask(&server.bootstrap)));
    server.post("/operations/start_broker", json!({"broker": 1}));
    assert!(is_answered(ask(&server.bootstrap)));
}

#[test]
fn reset_returns_to_the_flags_on_the_same_port() {
    let server = Server::start(&["--topic", "orders"]);
    server.post("/topics/orders/records", json!({"records": [{"value": "old"}]}));
    server.post("/faults", json!({"action": "drop_request"}));

    assert_eq!(server.send("POST /reset", &[], "").0, 200);

    assert_eq!(values(&server, "orders"), json!([]));
    assert!(is_answered(ask(&server.bootstrap)));
}
