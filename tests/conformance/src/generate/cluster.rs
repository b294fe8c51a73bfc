//! Requests that administer the cluster. None of them changes what another sequence sees.

use serde_json::{Value, json};

use super::Generator;
use crate::session::{GROUPS, TOPICS};
use crate::transcript::Step;
use crate::variant;

const BROKER: i8 = 4;
const GROUP: i8 = 32;

const GROUP_SETTINGS: [(&str, &[&str]); 4] = [
    ("consumer.heartbeat.interval.ms", &["6000", "15000", "100", "soon"]),
    ("consumer.session.timeout.ms", &["3600000", "1000"]),
    ("share.isolation.level", &["read_committed", "read_twice"]),
    ("no.such.setting", &["1"]),
];
const BROKER_SETTINGS: [(&str, &[&str]); 4] = [
    ("log.retention.bytes", &["1000000", "plenty"]),
    ("log.retention.hours", &["1"]),
    ("num.partitions", &["3"]),
    ("message.max.bytes", &["2000000", "-1"]),
];
const DESCRIBED_FOR_BROKER: [&str; 9] = [
    "broker.rack",
    "log.retention.hours",
    "log.retention.minutes",
    "log.retention.ms",
    "message.max.bytes",
    "node.id",
    "num.io.threads",
    "offset.metadata.max.bytes",
    "ssl.key.password",
];

impl Generator {
    pub(super) fn cluster_step(&mut self) -> Step {
        match self.rng.u32(0..12) {
            // Kafka's sizes count deleted records until their segment goes.
            0 if !self.has_deleted_records => {
                let topics = json!([{"topic": self.pick(&TOPICS), "partitions": [0, 2]}]);
                self.step("DescribeLogDirs", json!({"topics": topics}))
            }
            1 => {
                let topic = self.pick(&["__cluster_metadata", "__cluster_metadata", TOPICS[0]]);
                let topics = json!([{"topic_name": topic, "partitions": [{"partition_index": 0}]}]);
                self.step("DescribeQuorum", json!({"topics": topics}))
            }
            2 => {
                let types = self.pick(&[json!([4]), json!([4, 8, 16]), json!([3])]);
                self.step("ListConfigResources", json!({"resource_types": types}))
            }
            3 => {
                let feature =
                    self.pick(&["transaction.version", "group.version", "no.such.version"]);
                let update = json!({"feature": feature, "max_version_level": self.rng.i16(0..4), "upgrade_type": self.rng.i8(0..3)});
                let request = json!({"feature_updates": [update], "validate_only": true});
                self.step_in("UpdateFeatures", 1..=2, request)
            }
            4 | 5 => self.alter_quotas(),
            6 => {
                let user = json!({"entity_type": "user", "match_type": 0, "match": variant::USER});
                let client = json!({
                    "entity_type": self.mostly("client-id", json!(["ip", "user", "tenant"])),
                    "match_type": self.rng.i8(0..3),
                    "match": self.pick(&[Value::Null, Value::Null, json!("$client")]),
                });
                let components = &[user, client][..self.rng.usize(1..=2)];
                let request = json!({"components": components, "strict": self.rng.bool()});
                self.step("DescribeClientQuotas", request)
            }
            7 => {
                let resource = match self.rng.bool() || variant::is_3_9() {
                    true => {
                        json!({"resource_type": BROKER, "resource_name": self.mostly("1", json!(["", "7", "one"])), "configuration_keys": DESCRIBED_FOR_BROKER})
                    }
                    false => {
                        json!({"resource_type": GROUP, "resource_name": self.pick(&GROUPS), "configuration_keys": null})
                    }
                };
                self.step(
                    "DescribeConfigs",
                    json!({"resources": [resource], "include_synonyms": true}),
                )
            }
            8 => {
                let name = self.pick(&["", "1", "7"]);
                self.alter_settings(BROKER, name, &BROKER_SETTINGS, true)
            }
            9 if !variant::is_3_9() => {
                let name = self.pick(&GROUPS);
                self.alter_settings(GROUP, name, &GROUP_SETTINGS, false)
            }
            // Only an authorizer keeps other sequences' topics out of a listing.
            10 if variant::has_acls() => {
                self.step_in("Metadata", 1..=i16::MAX, json!({"topics": null}))
            }
            _ => self.acl_step(),
        }
    }

    fn alter_settings(
        &mut self,
        resource_type: i8,
        name: &str,
        settings: &[(&str, &[&str])],
        validate_only: bool,
    ) -> Step {
        let (setting, values) = self.pick(settings);
        let change = json!({"name": setting, "value": self.pick(values), "config_operation": self.pick(&[0, 0, 0, 1])});
        let resource =
            json!({"resource_type": resource_type, "resource_name": name, "configs": [change]});
        self.step(
            "IncrementalAlterConfigs",
            json!({"resources": [resource], "validate_only": validate_only}),
        )
    }

    /// The quotas are for a client id that nobody has, so Kafka throttles nobody.
    fn alter_quotas(&mut self) -> Step {
        let user = json!({"entity_type": "user", "entity_name": variant::USER});
        let client = json!({"entity_type": self.mostly("client-id", json!(["ip", "tenant"])), "entity_name": "$client"});
        let change = json!({
            "key": self.pick(&["producer_byte_rate", "request_percentage", "connection_creation_rate"]),
            "value": self.pick(&[1024.0, 1024.0, 0.5, 0.0]),
            "remove": self.one_in(4),
        });
        let entries = json!([{"entity": [user, client], "ops": [change]}]);
        let request = json!({"entries": entries, "validate_only": self.one_in(8)});
        self.step("AlterClientQuotas", request)
    }
}
