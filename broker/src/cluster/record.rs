//! A record as tests write it.

use crate::verdict::row::Row;

/// A record to write. A `(key, value)` pair converts to one.
///
/// It goes to the partition that the Java client would choose for its key. Records without a key
/// take the partitions in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct NewRecord {
    pub(super) key: Option<Vec<u8>>,
    pub(super) value: Option<Vec<u8>>,
    pub(super) headers: Vec<(String, Option<Vec<u8>>)>,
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
        self.headers.push((name.into(), Some(value.as_ref().to_vec())));
        self
    }

    /// Adds a header whose value is null.
    pub fn null_header(mut self, name: impl Into<String>) -> Self {
        self.headers.push((name.into(), None));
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

impl From<NewRecord> for Row {
    fn from(NewRecord { key, value, headers, .. }: NewRecord) -> Self {
        Self::new(key, value, headers)
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> From<(K, V)> for Row {
    fn from(pair: (K, V)) -> Self {
        NewRecord::from(pair).into()
    }
}
