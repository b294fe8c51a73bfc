//! Reading request bodies, with errors that name the field at fault.
//!
//! The Content-Type is ignored, so that `curl -d` works as typed.

use std::collections::BTreeMap;
use std::str::FromStr;

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Problem;

/// A JSON object, read into a type of this crate.
pub(super) struct Body<T>(pub(super) T);

/// A description that the library reads, such as a rule.
pub(super) struct Parsed<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let text = text(request).await?;
        let text = if text.is_empty() { "{}" } else { &text };
        // A tree of values would take many times the memory of the text, so the text is read twice.
        serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text)
            .map_err(|error| malformed(format!("not a JSON object: {error}")))?;
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
            .map(Self)
            .map_err(|error| field_problem(&error.path().to_string(), error.inner()))
    }
}

/// What is wrong with the field at `path`, or with one that is missing there.
pub(super) fn field_problem(path: &str, error: &serde_json::Error) -> Problem {
    let place = format!(" at line {} column {}", error.line(), error.column());
    let problem = error.to_string().replace(&place, "");
    match problem.strip_prefix("missing field ") {
        Some(name) => Problem::in_field(name.trim_matches('`'), "it is missing"),
        None => Problem::in_field(path, problem),
    }
}

impl<T: FromStr<Err = ktrial::Error>, S: Send + Sync> FromRequest<S> for Parsed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        text(request).await?.parse().map(Self).map_err(|error| match error {
            ktrial::Error::InvalidField { .. } => error.into(),
            _ => malformed(error.to_string()),
        })
    }
}

async fn text(request: Request) -> Result<String, Problem> {
    let text = String::from_request(request, &()).await;
    let text = text.map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))?;
    // Windows tools start a saved file with a byte order mark.
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

fn malformed(message: String) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, message)
}
