//! The control API: what a Rust test can ask of a cluster, over HTTP and JSON.

mod body;
mod faults;
mod guard;
mod operations;
mod problem;
mod reports;
mod stream;
mod topics;

use std::fmt;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, OnceLock};

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Json, Router};
use ktrial::Cluster;
use ktrial_registry::Registry;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::problem::Problem;
use crate::error::{Error, Result};

/// Where `ktrial serve` listens unless told: clear of a hundred brokers from 9092 up.
pub(crate) const DEFAULT_PORT: u16 = 9192;
/// The API in OpenAPI. The bindings' methods for operations are generated from it.
pub(crate) const DESCRIPTION: &str = include_str!("openapi.json");
const REGISTRY_PATH: &str = "/registry";
const MAX_BODY_BYTES: usize = 64 << 20;

type Routes = Router<Arc<Cluster>>;
type Answer<T = Value> = Result<Json<T>, Problem>;
type Inspector = Box<dyn Fn(&Cluster) -> ktrial::Result<()> + Send + Sync>;

/// What gets a last look at the cluster before `POST /reset` wipes it.
#[derive(Clone, Default)]
struct BeforeReset(Arc<OnceLock<Inspector>>);

impl fmt::Debug for BeforeReset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BeforeReset")
    }
}

/// A control server on the current runtime. Dropping it stops the server and lets go of the cluster.
#[derive(Debug)]
pub(crate) struct Control {
    url: String,
    before_reset: BeforeReset,
    _running: watch::Receiver<()>,
}

impl Control {
    /// Listens on loopback. Port 0 takes a free one.
    pub(crate) fn start(cluster: Arc<Cluster>, registry: Registry, port: u16) -> Result<Self> {
        let listen = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            listener.set_nonblocking(true)?;
            Ok((listener.local_addr()?, tokio::net::TcpListener::from_std(listener)?))
        };
        let (address, listener) = listen().map_err(|source| Error::ControlPort { port, source })?;
        let (server, running) = watch::channel(());
        let before_reset = BeforeReset::default();
        let inspector = before_reset.clone();
        tokio::spawn(async move {
            // The port is open already, so nobody need wait for the routes to hear the addresses.
            let routes = routes(&registry)
                .layer(Extension(inspector))
                .layer(Extension(registry))
                .layer(middleware::from_fn_with_state(server.clone(), until_stopped))
                .with_state(cluster);
            let stopped = async move { server.closed().await };
            axum::serve(listener, routes).with_graceful_shutdown(stopped).await
        });
        Ok(Self { url: format!("http://{address}"), before_reset, _running: running })
    }

    /// Has `inspect` called before each reset. Only the first call of this counts.
    #[cfg(unix)]
    pub(crate) fn before_reset(
        &self,
        inspect: impl Fn(&Cluster) -> ktrial::Result<()> + Send + Sync + 'static,
    ) {
        self.before_reset.0.get_or_init(|| Box::new(inspect));
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// How a program on trial finds this server.
    #[cfg(unix)]
    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("KTRIAL_CONTROL_URL", self.url.clone()),
            ("SCHEMA_REGISTRY_URL", format!("{}{REGISTRY_PATH}", self.url)),
        ]
    }
}

fn routes(registry: &Registry) -> Routes {
    let description = ([(CONTENT_TYPE, "application/json")], DESCRIPTION);
    Router::new()
        .route("/openapi.json", get(description))
        .merge(faults::routes())
        .merge(operations::routes())
        .merge(reports::routes())
        .merge(topics::routes())
        .nest_service(REGISTRY_PATH, registry.routes())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn(guard::only_local_callers))
}

/// The answer of a route that has nothing to report. It is JSON too, so callers need no special case.
fn done() -> Answer {
    Ok(Json(json!({})))
}

/// A long wait must not keep a stopped server's cluster alive.
async fn until_stopped(
    State(server): State<watch::Sender<()>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    tokio::select! {
        response = next.run(request) => Ok(response),
        () = server.closed() => {
            Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the cluster has stopped"))
        }
    }
}

async fn no_route(uri: Uri) -> Problem {
    let message = format!("there is no route {}; docs/reference.md lists them", uri.path());
    Problem::new(StatusCode::NOT_FOUND, message)
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    let message =
        format!("{} does not take {method}; the Allow header says what it takes", uri.path());
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, message)
}
