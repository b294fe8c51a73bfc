//! One spelling for each Avro schema. A serializer prints a schema in its own way to look it up.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value};

const PRIMITIVES: [&str; 8] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// The fields' defaults, which the parser does not keep, by the full name of each record type.
pub(super) type Defaults = HashMap<String, Arc<Map<String, Value>>>;

/// Makes every name a full name, and writes out what is implied. What is wrong is left as it is.
pub(super) fn normalize(schema: &mut Value, namespace: &str, defaults: &mut Defaults) {
    match schema {
        Value::String(name) if !PRIMITIVES.contains(&name.as_str()) => {
            *name = full_name(name, namespace);
        }
        Value::Array(branches) => {
            for branch in branches {
                normalize(branch, namespace, defaults);
            }
        }
        Value::Object(attributes) if attributes.len() == 1 => {
            if let Some(inner) = attributes.remove("type") {
                *schema = inner;
                normalize(schema, namespace, defaults);
            }
        }
        Value::Object(attributes) => normalize_attributes(attributes, namespace, defaults),
        _ => {}
    }
}

fn normalize_attributes(
    attributes: &mut Map<String, Value>,
    namespace: &str,
    defaults: &mut Defaults,
) {
    if text(attributes, "logicalType") == Some("decimal") {
        attributes.entry("scale").or_insert(0.into());
    }
    for key in ["items", "values"] {
        if let Some(inner) = attributes.get_mut(key) {
            normalize(inner, namespace, defaults);
        }
    }

    let is_named = matches!(text(attributes, "type"), Some("record" | "enum" | "fixed"));
    let namespace = text(attributes, "namespace").unwrap_or(namespace);
    let name = text(attributes, "name").map(|name| full_name(name, namespace));
    attributes.remove("name");
    attributes.remove("namespace");
    let Some(name) = name.filter(|_| is_named) else { return };
    attributes.insert("name".into(), name.as_str().into());

    if let Some(Value::Array(fields)) = attributes.get_mut("fields") {
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let mut own = Map::new();
        for field in fields.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(inner) = field.get_mut("type") {
                normalize(inner, namespace, defaults);
            }
            if let Some((name, default)) = text(field, "name").zip(field.get("default")) {
                own.insert(name.to_owned(), default.clone());
            }
        }
        defaults.insert(name.trim_start_matches('.').to_owned(), Arc::new(own));
    }
}

/// A name without a namespace starts with a dot, so that it cannot take the one around it.
fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn text<'a>(attributes: &'a Map<String, Value>, key: &str) -> Option<&'a str> {
    attributes.get(key)?.as_str()
}
