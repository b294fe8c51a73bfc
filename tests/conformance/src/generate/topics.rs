//! Requests that read and administer topics.

use serde_json::{Value, json};

use super::Generator;
use crate::records::EPOCH;
use crate::session::{AS_ADMIN, TOPICS};
use crate::transcript::Step;
use crate::variant;

const TOPIC: i8 = 2;

const SETTINGS: [(&str, &[&str]); 8] = [
    ("cleanup.policy", &["compact", "delete", "compact, delete", "shred"]),
    ("compression.type", &["producer", "uncompressed", "brotli"]),
    ("max.message.bytes", &["1000", " 2000 ", "-1"]),
    ("message.timestamp.type", &["LogAppendTime", "CreateTime"]),
    ("message.timestamp.before.max.ms", &["1000"]),
    ("min.cleanable.dirty.ratio", &["1", "0.25", "2"]),
    ("preallocate", &["FALSE", "perhaps"]),
    ("no.such.setting", &["1"]),
];

impl Generator {
    pub(super) fn first_topic(&mut self) -> Step {
        let topic = json!({"name": TOPICS[0], "num_partitions": 2, "replication_factor": 1});
        self.step_in("CreateTopics", 7..=7, json!({"topics": [topic], AS_ADMIN: true}))
    }

    pub(super) fn topic_step(&mut self) -> Step {
        let (existing, topic_id, index) = self.partition();
        let name = self.pick(&TOPICS);
        let validate_only = self.one_in(8);
        match self.rng.u32(0..100) {
            0..40 => self.read(),
            40..50 => {
                let mut topic = json!({
                    "name": self.mostly(name, json!(["$ bad", ".", ""])),
                    "num_partitions": self.mostly(1, json!([-1, 0, 2, 20_000])),
                    "replication_factor": self.mostly(1, json!([-1, 0, 2])),
                    "configs": self.settings(),
                });
                if self.one_in(8) {
                    let brokers = self.mostly(json!([1]), json!([[7], [1, 1], []]));
                    topic["assignments"] = json!([{"partition_index": self.mostly(0, json!([1])), "broker_ids": brokers}]);
                    (topic["num_partitions"], topic["replication_factor"]) =
                        (self.mostly(-1, json!([1])), json!(-1));
                }
                let topics = self.once_or_twice(topic);
                self.step("CreateTopics", json!({"topics": topics, "validate_only": validate_only}))
            }
            50..54 if !variant::may_delete_topics() => self.step_in(
                "DeleteTopics",
                0..=5,
                json!({"topic_names": ["$unknown"], "timeout_ms": 60_000}),
            ),
            50..54 => {
                let target = self.pick(&[
                    json!({"name": name}),
                    json!({"topic_id": topic_id}),
                    json!({"name": name, "topic_id": topic_id}),
                ]);
                let (topics, names) = (self.once_or_twice(target), self.once_or_twice(name.into()));
                self.step(
                    "DeleteTopics",
                    json!({"topics": topics, "topic_names": names, "timeout_ms": 60_000}),
                )
            }
            54..59 => {
                let assignments = self.pick(&[
                    Value::Null,
                    Value::Null,
                    json!([{"broker_ids": [1]}]),
                    json!([{"broker_ids": [7]}]),
                ]);
                let topic = json!({"name": existing, "count": self.rng.i32(1..5), "assignments": assignments});
                let topics = self.once_or_twice(topic);
                self.step(
                    "CreatePartitions",
                    json!({"topics": topics, "timeout_ms": 60_000, "validate_only": validate_only}),
                )
            }
            59..67 => {
                self.has_deleted_records = true;
                let partitions = json!([{"partition_index": index, "offset": self.rng.i64(-2..5)}]);
                self.step("DeleteRecords", json!({"topics": [{"name": existing, "partitions": partitions}], "timeout_ms": 60_000}))
            }
            67..78 => {
                let (incremental, mut configs) = (!self.one_in(3), self.settings());
                for config in configs.as_array_mut().into_iter().flatten().filter(|_| incremental) {
                    config["config_operation"] = self.pick(&[0, 0, 0, 1, 2, 3]).into();
                }
                let resource = json!({"resource_type": self.mostly(TOPIC, json!([0])), "resource_name": existing, "configs": configs});
                // Kafka never answers an AlterConfigs that has the same resource twice.
                let resources =
                    if incremental { self.once_or_twice(resource) } else { json!([resource]) };
                let request = json!({"resources": resources, "validate_only": validate_only});
                self.step(
                    if incremental { "IncrementalAlterConfigs" } else { "AlterConfigs" },
                    request,
                )
            }
            78..84 => {
                let keys = self
                    .mostly(json!([SETTINGS[0].0, SETTINGS[2].0, SETTINGS[5].0]), json!([null]));
                let resource = json!({"resource_type": TOPIC, "resource_name": self.mostly(existing, json!(["$ bad"])), "configuration_keys": keys});
                let include_synonyms = !keys.is_null() && self.rng.bool();
                self.step(
                    "DescribeConfigs",
                    json!({"resources": [resource], "include_synonyms": include_synonyms}),
                )
            }
            84..91 => {
                let topic = self.mostly(json!({"name": name}), json!([{"name": "$ bad"}]));
                let (topic, first) = if self.one_in(5) {
                    (json!({"name": null, "topic_id": topic_id}), 10)
                } else {
                    (topic, 0)
                };
                let request = json!({"topics": [topic], "include_topic_authorized_operations": self.rng.bool(), "include_cluster_authorized_operations": self.rng.bool()});
                self.step_in("Metadata", first..=i16::MAX, request)
            }
            91..97 => {
                let topics = TOPICS.map(|name| json!({"name": name}));
                let request =
                    json!({"topics": topics, "response_partition_limit": self.rng.i32(0..4)});
                let cursor = json!({"topic_name": self.mostly(name, json!(["$z"])), "partition_index": self.rng.i32(-1..3)});
                let mut step = self.step("DescribeTopicPartitions", request);
                step.request["cursor"] = if self.rng.bool() { cursor } else { Value::Null };
                step
            }
            _ => {
                let request = json!({"include_cluster_authorized_operations": self.rng.bool(), "endpoint_type": self.pick(&[1, 1, 2, 3])});
                self.step("DescribeCluster", request)
            }
        }
    }

