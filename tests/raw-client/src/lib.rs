//! A Kafka client that sends exactly what it is told to, for tests, fuzzing and the benchmark.
//!
//! It builds requests and reads responses, and does no I/O. Each user brings a connection, because
//! they disagree about what an error means: a test asserts on it, the benchmark asks again, and a
//! fuzz target carries on.

mod member;
mod partition;
mod producer;

use ktrial_wire::{ErrorCode, StrBytes};

pub use member::GroupMember;
pub use partition::{Partition, fetched, produced};
pub use producer::{Producer, Protocol, TRANSACTION_TIMEOUT_MS, added, find_coordinator_request};

/// A string in the wire type that a field wants.
pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// A response's error code as a `Result`.
pub fn checked(code: i16) -> Result<(), ErrorCode> {
    ErrorCode::try_from_code(code).map_or(Ok(()), Err)
}
