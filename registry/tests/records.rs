//! JSON to a record's bytes, and back. The expected bytes follow from Avro's specification.

#![allow(clippy::unwrap_used)]

use ktrial_registry::{Error, Registry, SchemaType};
use serde_json::{Value, json};

const HEADER: [u8; 5] = [0, 0, 0, 0, 1];

fn avro(schema: &Value) -> Registry {
    let registry = Registry::new();
    registry.register("orders", SchemaType::Avro, &schema.to_string()).unwrap();
    registry
}

fn record(name: &str, fields: Value) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn framed(data: &[u8]) -> Vec<u8> {
    [&HEADER, data].concat()
}

fn decimal() -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2})
}

#[test]
fn each_avro_type_goes_there_and_back() {
    let fixed = json!({"type": "fixed", "name": "Two", "size": 2});
    let fixed_decimal = json!({"type": "fixed", "name": "Price", "size": 3,
        "logicalType": "decimal", "precision": 6, "scale": 2});
    let cases: &[(Value, Value, &[u8])] = &[
        (json!("null"), json!(null), &[]),
        (json!("boolean"), json!(true), &[1]),
        (json!("int"), json!(-64), &[0x7f]),
        (json!("long"), json!(64), &[0x80, 1]),
        (json!("float"), json!(0.1), &0.1f32.to_le_bytes()),
        (json!("double"), json!(0.1), &0.1f64.to_le_bytes()),
        (json!("double"), json!("inf"), &f64::INFINITY.to_le_bytes()),
        (json!("string"), json!("é"), &[4, 0xc3, 0xa9]),
        (json!("bytes"), json!("\u{ff}a"), &[4, 0xff, b'a']),
        (fixed, json!("ab"), b"ab"),
        (json!({"type": "enum", "name": "Size", "symbols": ["S", "M"]}), json!("M"), &[2]),
        (json!({"type": "array", "items": "int"}), json!([3, 27]), &[4, 6, 54, 0]),
        (json!({"type": "map", "values": "int"}), json!({"a": 1}), &[2, 2, b'a', 2, 0]),
        (json!(["null", "string"]), json!(null), &[0]),
        (json!(["null", "string"]), json!("a"), &[2, 2, b'a']),
        (json!(["int", "long"]), json!(1u64 << 34), &[2, 0x80, 0x80, 0x80, 0x80, 0x80, 1]),
        (json!({"type": "long", "logicalType": "timestamp-millis"}), json!(1), &[2]),
        (json!({"type": "string", "logicalType": "uuid"}), json!("a"), &[2, b'a']),
        (decimal(), json!("12.30"), &[4, 0x04, 0xce]),
        (decimal(), json!("-0.01"), &[2, 0xff]),
        (fixed_decimal, json!("-0.02"), &[0xff, 0xff, 0xfe]),
    ];
    for (schema, value, data) in cases {
        let registry = avro(schema);
        assert_eq!(registry.encode("orders", value).unwrap(), framed(data), "{schema}");
        assert_eq!(registry.decode(&framed(data)).as_ref(), Some(value), "{schema}");
    }
}

#[test]
fn a_value_may_be_written_in_other_ways() {
    let optional = json!([{"name": "note", "type": ["null", "string"], "default": null}]);
    let with_default = json!([{"name": "count", "type": "int", "default": 1}]);
    let cat = record("pets.Cat", json!([{"name": "age", "type": "int"}]));
    let dog = record("pets.Dog", json!([{"name": "age", "type": "int"}]));
    let cases: &[(Value, Value, &[u8])] = &[
        (record("Order", optional), json!({}), &[0]),
        (record("Order", with_default), json!({}), &[2]),
        (json!(["null", "string"]), json!({"string": "a"}), &[2, 2, b'a']),
        (json!([cat, dog]), json!({"pets.Dog": {"age": 1}}), &[2, 2]),
        (json!("double"), json!(2), &2f64.to_le_bytes()),
        (decimal(), json!(12.3), &[4, 0x04, 0xce]),
    ];
    for (schema, value, data) in cases {
        assert_eq!(avro(schema).encode("orders", value).unwrap(), framed(data), "{value}");
    }
}

#[test]
fn a_default_that_java_lets_pass_does_not_keep_a_schema_out() {
    let registry = avro(&record("Order", json!([{"name": "id", "type": "int", "default": null}])));

    assert_eq!(registry.decode(&framed(&[2])), Some(json!({"id": 1})));
}

