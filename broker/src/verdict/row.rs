//! Records that are in no log: those that a sink holds, and those that a promise lists.

use std::sync::Arc;

use bytes::Bytes;
use ktrial_wire::Header;
use ktrial_wire::sorted::SortedMap;

use super::record::Record;

/// One thing that an output outside Kafka holds, such as a row of a table or a line of a file.
///
/// A string converts to a row that is only an identity. A [`NewRecord`](crate::NewRecord), a
/// `(key, value)` pair and a [`Record`] convert to one whose contents can be compared too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub(super) partition: i32,
    pub(super) record: ktrial_wire::Record,
    pub(super) extent: Extent,
}

/// How much of a record a row gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    /// Only its identity, whichever part of a record that is. It is kept as the key.
    Identity,
    /// Its value is not known, as opposed to null.
    WithoutValue,
    Whole,
}

/// The records that are expected of one output. This is not a stable API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List {
    /// A topic or a sink.
    pub output: String,
    /// Those of each partition are in order.
    pub rows: Arc<[Row]>,
}

/// What each sink holds, by its name.
pub(crate) type Sinks = SortedMap<String, Arc<[Row]>>;

impl Row {
    pub(crate) fn new(
        key: Option<Vec<u8>>,
        value: Option<Vec<u8>>,
        headers: Vec<(String, Option<Vec<u8>>)>,
    ) -> Self {
        let header = |(name, value): (String, Option<Vec<u8>>)| Header {
            key: name.into(),
            value: value.map(Bytes::from),
        };
        let record = ktrial_wire::Record {
            key: key.map(Bytes::from),
            value: value.map(Bytes::from),
            headers: headers.into_iter().map(header).collect(),
            ..ktrial_wire::Record::default()
        };
        Self { partition: super::RecordRef::NO_PARTITION, record, extent: Extent::Whole }
    }

    /// Leaves the value out of any comparison.
    #[doc(hidden)]
    #[must_use]
    pub fn without_value(self) -> Self {
        Self { extent: Extent::WithoutValue, ..self }
    }

    /// The key and the value, which are what two runs are compared by.
    #[doc(hidden)]
    pub fn content(&self) -> (Option<&[u8]>, Option<&[u8]>) {
        (self.record.key.as_deref(), self.record.value.as_deref())
    }
}

impl From<Record> for Row {
    fn from(record: Record) -> Self {
        let mut row = Self::new(record.key, record.value, record.headers);
        (row.partition, row.record.offset) = (record.partition, record.offset);
        row
    }
}

impl From<String> for Row {
    fn from(identity: String) -> Self {
        let row = Self::new(Some(identity.into()), None, Vec::new());
        Self { extent: Extent::Identity, ..row }
    }
}

impl From<&str> for Row {
    fn from(identity: &str) -> Self {
        identity.to_owned().into()
    }
}
