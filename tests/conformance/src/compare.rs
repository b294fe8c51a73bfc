//! Running a sequence on both brokers, and cutting a difference down to its cause.

use std::time::Duration;

use anyhow::Result;

use crate::generate::generate;
use crate::link::Broker;
use crate::session::Session;
use crate::transcript::{Step, Transcript};
use crate::{INSTANT, settings, variant};

const PAUSE: Duration = Duration::from_millis(40);
const LONG_PAUSE: Duration = Duration::from_millis(400);
/// Kafka keeps what a sequence did, so each further run takes its names from another seed.
const SEED_STRIDE: u64 = 1_000_000_000;

pub(crate) struct Comparison {
    /// It gives the names their prefix.
    pub(crate) seed: u64,
    pub(crate) ktrial: Transcript,
    pub(crate) kafka: Transcript,
}

/// Runs `work` on a new simulated ktrial.
pub(crate) fn on_ktrial<T>(
    brokers: u16,
    work: impl AsyncFnOnce(&Broker) -> Result<T>,
) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(async {
        let plan = settings::shared(brokers)
            .fold(variant::builder().brokers(brokers), |plan, (name, value)| plan.set(name, value));
        work(&Broker::Ktrial(Box::new(plan.simulate()?))).await
    })
}

pub(crate) fn replay_on_ktrial(steps: Vec<Step>, seed: u64) -> Result<Transcript> {
    on_ktrial(1, async |ktrial| {
        let mut session = Session::open(ktrial, seed, INSTANT).await?;
        for step in steps {
            session.take(step, None).await?;
        }
        session.close().await
    })
}

impl Comparison {
    /// A difference counts only if it shows again with longer pauses, since Kafka may just be slow.
    pub(crate) fn of_seed(address: &str, seed: u64) -> Result<Self> {
        let ktrial = on_ktrial(1, async |ktrial| generate(ktrial, seed).await)?;
        let first = Self { seed, kafka: replay_on_kafka(address, &ktrial, seed, PAUSE)?, ktrial };
        if first.difference().is_none() {
            return Ok(first);
        }
        Self::of_steps(address, first.ktrial.steps(), seed + SEED_STRIDE, LONG_PAUSE)
    }

    pub(crate) fn difference(&self) -> Option<usize> {
        self.ktrial.first_difference(&self.kafka)
    }

    /// Drops every step that the difference does not need.
    pub(crate) fn shrink(mut self, address: &str, mut seed: u64) -> Result<Self> {
        seed += SEED_STRIDE;
        for dropped in (0..self.difference().unwrap_or(0)).rev() {
            let Some(last) = self.difference().filter(|&last| dropped < last) else { continue };
            let mut steps = self.ktrial.steps()[..=last].to_vec();
            steps.remove(dropped);
            seed += SEED_STRIDE;
            let shorter = Self::of_steps(address, steps, seed, PAUSE)?;
            if shorter.difference() == Some(last - 1) {
                self = shorter;
            }
        }
        Ok(self)
    }

    /// The steps up to the first difference, and both answers to it.
    pub(crate) fn explain(&self) -> String {
        let Some(at) = self.difference() else { return String::new() };
        let agreed = Transcript(self.ktrial.0[..at].to_vec());
        let ((step, ours), (_, theirs)) = (&self.ktrial.0[at], &self.kafka.0[at]);
        let (ours, theirs) = (serde_json::json!(ours), serde_json::json!(theirs));
        format!(
            "{agreed}> {} {} {}\n{}",
            step.api,
            step.version,
            step.request,
            contrast("", &ours, &theirs)
        )
    }

    fn of_steps(address: &str, steps: Vec<Step>, seed: u64, pause: Duration) -> Result<Self> {
        let ktrial = replay_on_ktrial(steps, seed)?;
        Ok(Self { seed, kafka: replay_on_kafka(address, &ktrial, seed, pause)?, ktrial })
    }
}

/// It stops at the first difference, after which the two brokers are in different states.
fn replay_on_kafka(
    address: &str,
    ktrial: &Transcript,
    seed: u64,
    pause: Duration,
) -> Result<Transcript> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let kafka = Broker::Kafka(address.to_owned());
        let mut session = Session::open(&kafka, seed, pause).await?;
        for (step, expected) in &ktrial.0 {
            if session.take(step.clone(), Some(expected)).await? != expected {
                break;
            }
        }
        session.close().await
    })
}

/// The smallest parts in which two values differ.
pub(crate) fn contrast(path: &str, ours: &serde_json::Value, theirs: &serde_json::Value) -> String {
    use serde_json::Value::{Array, Object};

    match (ours, theirs) {
        _ if ours == theirs => String::new(),
        (Object(left), Object(right)) => {
            let names: std::collections::BTreeSet<_> = left.keys().chain(right.keys()).collect();
            names
                .into_iter()
                .map(|name| contrast(&format!("{path}/{name}"), &ours[name], &theirs[name]))
                .collect()
        }
        (Array(left), Array(right)) if left.len() == right.len() => (0..left.len())
            .map(|index| contrast(&format!("{path}/{index}"), &left[index], &right[index]))
            .collect(),
        _ => format!("! {path}\n!   ktrial {ours}\n!   Kafka  {theirs}\n"),
    }
}
