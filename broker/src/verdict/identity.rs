//! The part of a record by which an output is matched to its input.

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use ktrial_wire::Record;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::text::printable;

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

    pub(super) fn check(&self) -> Result<()> {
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
