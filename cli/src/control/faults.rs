//! Routes for fault rules, and for waiting on what they and the clients do.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use ktrial::{Cluster, Fault, FaultStatus, Rule, Until};
use serde_json::json;

use super::body::Parsed;
use super::{Answer, Problem, Routes, done};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/faults", post(add).get(list))
        .route("/faults/{id}", get(status).delete(remove))
        .route("/faults/{id}/release", post(release))
        .route("/wait", post(wait))
}

async fn add(cluster: State<Arc<Cluster>>, Parsed(rule): Parsed<Rule>) -> Answer<FaultStatus> {
    Ok(Json(cluster.add_fault(rule)?.status()?))
}

async fn list(cluster: State<Arc<Cluster>>) -> Answer {
    Ok(Json(json!({ "faults": cluster.faults() })))
}

async fn status(cluster: State<Arc<Cluster>>, id: Path<String>) -> Answer<FaultStatus> {
    Ok(Json(find(&cluster, &id)?.status()?))
}

async fn remove(cluster: State<Arc<Cluster>>, id: Path<String>) -> Answer {
    find(&cluster, &id)?.remove()?;
    done()
}

async fn release(cluster: State<Arc<Cluster>>, id: Path<String>) -> Answer {
    Ok(Json(json!({ "released": find(&cluster, &id)?.release()? })))
}

async fn wait(cluster: State<Arc<Cluster>>, Parsed(until): Parsed<Until>) -> Answer {
    cluster.wait_async(until).await?;
    done()
}

fn find(cluster: &Cluster, id: &str) -> Result<Fault, Problem> {
    let not_a_number =
        |_| Problem::new(StatusCode::NOT_FOUND, format!("there is no fault rule {id:?}"));
    Ok(cluster.fault(id.parse().map_err(not_a_number)?)?)
}
