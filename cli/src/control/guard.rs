//! Keeps web pages out. A browser on this machine can reach loopback on behalf of any site.

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::Problem;

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub(super) async fn only_local_callers(request: Request, next: Next) -> Result<Response, Problem> {
    let forbidden = |message| Err(Problem::new(StatusCode::FORBIDDEN, message));
    let headers = request.headers();
    // Another name means that a site has pointed its own at loopback. Any port will do, for tunnels.
    let Some(host) = headers.get(HOST).and_then(loopback_authority) else {
        return forbidden("the Host header must be 127.0.0.1 or localhost");
    };
    if headers.get_all(ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
        return forbidden("cross-origin requests are refused; call from outside a browser");
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

fn loopback_authority(host: &HeaderValue) -> Option<Authority> {
    let authority = Authority::try_from(host.as_bytes()).ok()?;
    let is_loopback = LOOPBACK_NAMES.iter().any(|name| authority.host().eq_ignore_ascii_case(name));
    is_loopback.then_some(authority)
}
