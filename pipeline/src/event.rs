//! The unit that flows through a pipeline.

use std::collections::BTreeMap;

use bytes::Bytes;

/// A body, and headers that describe it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Selectors and path templates read these.
    pub headers: BTreeMap<String, String>,
    /// Any bytes.
    pub body: Bytes,
}

impl Event {
    /// An event with no headers.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { headers: BTreeMap::new(), body: body.into() }
    }

    /// Sets a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.insert(name.into(), value.to_string());
        self
    }
}
