//! `ktrial fault`: the rules of a running cluster.

use std::process::ExitCode;

use ktrial::Rule;
use serde::Deserialize;

use super::checked;
use super::client::Client;
use crate::error::Result;
use crate::output::{print, remark};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  id=$(ktrial fault add api=EndTxn,action=hold)
  ktrial wait until=fault_hit,id=$id
  ktrial fault release $id")]
pub(crate) struct Fault {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    client: Client,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Puts a rule in force, and prints its id
    Add {
        /// As JSON, or as api=EndTxn,nth=2,action=drop_response
        #[arg(value_parser = checked::<Rule>)]
        rule: String,
    },
    /// Prints each rule, with how often it has fired and how much it is holding
    List,
    /// Lets through what a rule is holding, and prints how many things that was
    Release { id: u64 },
    /// Takes a rule out of force
    Remove { id: u64 },
    /// Exits with status 1 if a rule has never fired
    Check,
}

#[derive(Deserialize)]
struct Faults {
    faults: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    hits: u64,
    held: usize,
    #[serde(flatten)]
    rule: Rule,
}

#[derive(Deserialize)]
struct Released {
    released: usize,
}

impl Fault {
    pub(super) fn execute(self) -> Result<ExitCode> {
        let client = self.client;
        let faults = || client.get("/faults").map(|it: Faults| it.faults);
        match self.action {
            Action::Add { rule } => print(client.post::<Status>("/faults", &rule)?.id)?,
            Action::List => {
                print("ID    HITS  HELD  RULE")?;
                for Status { id, hits, held, rule } in faults()? {
                    print(format_args!("{id:<5} {hits:<5} {held:<5} {rule}"))?;
                }
            }
            Action::Release { id } => {
                print(client.post::<Released>(&format!("/faults/{id}/release"), "")?.released)?;
            }
            Action::Remove { id } => client.delete(&format!("/faults/{id}"))?,
            Action::Check => {
                let unfired: Vec<_> = faults()?.into_iter().filter(|it| it.hits == 0).collect();
                for Status { id, rule, .. } in &unfired {
                    remark(format_args!("error: fault rule {id} never fired: {rule}"));
                }
                return Ok(ExitCode::from(u8::from(!unfired.is_empty())));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
