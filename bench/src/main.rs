//! The benchmark. `bench/run` builds its peers and then starts it.

mod bare;
mod brokers;
mod clients;
mod growth;
mod peer;
mod scale;
mod session;
mod soak;
mod table;
mod verdict;
mod writer;

use std::io;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};

use crate::brokers::Job;
use crate::peer::Peer;

/// Without a command, runs `brokers`, `clients` and `scale`.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many measurements each median is of
    #[arg(long, global = true, default_value_t = 5)]
    rounds: usize,
}

#[derive(Subcommand)]
enum Command {
    /// Gives each broker the same work, from the same client
    Brokers {
        /// Leaves the other brokers out
        #[arg(long, value_delimiter = ',')]
        only: Vec<Peer>,
        /// Leaves the other jobs out
        #[arg(long, value_delimiter = ',')]
        jobs: Vec<Job>,
    },
    /// Compares ktrial-client with librdkafka, against Apache Kafka
    Clients,
    /// Shows what a request costs as the cluster grows
    Scale,
    /// Shows what every request, wait and report costs at one size, and at ten times that
    Growth {
        /// The smaller size
        #[arg(long, default_value_t = 1000)]
        size: usize,
    },
    /// Shows what each kind of promise costs the verdict as the records grow in number
    Verdict {
        #[arg(long, default_value_t = 1_000_000)]
        records: usize,
    },
    /// Runs transactions and rebalances with retention on, and fails unless memory stays flat
    Soak {
        #[arg(long, default_value_t = 10)]
        minutes: u32,
    },
    #[command(hide = true)]
    Judge { kind: usize, records: usize },
    #[command(hide = true)]
    HostKtrial,
    #[command(hide = true)]
    HostBare,
}

fn main() -> Result<()> {
    let Options { command, rounds } = Options::parse();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        None => runtime()?.block_on(async {
            brokers::compare(Peer::value_variants(), Job::value_variants(), rounds).await?;
            clients::compare(rounds).await?;
            scale::measure(rounds).await
        }),
        Some(Command::Brokers { only, jobs }) => {
            runtime()?.block_on(brokers::compare(or_all(&only), or_all(&jobs), rounds))
        }
        Some(Command::Clients) => runtime()?.block_on(clients::compare(rounds)),
        Some(Command::Scale) => runtime()?.block_on(scale::measure(rounds)),
        Some(Command::Growth { size }) => runtime()?.block_on(growth::measure(size, rounds)),
        Some(Command::Verdict { records }) => verdict::measure(records, rounds),
        Some(Command::Judge { kind, records }) => verdict::judge(kind, records),
        Some(Command::Soak { minutes }) => runtime()?.block_on(soak::run(minutes)),
        Some(Command::HostKtrial) => host_ktrial(),
        Some(Command::HostBare) => runtime()?.block_on(bare::serve()),
    }
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

/// Prints a cluster's address, and replaces it at each line of input, as the peers' hosts do.
fn host_ktrial() -> Result<()> {
    loop {
        let cluster = ktrial::Cluster::builder().start()?;
        println!("{}", cluster.bootstrap_servers());
        if io::stdin().read_line(&mut String::new())? == 0 {
            return Ok(());
        }
    }
}
