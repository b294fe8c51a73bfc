//! The raw client on a blocking connection. It sends exactly what a test says, and nothing else.

mod connection;
mod member;
mod reader;
mod trial;
mod writer;

use ktrial::Cluster;
pub(crate) use ktrial_raw_client::{
    Protocol, TRANSACTION_TIMEOUT_MS, checked, fetched, produced, text,
};

pub(crate) use connection::Connection;
pub(crate) use member::*;
pub(crate) use reader::*;
pub(crate) use trial::*;
pub(crate) use writer::*;

/// One broker, with topic `orders` of two partitions.
pub(crate) fn cluster() -> Cluster {
    Cluster::builder().topic("orders", 2).start().unwrap()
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
