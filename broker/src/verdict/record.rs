//! A record as tests read it, and as promises list it.

use std::borrow::Cow;

/// A stored record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The partition that holds it.
    pub partition: i32,
    /// Its position there. Markers and aborted records take offsets too.
    pub offset: i64,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// The key, unless it is null.
    pub key: Option<Vec<u8>>,
    /// The value, unless it is null.
    pub value: Option<Vec<u8>>,
    /// The name and value of each header, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    pub(crate) fn new(partition: i32, stored: ktrial_wire::Record) -> Self {
        let headers = stored.headers.into_iter().map(|header| {
            (String::from_utf8_lossy(&header.key).into_owned(), header.value.map(Vec::from))
        });
        Self {
            partition,
            offset: stored.offset,
            timestamp: stored.timestamp,
            key: stored.key.map(Vec::from),
            value: stored.value.map(Vec::from),
            headers: headers.collect(),
        }
    }

    /// The key as text, for assertions. A null key is empty, and invalid UTF-8 is replaced.
    pub fn key_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.key.as_deref().unwrap_or_default())
    }

    /// The value as text, for assertions. A null value is empty, and invalid UTF-8 is replaced.
    pub fn value_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default())
    }
}
