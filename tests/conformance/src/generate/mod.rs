//! Making up a sequence. Each request is drawn from what ktrial has answered so far, so that most
//! are valid and the rest are wrong by a little.

mod acls;
mod cluster;
mod groups;
mod producers;
mod topics;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::link::Broker;
use crate::session::{Session, TOPICS};
use crate::transcript::{Step, Transcript};
use crate::variant;

struct Generator {
    rng: Rng,
    versions: BTreeMap<String, RangeInclusive<i16>>,
    topic_ids: BTreeMap<String, Value>,
    has_deleted_records: bool,
    writers: [producers::Writer; 3],
    members: [groups::Member; 2],
}

/// How often a sequence of each theme draws from producers, groups and topics.
const THEMES: [[u32; 3]; 4] = [[20, 1, 2], [20, 5, 3], [3, 20, 1], [5, 2, 12]];

pub(crate) async fn generate(ktrial: &Broker, seed: u64) -> Result<Transcript> {
    let mut session = Session::open(ktrial, seed, crate::INSTANT).await?;
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        versions: served_versions(ktrial).await?,
        topic_ids: BTreeMap::new(),
        has_deleted_records: false,
        writers: Default::default(),
        members: Default::default(),
    };
    let [producers, groups, topics] = THEMES[seed as usize % THEMES.len()];
    for number in 0..generator.rng.usize(20..70) {
        let draw = generator.rng.u32(0..producers + groups + topics);
        let step = match number {
            0 => generator.first_topic(),
            1 if variant::has_acls() => generator.first_acls(),
            _ if variant::has_acls() && generator.one_in(7) => generator.acl_step(),
            _ if (variant::has_acls() || variant::is_3_9()) && generator.one_in(8) => {
                generator.cluster_step()
            }
            _ if draw < producers => generator.producer_step(),
            _ if draw < producers + groups => generator.group_step(number),
            _ => generator.topic_step(),
        };
        for (asked, answer) in session.take(step, None).await?.clone() {
            let step = &session.transcript.0[asked].0;
            generator.learn_topics(&answer);
            generator.learn_producers(step, &answer);
            generator.learn_groups(asked, step, &answer);
        }
    }
    for step in generator.closing_steps() {
        session.take(step, None).await?;
    }
    session.close().await
}

async fn served_versions(ktrial: &Broker) -> Result<BTreeMap<String, RangeInclusive<i16>>> {
    let answer = ktrial.connect().await?.call("test", "ApiVersions", 0, &json!({})).await?;
    let served = answer["api_keys"].as_array().into_iter().flatten().filter_map(|api| {
        let number = |name: &str| api[name].as_i64().unwrap_or(0) as i16;
        let name = ktrial_wire::messages::ApiKey::try_from(number("api_key")).ok()?;
        Some((format!("{name:?}"), number("min_version")..=number("max_version")))
    });
    Ok(served.collect())
}

impl Generator {
    /// A request in any of its versions.
    fn step(&mut self, api: &str, request: Value) -> Step {
        self.step_in(api, 0..=i16::MAX, request)
    }

    fn step_in(&mut self, api: &str, wanted: RangeInclusive<i16>, request: Value) -> Step {
        let served = self.versions.get(api).cloned().unwrap_or(0..=0);
        // An older release may have none of the wanted versions.
        let newest = *served.end().min(wanted.end());
        let version = self.rng.i16(newest.min(*served.start().max(wanted.start()))..=newest);
        Step { api: api.to_owned(), version, request }
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(0..odds) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// `usual`, or now and then one of the `others`.
    fn mostly(&mut self, usual: impl Into<Value>, others: Value) -> Value {
        match others.as_array() {
            Some(others) if self.one_in(14) => self.pick(others),
            _ => usual.into(),
        }
    }

    /// A topic, its id and a partition, which nearly always exist.
    fn partition(&mut self) -> (&'static str, Value, i32) {
        let topic = if self.one_in(10) { self.pick(&TOPICS) } else { TOPICS[0] };
        let id = self.topic_ids.get(topic).cloned().unwrap_or(json!("unknown"));
        (topic, id, if self.one_in(25) { 2 } else { self.pick(&[0, 0, 1]) })
    }

    fn closing_steps(&mut self) -> Vec<Step> {
        let partitions =
            [0, 1].map(|index| json!({"partition": index, "partition_max_bytes": 1 << 20}));
        let fetch = |level| json!({"isolation_level": level, "topics": [{"topic": TOPICS[0], "partitions": partitions}]});
        let producers = json!({"topics": [{"name": TOPICS[0], "partition_indexes": [0, 1]}]});
        let mut steps = vec![
            self.step_in("Fetch", 12..=12, fetch(1)),
            self.step("DescribeProducers", producers),
        ];
        // The internal topics always hold the records of the latest release.
        if !variant::is_3_9() {
            steps.push(self.step("Logs", json!({})));
        }
        steps
    }
}
