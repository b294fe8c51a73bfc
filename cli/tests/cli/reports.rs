//! The state and the verdict, over HTTP and through `ktrial status`.

use serde_json::{Value, json};

use crate::server::{Server, ktrial};

fn write(server: &Server, topic: &str, transaction: &str) -> Value {
    let body = json!({"records": [{"key": "a", "value": "1"}], "transaction": transaction});
    server.post(&format!("/topics/{topic}/records"), body)
}

#[test]
fn status_names_the_transaction_that_holds_a_partition_back() {
    let server = Server::start(&["--topic", "orders"]);
    let open = write(&server, "orders", "open");
    let status = |flags: &[&str]| {
        let mut command = ktrial();
        command.arg("status").args(flags).env("KTRIAL_CONTROL_URL", &server.control_url);
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };

    let printed = status(&[]);
    assert!(printed.contains("read-committed consumers of orders-0 stop at offset 0"), "{printed}");
    assert!(printed.contains(open["transactional_id"].as_str().unwrap()), "{printed}");
    let state: Value = serde_json::from_str(&status(&["--json"])).unwrap();
    assert_eq!(state["topics"], server.get("/state")["topics"]);
    assert_eq!(state["topics"][0]["partitions"][0]["end_offset"], 1);
}

#[test]
fn status_says_when_the_url_is_not_a_control_api() {
    let server = Server::start(&[]);
    let url = format!("{}/elsewhere", server.control_url);

    let output = ktrial().args(["status", "--control-url", &url]).output().unwrap();

    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stderr).contains("start `ktrial serve`"));
}

#[test]
fn the_verdict_follows_a_promise() {
    let server = Server::start(&["--topic", "orders", "--topic", "invoices"]);
    write(&server, "orders", "committed");
    write(&server, "invoices", "committed");
    assert_eq!(server.get("/verdict")["outcome"], "inconclusive");

    server.post("/promises", json!({"exactly_once": "orders:invoices", "by": "value"}));
    assert_eq!(server.get("/verdict")["outcome"], "held");

    server.post("/operations/note", json!({"text": "the worker was killed"}));
    write(&server, "invoices", "committed");
    let verdict = server.get("/verdict");
    assert_eq!(verdict["outcome"], "broken");
    assert_eq!(verdict["findings"][0]["kind"], "duplicated");
    assert!(verdict["text"].as_str().unwrap().contains("! the worker was killed"), "{verdict}");
    assert_eq!(server.get("/history")["steps"][4]["text"], "the worker was killed");
}

#[test]
fn a_bad_promise_gets_a_400_that_names_the_field() {
    let server = Server::start(&[]);

    let (status, problem) =
        server.send("POST /promises", &[], r#"{"exactly_once": "a:b", "by": "colour"}"#);

    assert_eq!((status, &problem["field"]), (400, &json!("by")));
}
