//! Kafka's wire format: framing, guarded message decoding, record batches and compression.
//! The broker's [`sorted`] collections are here too.
//!
//! This crate is internal to ktrial, and its API may change in any release. Depend on `ktrial` or
//! `ktrial-client` instead.

mod batch;
mod error_code;
mod fields;
mod frame;
mod guard;
mod message;
mod partitioner;
pub mod scram;
mod simulation;
pub mod sorted;
#[cfg(feature = "tls")]
pub mod tls;
#[cfg(feature = "x509")]
pub mod x509;

pub use batch::{
    Attributes, Batch, BatchBuilder, BatchError, BatchHeader, Compression, Header, Marker, Outcome,
    Payload, Record, RecordView, next_sequence,
};
pub use error_code::{error_by_name, error_name, known_errors};
pub use fields::{FieldReader, FieldWriter};
pub use frame::{Frame, FrameError, FrameReader, FrameWriter};
pub use guard::decode;
pub use kafka_protocol::error::ResponseError as ErrorCode;
pub use kafka_protocol::protocol::StrBytes;
pub use kafka_protocol::{messages, protocol};
pub use message::{DecodeError, EncodeError, decode_request_header, encode, encode_response};
#[cfg(feature = "client")]
pub use message::{decode_response, encode_request};
pub use partitioner::partition_for_key;
pub use simulation::Simulation;
