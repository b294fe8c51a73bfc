//! `ktrial status`: the state of a running cluster, from its control API.

use std::process::ExitCode;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::control::DEFAULT_PORT;
use crate::error::{Error, Result};
use crate::output::print;

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_STATE_BYTES: u64 = 1 << 30;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
It shows each partition's offsets, each group's members and lag, each transaction, and then whatever
is in a consumer's way.")]
pub(crate) struct Status {
    /// The second line that `ktrial serve` printed
    #[arg(long, value_name = "URL", env = "KTRIAL_CONTROL_URL")]
    #[arg(default_value_t = format!("http://127.0.0.1:{DEFAULT_PORT}"))]
    control_url: String,

    /// Prints JSON in place of tables
    #[arg(long)]
    json: bool,
}

/// The control API's answer.
#[derive(Deserialize)]
struct State {
    text: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Status {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let state = self.fetch().map_err(|cause| Error::NoCluster {
            url: self.control_url.clone(),
            cause: cause.to_string(),
        })?;
        match self.json {
            true => print(format_args!("{:#}", Value::Object(state.fields)))?,
            false => print(state.text.trim_end())?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn fetch(&self) -> Result<State, Box<dyn std::error::Error>> {
        // The API is on loopback, where no proxy can help.
        let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE));
        let url = format!("{}/state", self.control_url.trim_end_matches('/'));
        let mut response = config.build().new_agent().get(url).call()?;
        let body = response.body_mut().with_config().limit(MAX_STATE_BYTES).read_to_vec()?;
        Ok(serde_json::from_slice(&body)?)
    }
}
