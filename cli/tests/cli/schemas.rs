//! The schema registry and `--schema`. tests/interop/test_serializers.py has real serializers.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::server::Server;
use crate::trials::{assert_ends, trial};

const ORDER: &str =
    r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}"#;
const ORDERS: &str = r#"{"key": "a", "value": {"id": 1}}
{"key": "b", "value": {"id": 2}}"#;

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A flag whose value ends with the path of a new file.
    fn flag(&self, start: &str, name: &str, text: &str) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, text).unwrap();
        format!("{start}:{}", path.display())
    }
}

fn run_to_sink(flags: &[&str], rows: &str) -> (i32, String) {
    let promise = ["run", "--exactly-once=orders:db", "--sink=db=cat $KTRIAL_RUN_DIR/db"];
    trial(&[&promise, flags].concat(), &format!("printf '{rows}' > $KTRIAL_RUN_DIR/db"))
}

#[test]
fn serve_has_a_registry_beside_its_control_api() {
    let files = Files::new();
    let schema = files.flag("--schema=orders-value", "order.avsc", &format!("\u{feff}{ORDER}"));
    let server = Server::start(&[&schema]);

    server.post("/reset", json!({}));

    assert_eq!(server.get("/registry/schemas/ids/1")["schema"], ORDER);
    assert_eq!(server.send("GET /registry/schemas/ids/2", &[], "").1["error_code"], 40403);
    assert_eq!(server.send("GET /registry/exporters", &[], "").1["error_code"], 404);
    let from_a_web_page = [("Origin", "http://example.test")];
    assert_eq!(server.send("GET /registry/subjects", &from_a_web_page, "").0, 403);
}

#[test]
fn a_promise_made_over_http_reads_avro() {
    let files = Files::new();
    let schema = files.flag("--schema=orders-value", "order.avsc", ORDER);
    let server = Server::start(&[&schema, "--topic=orders", "--topic=invoices"]);
    let order_7 = json!({"value": {"base64": "AAAAAAEO"}});

    server.post("/promises", json!({"exactly_once": "orders:invoices", "by": "json:/id"}));
    server.post("/topics/orders/records", json!({"records": [order_7]}));
    server
        .post("/topics/invoices/records", json!({"records": [order_7, {"value": "{\"id\": 7}"}]}));

    let finding = &server.get("/verdict")["findings"][0];
    assert_eq!(
        (&finding["kind"], &finding["records"][0]["label"]),
        (&json!("duplicated"), &json!("7"))
    );
}

#[test]
fn input_is_written_with_its_schema_and_matched_as_json() {
    let files = Files::new();
    let input = files.flag("--input=orders", "orders.jsonl", ORDERS);
    for (name, text) in [("order.avsc", ORDER), ("order.json", "{}")] {
        let schema = files.flag("--schema=orders-value", name, text);
        let flags = [&*input, &schema, "--by=json:/id"];

        assert_ends(run_to_sink(&flags, r"1\n2\n"), 0, "2 inputs, 2 outputs");
        assert_ends(run_to_sink(&flags, r"1\n2\n2\n"), 1, r#""2" at orders-0@1"#);
    }
}

#[test]
fn a_key_that_is_an_avro_string_matches_its_text() {
    let files = Files::new();
    let input = files.flag("--input=orders", "orders.jsonl", ORDERS);
    let schema = files.flag("--schema=orders-key", "key.avsc", r#""string""#);

    assert_ends(run_to_sink(&[&input, &schema], r"a\nb\n"), 0, "2 inputs, 2 outputs");
}

#[test]
fn tombstones_and_given_bytes_need_not_fit_the_schema() {
    let files = Files::new();
    let records = r#"{"key": "a", "value": null}
        {"key": "b", "value": {"base64": "/w=="}}"#;
    let input = files.flag("--input=orders", "orders.jsonl", records);
    let schema = files.flag("--schema=orders-value", "order.avsc", ORDER);

    assert_ends(run_to_sink(&[&input, &schema], r"a\nb\n"), 0, "2 inputs, 2 outputs");
}

#[test]
fn a_bad_schema_or_record_is_wrong_usage() {
    let files = Files::new();
    let records = format!("{ORDERS}\n{}", r#"{"value": {"id": "3"}}"#);
    let input = files.flag("--input=orders", "orders.jsonl", &records);
    for (name, text, cause) in [
        (
            "order.avsc",
            ORDER,
            r#"line 3: the value does not fit the schema of "orders-value": in id"#,
        ),
        ("order.avsc", "{", "order.avsc: the schema is invalid"),
        (
            "order.proto",
            "message Order {}",
            "line 1: the schema of \"orders-value\" is in Protobuf",
        ),
        ("order.txt", ORDER, "end the file's name with .avsc"),
    ] {
        let schema = files.flag("--schema=orders-value", name, text);

        assert_ends(trial(&["run", &input, &schema], "true"), 2, cause);
    }
}