#[test]
fn a_value_that_does_not_fit_is_told_where() {
    let line = record("Line", json!([{"name": "count", "type": "int"}]));
    let fields = json!([
        {"name": "lines", "type": {"type": "array", "items": line}},
        {"name": "price", "type": decimal(), "default": "\u{0}"},
    ]);
    let registry = avro(&record("Order", fields));

    for (value, expected) in [
        (json!({}), "the field \"lines\" is missing, and has no default"),
        (json!({"lines": [], "line": 1}), "Order has no field \"line\""),
        (json!({"lines": [{"count": "1"}]}), "in lines: in item 0: in count: \"1\" is not"),
        (json!({"lines": [{"count": 1u64 << 31}]}), "in count: 2147483648 is not"),
        (json!({"lines": [], "price": "0.001"}), "in price: \"0.001\" is not"),
        (json!({"lines": [], "price": "10000.00"}), "in price: \"10000.00\" is not"),
    ] {
        let message = registry.encode("orders", &value).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn other_bytes_are_not_decoded() {
    let registry = avro(&json!(["null", "string"]));
    registry.register("amounts", SchemaType::Protobuf, "message Amount {}").unwrap();

    for bytes in [
        vec![],
        b"{\"id\":1}".to_vec(),
        vec![0, 0, 0, 1],
        vec![0, 0, 0, 0, 2, 0],
        vec![0, 0, 0, 0, 3, 0],
        framed(&[]),
        framed(&[0, 0]),
        framed(&[4]),
        framed(&[2, 4, b'a']),
        framed(&[2, 2, 0xff]),
        framed(&[2, 0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f]),
    ] {
        assert_eq!(registry.decode(&bytes), None, "{bytes:?}");
    }
}

#[test]
fn a_few_bytes_cannot_stand_for_a_huge_or_endless_value() {
    let list = record("List", json!([{"name": "next", "type": ["null", "List"]}]));
    let nulls = json!({"type": "array", "items": "null"});

    assert_eq!(avro(&list).decode(&framed(&[2, 0])), Some(json!({"next": {"next": null}})));
    assert_eq!(avro(&list).decode(&framed(&[vec![2; 100_000], vec![0]].concat())), None);
    assert_eq!(avro(&nulls).decode(&framed(&[0xfe, 0xff, 0xff, 0xff, 0x0f, 0])), None);
}

#[test]
fn a_default_cannot_be_endless() {
    let list = record("List", json!([{"name": "next", "type": ["List", "null"], "default": {}}]));

    assert!(matches!(avro(&list).encode("orders", &json!({})), Err(Error::Mismatch { .. })));
}

#[test]
fn a_chain_of_records_is_taken_up_to_a_limit() {
    let register = |length: usize| {
        let link = |number: usize| {
            let next = if number + 1 < length { format!("R{}", number + 1) } else { "int".into() };
            record(&format!("R{number}"), json!([{"name": "next", "type": next}]))
        };
        let chain: Value = (0..length).map(link).collect();
        Registry::new().register("orders", SchemaType::Avro, &chain.to_string())
    };

    assert_eq!(register(127).unwrap(), 1);
    for length in [128, 1000, 10_000] {
        assert!(matches!(register(length), Err(Error::TooLarge(..))));
    }
}

#[test]
fn json_schema_data_is_json() {
    let registry = Registry::new();
    registry.register("orders", SchemaType::Json, r#"{"type": "object"}"#).unwrap();

    assert_eq!(registry.encode("orders", &json!({"id": 1})).unwrap(), framed(br#"{"id":1}"#));
    assert_eq!(registry.decode(&framed(br#"{ "id": 1 }"#)), Some(json!({"id": 1})));
    assert_eq!(registry.decode(&framed(b"{")), None);
}

#[test]
fn protobuf_is_not_made_from_json() {
    let registry = Registry::new();
    registry.register("orders", SchemaType::Protobuf, "message Order {}").unwrap();

    assert!(matches!(registry.encode("orders", &json!({})), Err(Error::Protobuf(_))));
}

#[test]
fn forks_have_their_own_subjects_and_the_same_ids() {
    let original = avro(&json!("int"));
    let (one, other) = (original.fork(), original.fork());

    let id = one.register("invoices", SchemaType::Avro, "\"long\"").unwrap();

    assert_eq!(other.encode("orders", &json!(1)).unwrap(), framed(&[2]));
    assert!(matches!(other.encode("invoices", &json!(1)), Err(Error::UnknownSubject(_))));
    assert_eq!(original.decode(&one.encode("invoices", &json!(5)).unwrap()), Some(json!(5)));
    assert_ne!(other.register("receipts", SchemaType::Avro, "\"string\"").unwrap(), id);
    assert_eq!(other.register("invoices", SchemaType::Avro, "\"long\"").unwrap(), id);
}

#[test]
fn a_full_registry_refuses_more() {
    let registry = Registry::new();
    let register = |number: usize| {
        let text = format!("// {number}{}", "x".repeat(1_000_000));
        registry.register("orders", SchemaType::Protobuf, &text)
    };

    let refused = (0..40).find_map(|number| register(number).err());

    assert!(matches!(refused, Some(Error::TooLarge(..))), "{refused:?}");
    assert_eq!(register(0).unwrap(), 1);
}
