//! The HTTP API, as a serializer meets it.

#![allow(clippy::unwrap_used)]

use std::net::{Ipv4Addr, TcpListener};

use ktrial_registry::Registry;
use serde_json::{Value, json};

const ORDER: &str =
    r#"{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"id","type":"long"}]}"#;

struct Server {
    url: String,
    agent: ureq::Agent,
}

impl Server {
    fn start(registry: &Registry) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = registry.routes();
        let serve =
            async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(serve));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { url, agent: config.build().into() }
    }

    fn send(&self, method: &str, path: &str, body: String) -> (u16, Value) {
        let request = ureq::http::Request::builder().method(method).uri(self.url.clone() + path);
        let mut response = self.agent.run(request.body(body).unwrap()).unwrap();
        assert_eq!(response.headers()["content-type"], "application/vnd.schemaregistry.v1+json");
        let body = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), serde_json::from_str(&body).unwrap())
    }

    fn ok(&self, method: &str, path: &str, body: String) -> Value {
        let (status, answer) = self.send(method, path, body);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    fn get(&self, path: &str) -> Value {
        self.ok("GET", path, String::new())
    }

    fn register(&self, subject: &str, definition: Value) -> Value {
        let path = format!("/subjects/{subject}/versions?normalize=False");
        self.ok("POST", &path, definition.to_string())["id"].take()
    }
}

#[test]
fn a_schema_has_one_id_and_a_version_in_each_subject() {
    let server = Server::start(&Registry::new());

    assert_eq!(server.register("orders-value", json!({"schema": "\"string\""})), 1);
    assert_eq!(server.register("orders-value", json!({"schema": ORDER})), 2);
    assert_eq!(server.register("orders-value", json!({"schema": "\"string\""})), 1);
    assert_eq!(server.register("shop%2Forder", json!({"schema": ORDER})), 2);

    assert_eq!(server.get("/subjects"), json!(["orders-value", "shop/order"]));
    assert_eq!(server.get("/subjects/orders-value/versions"), json!([1, 2]));
    let second = json!({"subject": "orders-value", "version": 2, "id": 2, "schema": ORDER});
    for version in ["2", "latest", "-1"] {
        assert_eq!(server.get(&format!("/subjects/orders-value/versions/{version}")), second);
    }
    assert_eq!(server.get("/subjects/orders-value/versions/1/schema"), "string");
    assert_eq!(server.get("/schemas/ids/2?fetchMaxId=false"), json!({"schema": ORDER}));
    assert_eq!(server.get("/schemas/ids/1/schema"), "string");
    assert_eq!(server.get("/schemas/ids/1/subjects"), json!(["orders-value"]));
    assert_eq!(
        server.get("/schemas/ids/2/versions"),
        json!([{"subject": "orders-value", "version": 2}, {"subject": "shop/order", "version": 1}])
    );
}

#[test]
fn a_schema_is_found_however_it_is_spelled() {
    let server = Server::start(&Registry::new());
    server.register("orders-value", json!({"schema": ORDER}));
    let respelled = r#"{"name": "shop.Order", "type": "record",
        "fields": [{"type": {"type": "long"}, "name": "id"}]}"#;

    let request = json!({"schema": respelled, "schemaType": "AVRO", "references": []});
    let found = server.ok("POST", "/subjects/orders-value?deleted=true", request.to_string());

    assert_eq!(found, json!({"subject": "orders-value", "version": 1, "id": 1, "schema": ORDER}));
}

#[test]
fn references_are_kept_and_followed() {
    let registry = Registry::new();
    let server = Server::start(&registry);
    let importing = |name: &str, import: &str| {
        let fields = json!([{"name": "first", "type": import}, {"name": "second", "type": import}]);
        let schema = json!({"type": "record", "name": name, "fields": fields}).to_string();
        json!({"schema": schema, "references": [{"name": import, "subject": import, "version": 1}]})
    };
    server.register("shop.Order", json!({"schema": ORDER}));
    server.register("shop.Pair", importing("shop.Pair", "shop.Order"));
    server.register("pairs-value", importing("shop.Pairs", "shop.Pair"));

    assert_eq!(server.get("/schemas/ids/3"), importing("shop.Pairs", "shop.Pair"));
    let pair = |id: u8| json!({"first": {"id": id}, "second": {"id": id + 1}});
    let pairs = json!({"first": pair(1), "second": pair(3)});
    let bytes = registry.encode("pairs-value", &pairs).unwrap();
    assert_eq!(bytes, [0, 0, 0, 0, 3, 2, 4, 6, 8]);
    assert_eq!(registry.decode(&bytes), Some(pairs));
}

