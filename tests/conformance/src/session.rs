//! One sequence against one broker.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::link::{Broker, CLOSED, Link};
use crate::normal::Symbols;
use crate::transcript::{Answers, Step, Transcript};
use crate::variant;

pub(crate) const TOPICS: [&str; 3] = ["$a", "$b", "$c"];
pub(crate) const TRANSACTIONAL_IDS: [&str; 2] = ["$x", "$y"];
pub(crate) const GROUPS: [&str; 2] = ["$g", "$h"];

/// A request that has this field set is sent as the super user.
pub(crate) const AS_ADMIN: &str = "as_admin";

/// The answer to a request that gets none.
const SILENT: &str = "silent";
const INTERNAL_PARTITIONS: i32 = 50;
/// Only a failure waits this long.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Session<'a> {
    broker: &'a Broker,
    /// A connection for each user.
    links: BTreeMap<String, Link>,
    symbols: Symbols,
    /// How long to give a request that should stay unanswered.
    pause: Duration,
    waiting: BTreeMap<usize, JoinHandle<Result<Value>>>,
    /// Each id's partition of its internal topic, and where that ended at the start.
    shards: Vec<(&'static str, &'static str, i32, Value)>,
    pub(crate) transcript: Transcript,
}

impl<'a> Session<'a> {
    pub(crate) async fn open(broker: &'a Broker, seed: u64, pause: Duration) -> Result<Self> {
        let (links, symbols) = (BTreeMap::new(), Symbols::new(seed));
        let (waiting, shards, transcript) = Default::default();
        let mut session = Self { broker, links, symbols, pause, waiting, shards, transcript };
        // Producer id 0 cannot be told from a field that is not set.
        session.call("InitProducerId", 0, json!({"transactional_id": null})).await?;
        let ids = TRANSACTIONAL_IDS.map(|id| ("__transaction_state", id));
        for (topic, id) in ids.into_iter().chain(GROUPS.map(|id| ("__consumer_offsets", id))) {
            let shard = session.symbols.partition_of(id, INTERNAL_PARTITIONS);
            let end = session.end_offset(topic, shard).await?;
            session.shards.push((id, topic, shard, end));
        }
        Ok(session)
    }

    /// `expected` is what ktrial answered, which tells how long to wait for Kafka.
    pub(crate) async fn take(
        &mut self,
        step: Step,
        expected: Option<&Answers>,
    ) -> Result<&Answers> {
        let number = self.transcript.0.len();
        let mut request = step.request.clone();
        self.symbols.resolve("", &mut request);
        let as_admin = request.as_object_mut().and_then(|fields| fields.remove(AS_ADMIN));
        let is_user = variant::has_acls() && as_admin != Some(true.into());
        let user = &self.symbols.name(if is_user { variant::USER } else { variant::ADMIN });
        let mut answers = Answers::new();
        // No two steps share a millisecond, so the broker's timestamps order them alike.
        sleep(Duration::from_millis(1)).await;
        match step.api.as_str() {
            "Logs" => _ = answers.insert(number, self.read_logs().await?),
            // These may wait for other members. The client id becomes part of a new member's id.
            "JoinGroup" | "SyncGroup" => {
                let (mut link, Step { api, version, .. }) =
                    (self.broker.connect_as(user).await?, step.clone());
                let call =
                    async move { link.call(&format!("c{number}"), &api, version, &request).await };
                self.waiting.insert(number, tokio::spawn(call));
            }
            // Kafka verifies the writes of different clients in one batch, and then answers them
            // all in the first one's dialect.
            api @ ("Produce" | "TxnOffsetCommit") if matches!(self.broker, Broker::Kafka(_)) => {
                static VERIFYING: Mutex<()> = Mutex::const_new(());
                let _alone = VERIFYING.lock().await;
                answers.insert(number, self.call_as(user, api, step.version, request).await?);
            }
            api => {
                _ = answers.insert(number, self.call_as(user, api, step.version, request).await?)
            }
        }
        self.settle(&step.api).await?;
        if self
            .waiting
            .keys()
            .any(|asked| expected.is_none_or(|it| *asked == number && !it.contains_key(asked)))
        {
            sleep(self.pause).await;
        }
        for (asked, mut call) in std::mem::take(&mut self.waiting) {
            let due = expected.is_some_and(|expected| expected.contains_key(&asked));
            match timeout(if due { PATIENCE } else { Duration::ZERO }, &mut call).await {
                Ok(answer) => _ = answers.insert(asked, answer??),
                Err(_) => _ = self.waiting.insert(asked, call),
            }
        }
        answers.values_mut().for_each(|answer| self.symbols.normalise("", answer));
        self.transcript.0.push((step, answers));
        Ok(&self.transcript.0[number].1)
    }

    /// Deletes the topics, so that Kafka does not fill up.
    pub(crate) async fn close(mut self) -> Result<Transcript> {
        self.waiting.values().for_each(JoinHandle::abort);
        let names = TOPICS.map(|topic| self.symbols.name(topic));
        if variant::may_delete_topics() {
            self.call("DeleteTopics", 5, json!({"topic_names": names, "timeout_ms": 60_000}))
                .await?;
        }
        Ok(self.transcript)
    }

