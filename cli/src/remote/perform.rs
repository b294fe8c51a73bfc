//! `ktrial perform`: an operation. The API's description says which there are, and what they take.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use clap::builder::{PossibleValue, PossibleValuesParser};
use serde_json::{Map, Value};

use super::client::Client;
use crate::control::DESCRIPTION;
use crate::error::{Error, Result};

/// What the description says of each operation, by its name.
static OPERATIONS: LazyLock<BTreeMap<String, Value>> = LazyLock::new(|| {
    let description: Value = serde_json::from_str(DESCRIPTION).unwrap_or_default();
    let paths = description["paths"].as_object().into_iter().flatten();
    paths
        .filter_map(|(path, methods)| {
            Some((path.strip_prefix("/operations/")?.to_owned(), methods["post"].clone()))
        })
        .collect()
});

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  ktrial perform stop_broker broker=2
  ktrial perform move_leader topic=orders partition=0 to=3")]
pub(crate) struct Perform {
    /// What to do
    #[arg(value_parser = operation_names())]
    operation: String,

    /// Its arguments
    #[arg(value_name = "NAME=VALUE", value_parser = parse_argument)]
    arguments: Vec<(String, String)>,

    #[command(flatten)]
    client: Client,
}

impl Perform {
    pub(super) fn execute(self) -> Result<()> {
        let mut body = Map::new();
        for (name, text) in self.arguments {
            let schema = OPERATIONS.get(&self.operation).map(|it| &arguments_of(it)[&name]);
            // A group may be called 7, and a broker must not be.
            let is_text = schema.is_some_and(|schema| schema["type"] == "string");
            let value = serde_json::from_str(&text).ok().filter(|_| !is_text);
            if body.insert(name.clone(), value.unwrap_or(Value::String(text))).is_some() {
                return Err(Error::Usage(format!("{name} is given twice")));
            }
        }
        let path = format!("/operations/{}", self.operation);
        self.client.post::<Value>(&path, &Value::Object(body).to_string()).map(drop)
    }
}

fn arguments_of(operation: &Value) -> &Value {
    &operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
}

fn operation_names() -> PossibleValuesParser {
    PossibleValuesParser::new(OPERATIONS.iter().map(|(name, operation)| {
        let summary = operation["summary"].as_str().unwrap_or_default();
        let arguments = arguments_of(operation).as_object().into_iter().flat_map(Map::keys);
        let arguments: Vec<_> = arguments.map(|name| format!("{name}=")).collect();
        PossibleValue::new(name.as_str()).help(format!("{summary} [{}]", arguments.join(" ")))
    }))
}

fn parse_argument(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("give a name and a value, as in broker=2")?;
    Ok((name.to_owned(), value.to_owned()))
}
