//! Routes that say how things stand, and whether the promises held.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Extension, Json};
use ktrial::verdict::Verdict;
use ktrial::{Cluster, Promise};
use ktrial_registry::Registry;
use serde::Serialize;
use serde_json::json;

use super::body::Parsed;
use super::{Answer, Routes, done};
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

fn with_text<T: ToString>(report: T) -> Answer<WithText<T>> {
    Ok(Json(WithText { text: report.to_string(), report }))
}

async fn page(cluster: State<Arc<Cluster>>) -> Html<String> {
    let verdict = cluster.verdict();
    Html(
        cluster
            .history()
            .to_html(&verdict, &format!("The cluster at {}", cluster.bootstrap_servers())),
    )
}

async fn state(cluster: State<Arc<Cluster>>) -> Answer<WithText<ktrial::state::State>> {
    with_text(cluster.state())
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

async fn verdict(cluster: State<Arc<Cluster>>) -> Answer<WithText<Verdict>> {
    with_text(cluster.verdict())
}

async fn history(cluster: State<Arc<Cluster>>) -> Answer {
    let history = cluster.history();
    Ok(Json(json!({"dropped": history.dropped(), "steps": history.steps().collect::<Vec<_>>()})))
}