    async fn call(&mut self, api: &str, version: i16, request: Value) -> Result<Value> {
        self.call_as(variant::ADMIN, api, version, request).await
    }

    /// For a request whose answer is needed, so that a closed or silent connection is an error.
    async fn ask(&mut self, api: &str, version: i16, request: Value) -> Result<Value> {
        let answer = self.call(api, version, request).await?;
        ensure!(answer.is_object(), "{api} got no answer: {answer}");
        Ok(answer)
    }

    async fn call_as(
        &mut self,
        user: &str,
        api: &str,
        version: i16,
        request: Value,
    ) -> Result<Value> {
        let mut link = match self.links.remove(user) {
            Some(link) => link,
            None => self.broker.connect_as(user).await?,
        };
        let answer = timeout(PATIENCE, link.call("test", api, version, &request)).await;
        let answer = answer.unwrap_or_else(|_| Ok(SILENT.into()))?;
        if answer != CLOSED && answer != SILENT {
            self.links.insert(user.to_owned(), link);
        }
        Ok(answer)
    }

    /// Waits for what Kafka does after it has answered, and ktrial before.
    async fn settle(&mut self, api: &str) -> Result<()> {
        match (self.broker, api) {
            (Broker::Ktrial(_), _) => Ok(()),
            (_, "EndTxn" | "InitProducerId") => {
                let ids =
                    json!({"transactional_ids": TRANSACTIONAL_IDS.map(|id| self.symbols.name(id))});
                self.poll(("DescribeTransactions", 0, ids), |states| !states.contains("Prepare"))
                    .await
            }
            (
                _,
                "AlterClientQuotas"
                | "CreateAcls"
                | "DeleteAcls"
                | "CreateTopics"
                | "CreatePartitions"
                | "DeleteTopics"
                | "AlterConfigs"
                | "IncrementalAlterConfigs",
            ) => {
                // The broker shows a change before it has acted on it, but acts before it shows the next.
                self.pass_a_change_through_the_controller().await?;
                self.pass_a_change_through_the_controller().await
            }
            _ => Ok(()),
        }
    }

    async fn pass_a_change_through_the_controller(&mut self) -> Result<()> {
        let name = self.symbols.name("$fence");
        let describe = json!({"components": [{"entity_type": "user", "match": name}]});
        let before = self.call("DescribeClientQuotas", 0, describe.clone()).await?.to_string();
        let value = if before.contains("1800001") { 1_800_002 } else { 1_800_001 };
        let entity = json!([{"entity_type": "user", "entity_name": name}]);
        let change = json!({"entries": [{"entity": entity, "ops": [{"key": "producer_byte_rate", "value": value}]}]});
        self.call("AlterClientQuotas", 0, change).await?;
        self.poll(("DescribeClientQuotas", 0, describe), |quotas| {
            quotas.contains(&value.to_string())
        })
        .await
    }

    async fn poll(
        &mut self,
        (api, version, request): (&str, i16, Value),
        done: impl Fn(&str) -> bool,
    ) -> Result<()> {
        // A transaction whose marker is fenced never settles, on either broker.
        let deadline = Instant::now() + PATIENCE / 4;
        while !done(&self.call(api, version, request.clone()).await?.to_string())
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(3)).await;
        }
        Ok(())
    }

    async fn end_offset(&mut self, topic: &str, shard: i32) -> Result<Value> {
        let partitions = json!([{"partition_index": shard, "timestamp": -1}]);
        let request =
            json!({"replica_id": -1, "topics": [{"name": topic, "partitions": partitions}]});
        Ok(self.ask("ListOffsets", 1, request).await?["topics"][0]["partitions"][0]["offset"]
            .take())
    }

    /// The records of each id, in order, from the partition that Kafka's hash gives it.
    async fn read_logs(&mut self) -> Result<Value> {
        let mut logs: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for (id, topic, shard, start) in self.shards.clone() {
            let partitions = json!([{"partition": shard, "fetch_offset": start, "partition_max_bytes": i32::MAX}]);
            let mut fetched = self
                .ask("Fetch", 4, json!({"topics": [{"topic": topic, "partitions": partitions}]}))
                .await?;
            let (batches, name) =
                (fetched["responses"][0]["partitions"][0]["records"].take(), self.symbols.name(id));
            let entries = batches.as_array().into_iter().flatten().flat_map(|batch| {
                let entries = batch["entries"].as_array().into_iter().flatten();
                entries.map(|entry| json!({"entry": entry, "producer_id": batch["producer_id"]}))
            });
            let is_ours = |it: &Value| {
                it["entry"]["key"].as_object().is_some_and(|key| key.values().any(|it| *it == name))
            };
            // Kafka orders the records of one request by a hash, so only each key's order counts.
            for mut record in entries.filter(is_ours) {
                self.symbols.normalise("", &mut record);
                let entry = &record["entry"];
                let key = format!("{} {}", entry["type"], entry["key"]).replace('"', "");
                let value = json!({"producer_id": record["producer_id"], "value": entry["value"]});
                logs.entry(key).or_default().push(value);
            }
        }
        Ok(logs.into_iter().map(|(key, values)| (key, json!({"records": values}))).collect())
    }
}
