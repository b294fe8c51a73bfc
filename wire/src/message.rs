//! Requests and responses with their headers.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion};
#[cfg(feature = "client")]
use kafka_protocol::protocol::{Request, StrBytes};

use crate::{Frame, FrameWriter, decode};

/// Bytes that are not the message they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end before the message does.
    #[error("the message ends early")]
    Truncated,
    /// The message would take too much memory once decoded.
    #[error("the message has more than {0} fields")]
    TooManyFields(usize),
    /// The request names no Kafka API.
    #[error("{0} is not a Kafka API key")]
    UnknownApi(i16),
    /// Any other violation of the schema.
    #[error("the message is malformed: {0}")]
    Malformed(String),
}

/// A message that its version cannot express.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message cannot be encoded: {0}")]
pub struct EncodeError(pub(crate) String);

/// Headers have a handful of fields, plus any tagged ones.
const MAX_HEADER_FIELDS: usize = 1024;

/// Takes the header from the front of a request's frame.
pub fn decode_request_header(frame: &mut Bytes) -> Result<(ApiKey, RequestHeader), DecodeError> {
    let &[k0, k1, v0, v1] = frame.first_chunk().ok_or(DecodeError::Truncated)?;
    let key = i16::from_be_bytes([k0, k1]);
    let api = ApiKey::try_from(key).map_err(|()| DecodeError::UnknownApi(key))?;
    let header_version = api.request_header_version(i16::from_be_bytes([v0, v1]));
    Ok((api, decode(frame, header_version, MAX_HEADER_FIELDS)?))
}

/// Decodes the frame that answers a request of type `R`, giving its correlation id and body.
#[cfg(feature = "client")]
pub fn decode_response<R: Request>(
    mut frame: Bytes,
    version: i16,
    max_fields: usize,
) -> Result<(i32, R::Response), DecodeError> {
    let header_version = R::Response::header_version(version);
    let header: ResponseHeader = decode(&mut frame, header_version, MAX_HEADER_FIELDS)?;
    let body = decode(&mut frame, version, max_fields)?;
    Ok((header.correlation_id, body))
}

/// Appends a message, with no header or size, to `buffer`.
pub fn encode<T: Encodable>(
    message: &T,
    version: i16,
    buffer: &mut BytesMut,
) -> Result<(), EncodeError> {
    message.encode(buffer, version).map_err(|error| EncodeError(error.to_string()))
}

/// Frames a request.
#[cfg(feature = "client")]
pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: Option<StrBytes>,
) -> Result<Frame, EncodeError> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(client_id);
    let mut frame = FrameWriter::new();
    encode(&header, R::header_version(version), frame.buffer())?;
    encode(request, version, frame.buffer())?;
    frame.finish()
}

/// Frames a response.
pub fn encode_response<R: Encodable + HeaderVersion>(
    response: &R,
    version: i16,
    correlation_id: i32,
) -> Result<Frame, EncodeError> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    let mut frame = FrameWriter::new();
    encode(&header, R::header_version(version), frame.buffer())?;
    encode(response, version, frame.buffer())?;
    frame.finish()
}
