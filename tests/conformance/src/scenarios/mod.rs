//! Scripted scenarios on three brokers, with Kafka's answers kept in `recorded-scenarios/`.
//!
//! Stopping a real broker is slow, so all scenarios are played at once, through the same [`Act`]s.
//! A script says only what to send and what to wait for. What is right is whatever Kafka answered.
//!
//! [`Act`]: acts::Act

mod acts;
mod classic_groups;
mod cleaning;
mod consumer_groups;
mod elections;
mod partitions;
mod routing;
mod stage;
mod steps;
mod transactions;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures_util::future::{LocalBoxFuture, join_all};
use serde_json::Value;
use tokio::sync::watch;

use self::acts::Act;
use self::stage::Stage;
use crate::compare::{contrast, on_ktrial};
use crate::link::Broker;

const BROKERS: u16 = 3;

#[derive(Clone, Copy)]
struct Scenario {
    name: &'static str,
    script: for<'a> fn(&'a mut Stage<'_>) -> LocalBoxFuture<'a, Result<()>>,
}

/// Defines a file's scripts, and `SCENARIOS` as the list of them.
macro_rules! scenarios {
    ($($(#[$doc:meta])* async fn $name:ident($stage:ident) $script:block)*) => {
        pub(super) const SCENARIOS: &[super::Scenario] = &[$(super::Scenario {
            name: stringify!($name),
            script: |$stage| Box::pin(async move {
                $script
                Ok(())
            }),
        }),*];
    };
}
use scenarios;

fn all() -> Vec<Scenario> {
    [
        routing::SCENARIOS,
        partitions::SCENARIOS,
        elections::SCENARIOS,
        transactions::SCENARIOS,
        classic_groups::SCENARIOS,
        consumer_groups::SCENARIOS,
        cleaning::SCENARIOS,
    ]
    .concat()
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("recorded-scenarios")
}

/// Gives each scenario's transcript, and whether its script came to its end.
async fn play(cluster: &Broker, scenarios: &[Scenario]) -> Result<Vec<(String, Result<()>)>> {
    acts::prepare(cluster).await?;
    let present = watch::Sender::new(Act::AllUp);
    let (plays, awaited): (Vec<_>, Vec<_>) = scenarios
        .iter()
        .map(|scenario| {
            let (awaited, heard) = watch::channel(Act::AllUp);
            let mut stage = Stage::new(cluster, scenario.name, present.subscribe(), awaited);
            let play = async move {
                let outcome = (scenario.script)(&mut stage).await;
                (stage.into_transcript(), outcome)
            };
            (play, heard)
        })
        .collect();
    let (played, conducted) =
        tokio::join!(join_all(plays), acts::conduct(cluster, present, awaited));
    conducted.map(|()| played)
}

/// Plays the named scenarios, or all, on Kafka, and compares ktrial with the new recordings.
pub(crate) fn record(addresses: String, names: &[String]) -> Result<()> {
    let mut scenarios = all();
    scenarios.retain(|it| names.is_empty() || names.iter().any(|name| name == it.name));
    ensure!(scenarios.len() >= names.len(), "some of {names:?} are no scenarios");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let played = runtime.block_on(play(&Broker::Kafka(addresses), &scenarios))?;
    fs::create_dir_all(folder())?;
    let mut unfinished = 0;
    for (scenario, (transcript, outcome)) in scenarios.iter().zip(played) {
        match outcome {
            Ok(()) => fs::write(scenario.recording(), transcript)?,
            Err(error) => {
                println!("# {} did not finish on Kafka: {error:#}\n{transcript}", scenario.name);
                unfinished += 1;
            }
        }
    }
    ensure!(unfinished == 0, "{unfinished} scenarios could not be recorded");
    compare(&scenarios)
}

fn compare(scenarios: &[Scenario]) -> Result<()> {
    let mut different = 0;
    for scenario in scenarios {
        if let Err(difference) = scenario.compare() {
            println!("\n# {}\n{difference:#}", scenario.name);
            different += 1;
        }
    }
    println!("{} scenarios, {different} different", scenarios.len());
    ensure!(different == 0, "ktrial differs from Kafka");
    Ok(())
}

impl Scenario {
    fn recording(self) -> PathBuf {
        folder().join(self.name).with_extension("txt")
    }

    /// Fails with the first answer in which ktrial departs from the recording.
    fn compare(self) -> Result<()> {
        let kafka = fs::read_to_string(self.recording()).context("it has not been recorded")?;
        let (ktrial, outcome) =
            on_ktrial(BROKERS, async |cluster| Ok(play(cluster, &[self]).await?.remove(0)))?;
        let mut request = "";
        for (number, (ours, theirs)) in (1..).zip(ktrial.lines().zip(kafka.lines())) {
            let difference = contrast("", &content(ours), &content(theirs));
            ensure!(difference.is_empty(), "line {number}, after {request}\n{difference}");
            request = ours;
        }
        outcome?;
        ensure!(ktrial.lines().count() == kafka.lines().count(), "its recording is out of date");
        Ok(())
    }
}

/// An answer's fields, or any other line as it is.
fn content(line: &str) -> Value {
    let answer = line.strip_prefix("< ").and_then(|json| serde_json::from_str(json).ok());
    answer.unwrap_or_else(|| line.into())
}

#[test]
fn three_brokers_answer_as_kafkas_did() {
    compare(&all()).unwrap();
    assert_eq!(fs::read_dir(folder()).unwrap().count(), all().len(), "a recording has no scenario");
}
