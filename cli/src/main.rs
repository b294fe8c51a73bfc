//! The `ktrial` command.

mod control;
mod error;
#[cfg(unix)]
mod execution;
#[cfg(unix)]
mod explore;
#[cfg(unix)]
mod judge;
#[cfg(unix)]
mod open_files;
mod options;
mod output;
#[cfg(unix)]
mod promises;
mod remote;
#[cfg(unix)]
mod replay;
#[cfg(unix)]
mod reports;
#[cfg(unix)]
mod run;
mod schemas;
mod serve;
#[cfg(unix)]
mod severity;
mod signals;
#[cfg(unix)]
mod trial;
mod user;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::error::{Error, Result};

/// A Kafka emulator that puts exactly-once programs on trial.
#[derive(Debug, Parser)]
#[command(name = "ktrial", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  ktrial serve --topic orders:3
  ktrial fault add api=EndTxn,action=drop_response
  ktrial run -- pytest
  ktrial explore --records orders:6 --exactly-once orders:invoices -- python worker.py

Set KTRIAL_LOG to info, debug or trace to see more of what the brokers do.";

#[derive(Debug, Subcommand)]
// Only the chosen command's flags are built, since the others would take longer than a cluster's start.
#[command(defer = true)]
enum Command {
    /// Runs a cluster until it is interrupted
    Serve(serve::Serve),
    /// Runs a command against a new cluster, and gives the verdict
    #[cfg(unix)]
    Run(run::Run),
    /// Searches for the faults that break a worker's promise
    #[cfg(unix)]
    Explore(explore::Explore),
    #[command(flatten)]
    Remote(remote::Command),
    /// Prints the script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(ktrial completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    log_to_stderr();
    execute(command).unwrap_or_else(|error| {
        output::remark(format_args!("error: {error}"));
        error.exit_code()
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::io("start a runtime"))?;
    match command {
        Command::Serve(serve) => runtime.block_on(serve.execute()),
        #[cfg(unix)]
        Command::Run(run) => runtime.block_on(run.execute()),
        #[cfg(unix)]
        Command::Explore(explore) => runtime.block_on(explore.execute()),
        Command::Remote(command) => command.execute(),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ktrial", &mut script);
    output::print(String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}

fn log_to_stderr() {
    let chosen = std::env::var("KTRIAL_LOG").ok().and_then(|filter| filter.parse().ok());
    let filter = chosen.unwrap_or_else(|| Targets::new().with_default(LevelFilter::WARN));
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter).init();
}
