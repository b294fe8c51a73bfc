//! How the control API says no: `{"error": "...", "field": "..."}`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(super) struct Problem {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into(), field: None }
    }

    pub(super) fn in_field(field: &str, problem: impl std::fmt::Display) -> Self {
        let error = format!("field {field:?}: {problem}");
        Self { status: StatusCode::BAD_REQUEST, error, field: Some(field.to_owned()) }
    }
}

impl From<ktrial::Error> for Problem {
    fn from(error: ktrial::Error) -> Self {
        use ktrial::Error::*;
        let status = match &error {
            InvalidField { field, problem, .. } => return Self::in_field(field, problem),
            UnknownSetting { .. } | InvalidSetting { .. } => StatusCode::BAD_REQUEST,
            NotFound { .. } => StatusCode::NOT_FOUND,
            Refused { .. } => StatusCode::CONFLICT,
            // Not 408, on which some HTTP clients silently send the request again.
            TimedOut { .. } => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
