//! What an application says that it delivers.

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use ktrial_wire::{Header, Record};
use serde_json::Value;

use super::record;
use crate::core::log::check_topic_name;
use crate::error::{Error, Result};
use crate::text::fields::Fields;
use crate::text::printable;

/// A delivery guarantee for [`Cluster::verdict`](crate::Cluster::verdict) to check.
///
/// ```
/// use ktrial::{Identity, Promise};
///
/// let promise = Promise::exactly_once("orders", "invoices").by(Identity::header("order"));
/// assert_eq!(promise, "exactly_once=orders:invoices,by=header:order".parse()?);
/// # Ok::<(), ktrial::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a promise is not checked until it is passed to `Cluster::promise`"]
pub struct Promise {
    pub(crate) allows_repeats: bool,
    pub(crate) expected: Expected,
    pub(crate) output: String,
    pub(crate) identity: Identity,
    pub(crate) group: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Expected {
    Topic(String),
    Records(Vec<(i32, Record)>),
}

/// What makes an output record the counterpart of an input record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity(Part);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Key,
    Value,
    Header(String),
    Json(String),
}

impl Promise {
    /// Each committed record of `input` yields one committed record of `output`, with the same key.
    pub fn exactly_once(input: impl Into<String>, output: impl Into<String>) -> Self {
        Self::new(Expected::Topic(input.into()), output.into())
    }

    /// Like [`exactly_once`](Self::exactly_once), but a record may be repeated.
    pub fn at_least_once(input: impl Into<String>, output: impl Into<String>) -> Self {
        Self { allows_repeats: true, ..Self::exactly_once(input, output) }
    }

    /// `output` comes to hold these records, once each, and no others. This suits a filter or a
    /// fan-out: give it what a run without faults wrote.
    pub fn exactly(records: &[record::Record], output: impl Into<String>) -> Self {
        Self::new(Expected::Records(records.iter().map(stored).collect()), output.into())
    }

    /// Like [`exactly`](Self::exactly), but a record may be repeated.
    pub fn at_least(records: &[record::Record], output: impl Into<String>) -> Self {
        Self { allows_repeats: true, ..Self::exactly(records, output) }
    }

    /// Matches records by this, not by their keys.
    pub fn by(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// Names the group whose offsets say which input is done with. Otherwise that is each group
    /// that commits in a transaction with the output or, failing those, each that commits at all.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    fn new(expected: Expected, output: String) -> Self {
        Self { allows_repeats: false, expected, output, identity: Identity::key(), group: None }
    }

    /// The input topic, unless the promise lists its records.
    pub(super) fn input(&self) -> Option<&str> {
        match &self.expected {
            Expected::Topic(input) => Some(input),
            Expected::Records(_) => None,
        }
    }

    /// Refuses a promise that nothing could break.
    pub(crate) fn check(&self) -> Result<()> {
        let field = if self.allows_repeats { "at_least_once" } else { "exactly_once" };
        let input = self.input();
        if input == Some(&self.output) {
            return Err(Error::field(field, "the input and the output must be different topics"));
        }
        for topic in input.into_iter().chain([&*self.output]) {
            check_topic_name(topic)
                .map_err(|refusal| Error::field(field, refusal.message.unwrap_or_default()))?;
        }
        self.identity.check()
    }
}

fn stored(record: &record::Record) -> (i32, Record) {
    let bytes = |part: &Option<Vec<u8>>| part.clone().map(Bytes::from);
    let headers = record.headers.iter();
    let stored = Record {
        offset: record.offset,
        timestamp: record.timestamp,
        key: bytes(&record.key),
        value: bytes(&record.value),
        headers: headers
            .map(|(name, value)| Header { key: name.clone().into(), value: bytes(value) })
            .collect(),
    };
    (record.partition, stored)
}

impl Identity {
    /// The record's key.
    pub fn key() -> Self {
        Self(Part::Key)
    }

    /// The record's whole value.
    pub fn value() -> Self {
        Self(Part::Value)
    }

    /// The value of the record's last header with this name.
    pub fn header(name: impl Into<String>) -> Self {
        Self(Part::Header(name.into()))
    }

    /// The part of a JSON value that a pointer (RFC 6901) such as `/order/id` leads to.
    pub fn json(pointer: impl Into<String>) -> Self {
        Self(Part::Json(pointer.into()))
    }

    pub(crate) fn of(&self, record: &Record) -> Option<Bytes> {
        match &self.0 {
            Part::Key => record.key.clone(),
            Part::Value => record.value.clone(),
            Part::Header(name) => {
                record.headers.iter().rfind(|header| header.key == name.as_bytes())?.value.clone()
            }
            Part::Json(pointer) => {
                let document: Value = serde_json::from_slice(record.value.as_ref()?).ok()?;
                let found = document.pointer(pointer).filter(|found| !found.is_null())?;
                Some(found.as_str().map_or_else(|| found.to_string(), str::to_owned).into())
            }
        }
    }

    fn check(&self) -> Result<()> {
        match &self.0 {
            Part::Json(pointer) if !pointer.is_empty() && !pointer.starts_with('/') => {
                Err(Error::field("by", format!("a JSON pointer starts with a slash: /{pointer}")))
            }
            _ => Ok(()),
        }
    }
}

/// Reads `key`, `value`, `header:NAME` or `json:POINTER`.
impl FromStr for Identity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let identity = match text.split_once(':') {
            None if text == "key" => Self::key(),
            None if text == "value" => Self::value(),
            Some(("header", name)) if !name.is_empty() => Self::header(name),
            Some(("json", pointer)) => Self::json(pointer),
            _ => {
                let problem = format!("give key, value, header:NAME or json:POINTER, not {text:?}");
                return Err(Error::field("by", problem));
            }
        };
        identity.check().map(|()| identity)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Part::Key => f.write_str("key"),
            Part::Value => f.write_str("value"),
            Part::Header(name) => write!(f, "header:{}", printable(name)),
            Part::Json(pointer) => write!(f, "json:{}", printable(pointer)),
        }
    }
}

/// Reads a JSON object or `name=value` pairs: `exactly_once` or `at_least_once` as `IN:OUT`, and
/// optionally `by` and `group`.
impl FromStr for Promise {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut fields = Fields::parse(text, &["exactly_once", "at_least_once", "by", "group"])?;
        let (field, topics): (_, String) = match fields.optional("at_least_once")? {
            Some(topics) => ("at_least_once", topics),
            None => ("exactly_once", fields.required("exactly_once")?),
        };
        let (input, output) = topics
            .split_once(':')
            .ok_or_else(|| Error::field(field, "name two topics, as in orders:invoices"))?;
        let promise = Self {
            allows_repeats: field == "at_least_once",
            identity: fields
                .optional::<String>("by")?
                .map_or(Ok(Identity::key()), |by| by.parse())?,
            group: fields.optional("group")?,
            ..Self::exactly_once(input, output)
        };
        fields.finish("an at-least-once promise")?;
        promise.check().map(|()| promise)
    }
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.allows_repeats { "at-least-once" } else { "exactly-once" })?;
        if let Expected::Topic(input) = &self.expected {
            write!(f, " from {input}")?;
        }
        write!(f, " to {}, by {}", self.output, self.identity)
    }
}
