//! Requests of producers: plain, idempotent and transactional.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Generator;
use crate::session::{GROUPS, TRANSACTIONAL_IDS};
use crate::transcript::{Step, error_codes};

const FLAWS: [&str; 11] = [
    "append time",
    "base offset",
    "checksum",
    "control",
    "count",
    "cut",
    "future",
    "gaps",
    "large",
    "magic",
    "max timestamp",
];

/// The first two have transactional ids, and the third is only idempotent.
#[derive(Default)]
pub(super) struct Writer {
    /// Its producer id and epoch, now and before.
    identities: Vec<(Value, i64)>,
    version_2: bool,
    next_sequences: BTreeMap<String, i64>,
    added: Vec<(String, i64)>,
    sent: Vec<Step>,
}

impl Generator {
    pub(super) fn producer_step(&mut self) -> Step {
        let who = self.pick(&[0, 0, 0, 0, 1, 1, 2]);
        if self.writers[who].identities.is_empty() && !self.one_in(10) {
            self.writers[who].version_2 = self.rng.bool();
            return self.initialise(who);
        }
        let step = match self.rng.u32(0..if who == 2 { 46 } else { 100 }) {
            0..34 => self.produce(who),
            34..39 if !self.writers[who].sent.is_empty() => {
                let sent = &self.writers[who].sent;
                return sent[sent.len() - 1 - self.rng.usize(..sent.len().min(8))].clone();
            }
            34..42 => self.initialise(who),
            42..46 => return self.inspect_producers(),
            46..54 => self.add_partitions(who),
            54..60 => {
                let mut request = self.claim(who);
                request["group_id"] = self.mostly(GROUPS[0], json!([GROUPS[1]]));
                self.step("AddOffsetsToTxn", request)
            }
            60..70 => {
                let mut request = self.claim(who);
                self.add_commit_fields(&mut request, "generation_id");
                let versions = self.versions_for(who, 5);
                self.step_in("TxnOffsetCommit", versions, request)
            }
            70..92 => {
                let mut request = self.claim(who);
                request["committed"] = json!(!self.one_in(3));
                let versions = self.versions_for(who, 5);
                self.step_in("EndTxn", versions, request)
            }
            92..94 => self.write_marker(who),
            _ => return self.inspect_producers(),
        };
        self.writers[who].sent.push(step.clone());
        step
    }

    pub(super) fn learn_producers(&mut self, Step { api, request, .. }: &Step, answer: &Value) {
        let who = TRANSACTIONAL_IDS.iter().position(|id| {
            request["transactional_id"] == *id || request["v3_and_below_transactional_id"] == *id
        });
        let writer = &mut self.writers[who.unwrap_or(2)];
        if !error_codes(answer).is_empty() {
            return;
        }
        match api.as_str() {
            "InitProducerId" | "EndTxn" => {
                writer.added.clear();
                if answer["producer_id"].is_string() {
                    let epoch = answer["producer_epoch"].as_i64().unwrap_or(0);
                    writer.identities.push((answer["producer_id"].clone(), epoch));
                    writer.next_sequences.clear();
                }
            }
            "AddPartitionsToTxn" => {
                let topic = &request["v3_and_below_topics"][0];
                let indexes =
                    topic["partitions"].as_array().into_iter().flatten().filter_map(Value::as_i64);
                writer.added.extend(indexes.map(|index| (topic["name"].to_string(), index)));
            }
            "Produce" => {
                let (topic, data) =
                    (&request["topic_data"][0], &request["topic_data"][0]["partition_data"][0]);
                let batch = &data["records"][0];
                if let Some((first, values)) =
                    batch["sequence"].as_i64().zip(batch["values"].as_array())
                {
                    let next = (first + values.len() as i64) % (1 << 31);
                    writer
                        .next_sequences
                        .insert(format!("{}{}", topic["name"], data["index"]), next);
                }
            }
            _ => {}
        }
    }

    /// The versions of the writer's protocol, or now and then of both.
    fn versions_for(&mut self, who: usize, first_of_2: i16) -> std::ops::RangeInclusive<i16> {
        let first = if first_of_2 == 12 { 3 } else { 0 };
        match (self.one_in(20), self.writers[who].version_2) {
            (true, _) => first..=i16::MAX,
            (_, true) => first_of_2..=i16::MAX,
            (_, false) => first..=first_of_2 - 1,
        }
    }

    /// Who the writer is, was, or never was.
    fn claim(&mut self, who: usize) -> Value {
        let back = if self.one_in(10) { self.rng.usize(1..3) } else { 0 };
        let known = self.writers[who].identities.iter().rev().nth(back).cloned();
        let (id, epoch) =
            known.or(self.writers[who].identities.last().cloned()).unwrap_or((json!("p0"), 0));
        let epoch = if self.one_in(30) { epoch + 1 } else { epoch };
        let name = TRANSACTIONAL_IDS.get(who).copied();
        let name = if name.is_some() && self.one_in(40) {
            Some(self.pick(&["$x", "$y", ""]))
        } else {
            name
        };
        json!({"transactional_id": name, "producer_id": id, "producer_epoch": epoch})
    }

