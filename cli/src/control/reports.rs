//! Routes that say how things stand, and whether the promises held.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::Uri;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json};
use ktrial::verdict::History;
use ktrial::{Cluster, Promise};
use ktrial_registry::Registry;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::body::Parsed;
use super::{Answer, Problem, Routes, done, stream};
use crate::schemas::decoding;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/", get(page))
        .route("/state", get(state))
        .route("/groups/{group}/offsets", get(offsets))
        .route("/promises", post(promise))
        .route("/verdict", get(verdict))
        .route("/history", get(history))
}

/// A report's fields, and the same as `text` for a failing test to print.
#[derive(Serialize)]
struct WithText<T> {
    #[serde(flatten)]
    report: T,
    text: String,
}

async fn with_text(report: impl Serialize + Display + Send + 'static) -> Response {
    stream::json(WithText { text: report.to_string(), report }).await
}

async fn page(cluster: State<Arc<Cluster>>) -> Response {
    let (verdict, history) = (cluster.verdict(), cluster.history());
    let caption = format!("The cluster at {}", cluster.bootstrap_servers());
    let write = move |out: &mut dyn Write| history.write_html(&verdict, &caption, out);
    stream::streamed("text/html; charset=utf-8", write).await
}

async fn state(cluster: State<Arc<Cluster>>, uri: Uri) -> Result<Response, Problem> {
    let mut parameters = uri.query().unwrap_or_default().split('&');
    let state = match parameters.find_map(|parameter| parameter.strip_prefix("offsets=")) {
        None | Some("all") => cluster.state(),
        Some("stored") => cluster.state_with_stored_offsets(),
        Some(_) => return Err(Problem::in_field("offsets", "give all or stored")),
    };
    Ok(with_text(state).await)
}

async fn offsets(cluster: State<Arc<Cluster>>, group: Path<String>) -> Answer {
    let offsets = cluster.group_offsets(&group)?.into_iter().map(
        |((topic, partition), offset)| json!({"topic": topic, "partition": partition, "offset": offset}),
    );
    Ok(Json(json!({ "offsets": offsets.collect::<Vec<_>>() })))
}

async fn promise(
    cluster: State<Arc<Cluster>>,
    registry: Extension<Registry>,
    Parsed(promise): Parsed<Promise>,
) -> Answer {
    cluster.promise(decoding(&registry, promise))?;
    done()
}

async fn verdict(cluster: State<Arc<Cluster>>) -> Response {
    with_text(cluster.verdict()).await
}

#[derive(Serialize)]
struct Steps {
    dropped: u64,
    #[serde(serialize_with = "each_step")]
    steps: History,
}

fn each_step<S: Serializer>(history: &History, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(history.steps())
}

async fn history(cluster: State<Arc<Cluster>>) -> Response {
    let history = cluster.history();
    stream::json(Steps { dropped: history.dropped(), steps: history }).await
}
