//! SaslAuthenticate outside a login. Within one, the connection's session answers it.

use std::iter::once;

use ktrial_wire::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use ktrial_wire::{ErrorCode, error_name};

use super::Call;
use super::serve::{Serve, text};
use crate::core::context::Context;

impl Serve for SaslAuthenticateRequest {
    type Response = SaslAuthenticateResponse;

    fn serve(&self, call: &Call, _: &mut Context<'_>) -> Option<SaslAuthenticateResponse> {
        let message = text("SaslAuthenticate request received after successful authentication");
        Some(
            self.refuse(call.version, ErrorCode::IllegalSaslState)
                .with_error_message(Some(message)),
        )
    }

    /// Clients show this response's message in the place of its code.
    fn refuse(&self, _: i16, error: ErrorCode) -> SaslAuthenticateResponse {
        let message = format!("Authentication failed: {}", error_name(error));
        SaslAuthenticateResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some(text(&message)))
    }

    fn error_codes(response: &SaslAuthenticateResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}
