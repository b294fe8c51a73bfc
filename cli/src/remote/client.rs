//! Calling the control API of a running cluster.

use std::error::Error as StdError;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use ureq::http::{Method, Request, StatusCode};

use crate::control::DEFAULT_PORT;
use crate::error::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: u64 = 1 << 30;

#[derive(Debug, clap::Args)]
pub(crate) struct Client {
    /// The second line that `ktrial serve` printed
    #[arg(long, global = true, value_name = "URL", env = "KTRIAL_CONTROL_URL")]
    #[arg(default_value_t = format!("http://127.0.0.1:{DEFAULT_PORT}"))]
    control_url: String,
}

#[derive(Deserialize)]
struct Problem {
    error: String,
}

impl Client {
    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, "", Some(PATIENCE))
    }

    pub(super) fn post<T: DeserializeOwned>(&self, path: &str, body: &str) -> Result<T> {
        self.call(Method::POST, path, body, Some(PATIENCE))
    }

    pub(super) fn delete(&self, path: &str) -> Result<()> {
        self.call::<IgnoredAny>(Method::DELETE, path, "", Some(PATIENCE)).map(drop)
    }

    /// The condition has a timeout of its own.
    pub(super) fn wait(&self, condition: &str) -> Result<()> {
        self.call::<IgnoredAny>(Method::POST, "/wait", condition, None).map(drop)
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &str,
        patience: Option<Duration>,
    ) -> Result<T> {
        let exchange = || -> Result<Result<T>, Box<dyn StdError>> {
            // The API is on loopback, where no proxy can help.
            let config = ureq::Agent::config_builder().proxy(None).timeout_global(patience);
            // A cluster refuses no report, so a GET that fails has reached something else.
            let agent = config.http_status_as_error(method == Method::GET).build().new_agent();
            let url = format!("{}{path}", self.control_url.trim_end_matches('/'));
            let mut response = agent.run(Request::builder().method(method).uri(url).body(body)?)?;
            let answer = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
            let problem = || serde_json::from_slice(&answer).map(|it: Problem| it.error);
            Ok(match response.status() {
                StatusCode::OK => Ok(serde_json::from_slice(&answer)?),
                StatusCode::BAD_REQUEST => Err(Error::Usage(problem()?)),
                _ => Err(Error::Refused(problem()?)),
            })
        };
        exchange().map_err(|cause| Error::NoCluster {
            url: self.control_url.clone(),
            cause: cause.to_string(),
        })?
    }
}
