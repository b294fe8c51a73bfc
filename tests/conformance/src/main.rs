//! Differential testing against Apache Kafka. `tests/conformance/run` starts Kafka and then this.

mod codec;
mod compare;
mod generate;
mod link;
mod login;
mod normal;
mod recorded;
mod records;
mod scenarios;
mod schema;
mod session;
mod settings;
mod transcript;
mod variant;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ktrial_wire::{ErrorCode, error_name};
use serde_json::json;

use crate::compare::Comparison;
use crate::link::Broker;

/// A simulated ktrial has answered all that it will by the time its clock moves.
const INSTANT: Duration = Duration::from_millis(1);
const SEQUENCES_AT_ONCE: usize = 12;

#[derive(Parser)]
enum Command {
    /// Prints the settings that Kafka needs
    Settings { brokers: u16 },
    /// Compares generated sequences, and lists the requests and errors that they reached
    Compare {
        #[arg(long, default_value_t = 200)]
        sequences: u64,
        /// The seed of the first
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// How many differences to cut down to their causes
        #[arg(long, default_value_t = 3)]
        shrink: usize,
    },
    /// Rewrites the recorded answers, which `cargo test` checks ktrial against
    Record,
    /// Plays the scenarios on three brokers, records Kafka's answers, and compares ktrial's
    Scenarios {
        /// Which to play, if not all
        names: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Settings { brokers } => {
            settings::of_kafka(brokers).for_each(|(name, value)| println!("{name}={value}"));
            Ok(())
        }
        Command::Compare { sequences, seed, shrink } => {
            compare(&kafka()?, seed..seed + sequences, shrink)
        }
        Command::Record => recorded::rewrite(&kafka()?),
        Command::Scenarios { names } => scenarios::record(bootstrap_servers()?, &names),
    }
}

fn bootstrap_servers() -> Result<String> {
    std::env::var("KAFKA_BOOTSTRAP_SERVERS").context("use tests/conformance/run")
}

/// Kafka's address, once it has made its internal topics and loaded them.
fn kafka() -> Result<String> {
    let address = bootstrap_servers()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut link = Broker::Kafka(address.clone()).connect().await?;
        for id in (0..200).map(|number| format!("warm-up-{number}")) {
            for (api, version, request) in [
                ("FindCoordinator", 3, json!({"key": id, "key_type": 0})),
                ("FindCoordinator", 3, json!({"key": id, "key_type": 1})),
                ("OffsetFetch", 7, json!({"group_id": id})),
                ("InitProducerId", 4, json!({"transactional_id": id, "transaction_timeout_ms": 1})),
            ] {
                let attempts = async {
                    while link
                        .call("test", api, version, &request)
                        .await?
                        .get("error_code")
                        .is_some()
                    {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                    anyhow::Ok(())
                };
                tokio::time::timeout(Duration::from_secs(120), attempts).await??;
            }
        }
        Ok(address)
    })
}

/// Compares sequences side by side, and hands each result to `take`.
fn compare_all(
    address: &str,
    seeds: Range<u64>,
    mut take: impl FnMut(u64, Comparison),
) -> Result<()> {
    let (sender, results) = mpsc::channel();
    std::thread::scope(|threads| {
        for lane in 0..SEQUENCES_AT_ONCE {
            let (sender, mut seeds) =
                (sender.clone(), seeds.clone().skip(lane).step_by(SEQUENCES_AT_ONCE));
            threads.spawn(move || {
                seeds.all(|seed| sender.send((seed, Comparison::of_seed(address, seed))).is_ok())
            });
        }
        drop(sender);
        let outcomes = results.into_iter().map(|(seed, result)| {
            result.map(|it| take(seed, it)).inspect_err(|error| eprintln!("seed {seed}: {error:#}"))
        });
        let failures = outcomes.filter(Result::is_err).count();
        ensure!(failures == 0, "{failures} sequences could not be run");
        Ok(())
    })
}

fn compare(address: &str, seeds: Range<u64>, shrink: usize) -> Result<()> {
    let (mut reached, mut requests) = (BTreeMap::<_, BTreeSet<_>>::new(), 0);
    let mut differences = Vec::new();
    let ran = compare_all(address, seeds.clone(), |seed, comparison| {
        requests += comparison.kafka.0.len();
        comparison
            .kafka
            .outcomes()
            .for_each(|(api, code)| _ = reached.entry(api).or_default().insert(code));
        differences.extend(comparison.difference().map(|_| (seed, comparison)));
    });
    for (api, codes) in &reached {
        let names = codes
            .iter()
            .map(|&code| ErrorCode::try_from_code(code).map_or("NONE".into(), error_name));
        println!("{api}: {}", Vec::from_iter(names).join(" "));
    }
    let (pairs, different) =
        (reached.values().map(BTreeSet::len).sum::<usize>(), differences.len());
    for (count, (seed, comparison)) in differences.into_iter().enumerate() {
        let comparison =
            if count < shrink { comparison.shrink(address, seed)? } else { comparison };
        println!("\n# seed {seed}\n{}", comparison.explain());
    }
    println!(
        "{} sequences, {requests} requests, {pairs} pairs of request and error, {different} different",
        seeds.count()
    );
    ensure!(different == 0, "ktrial differs from Kafka");
    ran
}