    fn initialise(&mut self, who: usize) -> Step {
        let fresh = self.writers[who].identities.is_empty() || self.one_in(2);
        let mut request = if fresh {
            json!({"transactional_id": TRANSACTIONAL_IDS.get(who)})
        } else {
            self.claim(who)
        };
        request["transaction_timeout_ms"] = self.mostly(600_000, json!([0, 900_000, 900_001]));
        if self.one_in(40) {
            request["producer_epoch"] = json!(self.pick(&[-1, 0]));
        }
        self.step("InitProducerId", request)
    }

    fn add_partitions(&mut self, who: usize) -> Step {
        let (claim, (name, _, index)) = (self.claim(who), self.partition());
        let topics = json!([{"name": name, "partitions": if self.one_in(2) { json!([index]) } else { json!([0, 1]) }}]);
        if self.one_in(10) {
            let mut transaction = claim;
            (transaction["topics"], transaction["verify_only"]) = (topics, self.rng.bool().into());
            return self.step_in(
                "AddPartitionsToTxn",
                4..=i16::MAX,
                json!({"transactions": [transaction]}),
            );
        }
        let fields = claim
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (format!("v3_and_below_{name}"), value.clone()));
        let request = fields.chain([("v3_and_below_topics".to_owned(), topics)]).collect();
        self.step_in("AddPartitionsToTxn", 0..=3, request)
    }

    fn produce(&mut self, who: usize) -> Step {
        let (name, topic_id, index) = self.partition();
        let writer = &self.writers[who];
        let unregistered = who < 2
            && !writer.version_2
            && !writer.added.contains(&(json!(name).to_string(), index.into()));
        let next =
            writer.next_sequences.get(&format!("{}{index}", json!(name))).copied().unwrap_or(0);
        if unregistered && !self.one_in(6) {
            return self.add_partitions(who);
        }
        let claim = self.claim(who);
        let values: Vec<_> = (0..self.rng.usize(1..4))
            .map(|_| self.mostly("k=v", json!(["keyless", "k="])))
            .collect();
        let mut batch = json!({"values": values, "time": self.rng.i64(0..5) * 10});
        if who < 2 || !self.one_in(3) {
            (batch["producer_id"], batch["epoch"]) =
                (claim["producer_id"].clone(), claim["producer_epoch"].clone());
            batch["sequence"] = self.mostly(
                next,
                json!([0, (next + 1) & 0x7fff_ffff, (next - 1).max(0), i32::MAX - 1, -1]),
            );
            batch["transactional"] = json!((who < 2) != self.one_in(30));
        }
        if self.one_in(3) {
            batch["codec"] = self.pick(&["gzip", "snappy", "lz4", "zstd"]).into();
        }
        if self.one_in(if who == 2 { 4 } else { 25 }) {
            batch["flaw"] = self.pick(&FLAWS).into();
        }
        let records = if self.one_in(60) {
            self.pick(&[json!([batch, batch]), json!([])])
        } else {
            json!([batch])
        };
        let mut data = vec![json!({"index": index, "records": records})];
        if self.one_in(12) {
            data.push(json!({"index": 1 - index.min(1), "records": [batch]}));
        }
        let request = json!({
            "transactional_id": claim["transactional_id"],
            "acks": self.mostly(-1, json!([1, 1, 2])),
            "timeout_ms": 30_000,
            "topic_data": [{"name": name, "topic_id": topic_id, "partition_data": data}],
        });
        let versions = self.versions_for(who, 12);
        self.step_in("Produce", versions, request)
    }

    /// As `kafka-transactions.sh abort` does.
    fn write_marker(&mut self, who: usize) -> Step {
        let (claim, (name, _, index)) = (self.claim(who), self.partition());
        let marker = json!({
            "producer_id": claim["producer_id"],
            "producer_epoch": claim["producer_epoch"],
            "coordinator_epoch": self.pick(&[0, 0, -1]),
            "topics": [{"name": name, "partition_indexes": [index]}],
        });
        // An epoch that the coordinator has not reached would fence its own markers for good.
        let known = self.writers[who].identities.iter().any(|(id, epoch)| {
            (id, *epoch) == (&claim["producer_id"], claim["producer_epoch"].as_i64().unwrap_or(0))
        });
        if known {
            self.step("WriteTxnMarkers", json!({"markers": [marker]}))
        } else {
            self.inspect_producers()
        }
    }

    fn inspect_producers(&mut self) -> Step {
        let (name, _, index) = self.partition();
        match self.rng.u32(0..8) {
            0..2 => self.step(
                "DescribeProducers",
                json!({"topics": [{"name": name, "partition_indexes": [index]}]}),
            ),
            2..4 => {
                self.step("DescribeTransactions", json!({"transactional_ids": TRANSACTIONAL_IDS}))
            }
            4 => {
                let states =
                    self.pick(&[json!([]), json!(["Ongoing"]), json!(["Empty", "Unheard"])]);
                let producers = self.pick(&[json!(["p1"]), json!(["p1", "p2"])]);
                self.step(
                    "ListTransactions",
                    json!({"state_filters": states, "producer_id_filters": producers}),
                )
            }
            _ => self.read(),
        }
    }
}
