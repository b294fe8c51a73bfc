//! Finding brokers and exchanging requests with them.

mod api;
mod cluster;
mod connection;
#[cfg(feature = "sasl")]
mod login;
mod metadata;
mod offsets;
mod outbox;
mod retry;

use std::sync::Arc;
use std::time::Duration;

use ktrial_wire::StrBytes;

pub(crate) use api::Api;
pub(crate) use cluster::{Channel, Cluster, ClusterOwner, Coordinator};
pub(crate) use metadata::Leader;
pub(crate) use offsets::{Commits, EARLIEST, LATEST, NO_EPOCH, OffsetAndEpoch};
pub(crate) use retry::Backoff;

/// A broker's `host:port`.
pub(crate) type Address = Arc<str>;

/// A string as any of the protocol's string types.
pub(crate) fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}

/// A duration as the protocol states it.
pub(crate) fn millis(duration: Duration) -> i32 {
    i32::try_from(duration.as_millis()).unwrap_or(i32::MAX)
}

/// The inverse of [`millis`].
pub(crate) fn duration(millis: i32) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

/// Keeps a setting within what the protocol can state, so that adding it to an instant cannot overflow.
pub(crate) fn bounded(setting: Duration) -> Duration {
    setting.min(duration(i32::MAX))
}

fn address(host: &str, port: i32) -> Address {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}