    pub(super) fn read(&mut self) -> Step {
        let ((name, topic_id, index), level) = (self.partition(), self.pick(&[0, 1, 1]));
        let epoch = self.mostly(-1, json!([0, 1]));
        match self.rng.u32(0..10) {
            0..5 => {
                let partition = json!({
                    "partition": index,
                    "fetch_offset": self.pick(&[0, 0, 0, 1, 2, 3, 5, 8, -1]),
                    "current_leader_epoch": epoch,
                    "last_fetched_epoch": self.mostly(-1, json!([0, 1])),
                    "partition_max_bytes": self.pick(&[1 << 20, 1 << 20, 200, 1]),
                });
                let topics =
                    json!([{"topic": name, "topic_id": topic_id, "partitions": [partition]}]);
                self.step("Fetch", json!({"isolation_level": level, "topics": topics}))
            }
            5..9 => {
                let timestamp =
                    self.pick(&[-1, -1, -2, -3, -4, -5, 0, EPOCH + 11, EPOCH + 30, EPOCH + 99]);
                // Kafka's newest record may be one that has been deleted.
                let timestamp =
                    if timestamp == -3 && self.has_deleted_records { -1 } else { timestamp };
                let partition = json!({"partition_index": index, "timestamp": timestamp, "current_leader_epoch": epoch});
                let topics = json!([{"name": name, "partitions": self.once_or_twice(partition)}]);
                // In version 0, Kafka answers a timestamp with the starts of segments.
                let oldest = if timestamp == -1 || timestamp == -2 { 0 } else { 1 };
                self.step_in("ListOffsets", oldest..=i16::MAX, json!({"replica_id": -1, "isolation_level": level, "timeout_ms": 30_000, "topics": topics}))
            }
            _ => {
                let partitions = json!([{"partition": index, "current_leader_epoch": epoch, "leader_epoch": self.rng.i32(-1..2)}]);
                self.step(
                    "OffsetForLeaderEpoch",
                    json!({"topics": [{"topic": name, "partitions": partitions}]}),
                )
            }
        }
    }

    pub(super) fn learn_topics(&mut self, answer: &Value) {
        for topic in answer["topics"].as_array().into_iter().flatten() {
            if let Some((name, id)) = topic["name"].as_str().zip(topic.get("topic_id")) {
                self.topic_ids.insert(name.to_owned(), id.clone());
            }
        }
    }

    fn settings(&mut self) -> Value {
        let setting = |_| {
            let (name, values) = self.pick(&SETTINGS);
            let value = self.pick(values);
            json!({"name": name, "value": self.mostly(value, json!([null]))})
        };
        [(); 2].map(setting).into_iter().take(self.rng.usize(0..3)).collect()
    }

    fn once_or_twice(&mut self, item: Value) -> Value {
        vec![item; if self.one_in(20) { 2 } else { 1 }].into()
    }
}
