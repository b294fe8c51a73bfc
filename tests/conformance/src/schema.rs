//! The layouts in `schemas.txt`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub(crate) struct Schema {
    pub(crate) key: Option<i16>,
    pub(crate) flexible_from: i16,
    pub(crate) body: Type,
}

pub(crate) enum Type {
    Primitive(&'static str),
    Array(Box<Type>),
    Struct(Vec<Field>),
}

pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) versions: RangeInclusive<i16>,
    pub(crate) nullable: bool,
    pub(crate) tag: Option<u64>,
    pub(crate) default: Value,
    pub(crate) kind: Type,
}

static SCHEMAS: LazyLock<Option<BTreeMap<&str, Schema>>> = LazyLock::new(|| {
    let mut rest = include_str!("../schemas.txt").split_once("\n\n")?.1;
    let mut schemas = BTreeMap::new();
    while let Some((heading, fields)) = rest.split_once("fields=") {
        let number =
            |name| heading.split_whitespace().find_map(|it| it.strip_prefix(name)?.parse().ok());
        rest = fields;
        let (key, flexible_from) = (number("key="), number("flexible=").unwrap_or(i16::MAX));
        schemas.insert(
            heading.split_whitespace().next()?,
            Schema { key, flexible_from, body: kind(&mut rest)? },
        );
    }
    Some(schemas)
});

pub(crate) fn named(name: &str) -> Result<&'static Schema> {
    SCHEMAS
        .as_ref()
        .context("schemas.txt is malformed")?
        .get(name)
        .context(format!("no schema {name}"))
}

/// The name of the internal record whose key starts with this number.
pub(crate) fn record_with_key(key: i16) -> Option<&'static str> {
    let mut keyed = SCHEMAS.iter().flatten().filter(|(_, schema)| schema.key == Some(key));
    keyed.find_map(|(name, _)| name.strip_suffix("Key"))
}

fn kind(text: &mut &'static str) -> Option<Type> {
    if let Some(rest) = text.strip_prefix('[') {
        *text = rest;
        let element = kind(text)?;
        *text = text.strip_prefix(']')?;
        return Some(Type::Array(Box::new(element)));
    }
    let Some(rest) = text.strip_prefix('{') else {
        let name;
        (name, *text) = text.split_at(text.find(|letter: char| !letter.is_ascii_alphanumeric())?);
        return Some(Type::Primitive(name));
    };
    *text = rest;
    let mut fields = Vec::new();
    while !text.starts_with('}') {
        let label;
        (label, *text) = text.trim_start().split_once('=')?;
        fields.push(field(label, kind(text)?)?);
    }
    *text = &text[1..];
    Some(Type::Struct(fields))
}

fn field(label: &'static str, kind: Type) -> Option<Field> {
    let split = |text: &'static str, mark| {
        text.split_once(mark).map_or((text, None), |(a, b)| (a, Some(b)))
    };
    let (label, default) = split(label, ':');
    let (label, tag) = split(label, '#');
    let (label, nullable) = split(label, '?');
    let (name, versions) = split(label, '@');
    let versions = versions.unwrap_or("0+").trim_end_matches('+');
    let (first, last) = split(versions, '-');
    let default = match (default, &kind) {
        (Some(given), _) => serde_json::from_str(given).unwrap_or(Value::Null),
        (None, Type::Array(_)) => json!([]),
        (None, Type::Struct(_)) => json!({}),
        (None, Type::Primitive("bool")) => json!(false),
        (None, Type::Primitive("string" | "uuid" | "bytes")) => json!(""),
        (None, Type::Primitive("records")) => json!([]),
        (None, Type::Primitive(_)) => json!(0),
    };
    let versions = first.parse().ok()?..=last.map_or(Some(i16::MAX), |last| last.parse().ok())?;
    Some(Field {
        name,
        versions,
        nullable: nullable.is_some(),
        tag: tag.and_then(|it| it.parse().ok()),
        default,
        kind,
    })
}
