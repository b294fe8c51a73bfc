//! Routes for the failures that are not tied to a request.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{Method, Uri};
use axum::routing::post;
use ktrial::{Cluster, Operation};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::body::{Body, field_problem};
use super::{Answer, BeforeReset, Problem, Routes, done, no_route, wrong_method};

type Fields = Map<String, Value>;

pub(super) fn routes() -> Routes {
    // A name that no operation has is not found, whatever the method.
    let not_a_post =
        async |_: OperationName, method: Method, uri: Uri| wrong_method(method, uri).await;
    Routes::new()
        .route("/reset", post(reset))
        .route("/clock/advance", post(advance_clock))
        .route("/operations/{name}", post(perform).fallback(not_a_post))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoFields {}

async fn reset(
    cluster: State<Arc<Cluster>>,
    Extension(before_reset): Extension<BeforeReset>,
    _: Body<NoFields>,
) -> Answer {
    if let Some(inspect) = before_reset.0.get() {
        inspect(&cluster)?;
    }
    cluster.reset()?;
    done()
}

async fn advance_clock(cluster: State<Arc<Cluster>>, fields: Body<Fields>) -> Answer {
    perform(cluster, OperationName("advance_clock".to_owned()), fields).await
}

async fn perform(
    cluster: State<Arc<Cluster>>,
    OperationName(name): OperationName,
    Body(fields): Body<Fields>,
) -> Answer {
    let operation = parse(&name, fields).map_err(|error| {
        let path = error.path().to_string();
        field_problem(path.strip_prefix(&format!("{name}.")).unwrap_or(&path), error.inner())
    })?;
    cluster.perform(operation)?;
    done()
}

fn parse(
    name: &str,
    fields: Fields,
) -> Result<Operation, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(json!({ name: fields }))
}

/// The last part of the path, if an operation has that name.
struct OperationName(String);

impl<S: Send + Sync> FromRequestParts<S> for OperationName {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        // An error about the fields has the name in its path, and an error about the name has not.
        let is_known = |name: &str| match parse(name, Fields::new()) {
            Ok(_) => true,
            Err(error) => error.path().iter().next().is_some(),
        };
        match Path::<String>::from_request_parts(parts, state).await {
            Ok(Path(name)) if is_known(&name) => Ok(Self(name)),
            _ => Err(no_route(parts.uri.clone()).await),
        }
    }
}