#[test]
fn other_languages_come_back_as_they_were_registered() {
    let server = Server::start(&Registry::new());
    let protobuf = json!({"schemaType": "PROTOBUF", "schema": "syntax = \"proto3\";\n"});
    let json_schema = json!({"schemaType": "JSON", "schema": "{ }", "metadata": {"tags": {}}});

    server.register("a", protobuf.clone());
    server.register("b", json_schema.clone());

    assert_eq!(server.get("/schemas/ids/1?format=serialized"), protobuf);
    assert_eq!(server.get("/schemas/ids/2"), json_schema);
}

#[test]
fn a_compatibility_level_is_read_back() {
    let server = Server::start(&Registry::new());
    assert_eq!(server.get("/config"), json!({"compatibilityLevel": "NONE"}));

    server.ok("PUT", "/config", json!({"compatibility": "FULL_TRANSITIVE"}).to_string());
    server.ok("PUT", "/config/orders-value", json!({"compatibility": "BACKWARD"}).to_string());

    assert_eq!(server.get("/config"), json!({"compatibilityLevel": "FULL_TRANSITIVE"}));
    assert_eq!(server.get("/config/orders-value"), json!({"compatibilityLevel": "BACKWARD"}));
}

#[test]
fn each_refusal_has_its_code() {
    let server = Server::start(&Registry::new());
    server.register("orders", json!({"schema": ORDER}));
    let schema = |text: &str| json!({"schema": text}).to_string();
    let dangling =
        json!({"schema": ORDER, "references": [{"name": "a", "subject": "a", "version": 1}]});
    let none = String::new;

    for (method, path, body, status, code) in [
        ("GET", "/subjects/other/versions", none(), 404, 40401),
        ("GET", "/subjects/other/versions/latest", none(), 404, 40401),
        ("POST", "/subjects/other", schema(ORDER), 404, 40401),
        ("GET", "/subjects/orders/versions/2", none(), 404, 40402),
        ("POST", "/subjects/orders", schema("\"int\""), 404, 40403),
        ("GET", "/schemas/ids/0", none(), 404, 40403),
        ("GET", "/schemas/ids/2/versions", none(), 404, 40403),
        ("GET", "/schemas/ids/99999999999", none(), 404, 40403),
        ("GET", "/config/orders", none(), 404, 40408),
        ("POST", "/subjects/orders/versions", schema("{"), 422, 42201),
        ("POST", "/subjects/orders/versions", schema("\"Missing\""), 422, 42201),
        ("POST", "/subjects/orders/versions", dangling.to_string(), 422, 42201),
        ("POST", "/subjects/orders/versions", "[".into(), 422, 42201),
        ("GET", "/subjects/orders/versions/0", none(), 422, 42202),
        ("GET", "/subjects/orders/versions/first", none(), 422, 42202),
        ("PUT", "/config", json!({"compatibility": "SOME"}).to_string(), 422, 42203),
        ("POST", "/subjects/a%0Ab/versions", schema(ORDER), 422, 42208),
        ("POST", "/subjects/orders/versions", schema(&" ".repeat((1 << 20) + 1)), 422, 42209),
        ("GET", "/exporters", none(), 404, 404),
        ("DELETE", "/subjects/orders", none(), 405, 405),
    ] {
        let (answered, answer) = server.send(method, path, body);
        assert_eq!((answered, &answer["error_code"]), (status, &json!(code)), "{method} {path}");
    }
    assert_eq!(server.get("/subjects/orders/versions"), json!([1]));
}
