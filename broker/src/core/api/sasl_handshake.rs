//! SaslHandshake outside a login. Within one, the connection's session answers it.
//!
//! A listener without SASL still advertises it, and refuses it, as Kafka's does. That is how a
//! client that expects SASL shows itself: librdkafka sends nothing otherwise.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::Call;
use super::serve::Serve;
use crate::core::context::Context;

impl Serve for SaslHandshakeRequest {
    type Response = SaslHandshakeResponse;

    fn serve(&self, call: &Call, _: &mut Context<'_>) -> Option<SaslHandshakeResponse> {
        Some(self.refuse(call.version, ErrorCode::IllegalSaslState))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> SaslHandshakeResponse {
        SaslHandshakeResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &SaslHandshakeResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}
