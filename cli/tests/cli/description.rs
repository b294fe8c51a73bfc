//! The OpenAPI description leaves nothing out. `bindings/test` checks real answers against it.

use std::collections::BTreeSet;
use std::fs;

use ktrial::Operation;
use serde_json::{Map, Value, json};

use crate::server::Server;

fn described_paths() -> Map<String, Value> {
    let description = Server::start(&[]).get("/openapi.json");
    description["paths"].as_object().unwrap().clone()
}

fn parse(name: &str, fields: Value) -> serde_json::Result<Operation> {
    serde_json::from_value(json!({ name: fields }))
}

/// When serde refuses a name, it lists those that it knows after it, each in backticks.
fn known_names(refusal: serde_json::Result<Operation>) -> BTreeSet<String> {
    let message = refusal.unwrap_err().to_string();
    message.split('`').skip(3).step_by(2).map(str::to_owned).collect()
}

#[test]
fn it_has_every_operation_with_its_fields() {
    let paths = described_paths();
    let names = known_names(parse("?", json!({})));
    let described = paths.keys().filter_map(|path| path.strip_prefix("/operations/"));
    assert_eq!(described.map(str::to_owned).collect::<BTreeSet<_>>(), names);

    for name in names {
        let body = &paths[&format!("/operations/{name}")]["post"]["requestBody"];
        let schema = &body["content"]["application/json"]["schema"];
        let mut fields = schema["properties"].as_object().unwrap().clone();
        let described: BTreeSet<_> = fields.keys().cloned().collect();
        assert_eq!(described, known_names(parse(&name, json!({"?": 0}))), "{name}");

        for field in fields.values_mut() {
            *field = match field["type"].as_str().unwrap() {
                "string" => json!("x"),
                "boolean" => json!(true),
                _ => json!(1),
            };
        }
        parse(&name, json!(fields)).expect(&name);
        for field in described {
            let mut others = fields.clone();
            others.remove(&field);
            let is_required = schema["required"].as_array().unwrap().contains(&json!(field));
            assert_eq!(parse(&name, json!(others)).is_err(), is_required, "{field} of {name}");
        }
    }
}

/// A router cannot list its routes, so they are read from its source.
#[test]
fn it_has_every_route() {
    let mut served = BTreeSet::new();
    for file in fs::read_dir("src/control").unwrap() {
        let source = fs::read_to_string(file.unwrap().path()).unwrap();
        let routes = source.split(".route(").skip(1);
        served.extend(routes.map(|rest| rest.split('"').nth(1).unwrap().to_owned()));
    }

    let described = described_paths().into_iter().map(|(path, _)| {
        if path.starts_with("/operations/") { "/operations/{name}".to_owned() } else { path }
    });

    assert_eq!(described.collect::<BTreeSet<_>>(), served);
}
