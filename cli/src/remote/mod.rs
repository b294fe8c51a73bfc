//! The commands that act on a running cluster, so that a shell script needs no `curl`.

mod client;
mod fault;
mod perform;

use std::process::ExitCode;

use ktrial::{Promise, Until};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::client::Client;
use crate::error::Result;
use crate::output::print;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Shows why a consumer of a running cluster is stuck
    #[command(after_help = "\
It shows each partition's offsets, each group's members and lag, each transaction, and then whatever
is in a consumer's way.")]
    Status(ReportOptions),
    /// Adds, lists, releases, removes or checks the fault rules of a running cluster
    Fault(fault::Fault),
    /// Does something to a running cluster, such as stopping a broker
    Perform(perform::Perform),
    /// Waits until a condition holds in a running cluster
    Wait {
        /// As JSON, or as until=group_drained,group=billing,topic=orders
        #[arg(value_parser = checked::<Until>)]
        condition: String,
        #[command(flatten)]
        client: Client,
    },
    /// Adds a promise for the verdict of a running cluster to check
    Promise {
        /// As JSON, or as exactly_once=orders:invoices,by=value
        #[arg(value_parser = checked::<Promise>)]
        promise: String,
        #[command(flatten)]
        client: Client,
    },
    /// Judges what has happened in a running cluster
    #[command(after_help = "\
Exit status: 0 the promises held, 1 one was broken, 2 wrong usage, 3 nothing could be concluded.")]
    Verdict(ReportOptions),
    /// Returns a running cluster to how it started
    Reset(Client),
}

#[derive(Debug, clap::Args)]
pub(crate) struct ReportOptions {
    #[command(flatten)]
    client: Client,

    /// Prints JSON in place of text
    #[arg(long)]
    json: bool,
}

/// The control API's answer.
#[derive(Deserialize)]
struct Report {
    text: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Command {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Status(options) => _ = options.show("/state")?,
            Self::Verdict(options) => {
                let verdict = options.show("/verdict")?;
                return Ok(ExitCode::from(match verdict["outcome"].as_str() {
                    Some("held") => 0,
                    Some("broken") => 1,
                    _ => 3,
                }));
            }
            Self::Fault(fault) => return fault.execute(),
            Self::Perform(perform) => perform.execute()?,
            Self::Wait { condition, client } => client.wait(&condition)?,
            Self::Promise { promise, client } => _ = client.post::<Value>("/promises", &promise)?,
            Self::Reset(client) => _ = client.post::<Value>("/reset", "")?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl ReportOptions {
    /// Prints a report, and gives its fields.
    fn show(&self, path: &str) -> Result<Value> {
        let Report { text, fields } = self.client.get(path)?;
        let fields = Value::Object(fields);
        match self.json {
            true => print(format_args!("{fields:#}"))?,
            false => print(text.trim_end())?,
        }
        Ok(fields)
    }
}

/// Keeps the text for the cluster to read, once it is known to be valid.
fn checked<T: std::str::FromStr>(text: &str) -> Result<String, T::Err> {
    text.parse::<T>().map(|_| text.to_owned())
}
