//! A client that sends exactly what a test says, and nothing else.

mod connection;
mod member;
mod reader;
mod trial;
mod writer;

use ktrial::Cluster;
use ktrial_wire::{ErrorCode, StrBytes};

pub(crate) use connection::Connection;
pub(crate) use member::*;
pub(crate) use reader::*;
pub(crate) use trial::*;
pub(crate) use writer::*;

/// One broker, with topic `orders` of two partitions.
pub(crate) fn cluster() -> Cluster {
    Cluster::builder().topic("orders", 2).start().unwrap()
}

/// A string in the wire type that a field wants.
pub(crate) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// A response's error code as a `Result`.
pub(crate) fn checked(code: i16) -> Result<(), ErrorCode> {
    ErrorCode::try_from_code(code).map_or(Ok(()), Err)
}

/// The values that a read-committed consumer would get, by partition and then offset.
pub(crate) fn committed(cluster: &Cluster, topic: &str) -> Vec<String> {
    cluster
        .committed_records(topic)
        .unwrap()
        .iter()
        .map(|record| record.value_text().into())
        .collect()
}
