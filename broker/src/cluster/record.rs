//! Records as tests write and read them.

use std::borrow::Cow;

/// A record to write. A `(key, value)` pair converts to one.
///
/// It goes to the partition that the Java client would choose for its key. Records without a key
/// take the partitions in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct NewRecord {
    pub(super) key: Option<Vec<u8>>,
    pub(super) value: Option<Vec<u8>>,
    pub(super) headers: Vec<(String, Vec<u8>)>,
    pub(super) partition: Option<i32>,
    pub(super) timestamp: Option<i64>,
}

impl NewRecord {
    /// A record with a null key and a null value.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the key.
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().to_vec()), ..self }
    }

    /// Sets the value.
    pub fn value(self, value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(value.as_ref().to_vec()), ..self }
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.into(), value.as_ref().to_vec()));
        self
    }

    /// Chooses the partition.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Sets the timestamp, in milliseconds since the Unix epoch, in place of the cluster's time.
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> From<(K, V)> for NewRecord {
    fn from((key, value): (K, V)) -> Self {
        Self::new().key(key).value(value)
    }
}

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
    pub(super) fn new(partition: i32, stored: ktrial_wire::Record) -> Self {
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
