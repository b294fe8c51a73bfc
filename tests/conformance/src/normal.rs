//! Everything that is left out of the comparison, because it must differ.
//!
//! - Ids that a broker makes up become symbols, numbered as they appear: `p1` for a producer, `t1`
//!   for a topic, `c5~1` for a member. Requests use the symbols too.
//! - Names that start with `$` get a prefix, so that sequences can share a broker. What belongs to
//!   other sequences is dropped from listings.
//! - Times from a broker's clock become `"now"`.
//! - The fields in [`IGNORED`] and [`OF_THE_MACHINE`] are dropped.
//! - The text of an error is dropped, since clients only show it. An empty one is kept, because it
//!   displaces a client's own text, and so is any that comes with success.
//! - Lists are sorted, except those in [`ORDERED`], since Kafka's order is mostly that of a hash.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::records::EPOCH;
use crate::variant;

const IGNORED: [&str; 7] = [
    "batch_index_error_message",
    "cluster_id",
    "host",
    // A hash of topic ids, and a place in the controller's log.
    "metadata_hash",
    "finalized_features_epoch",
    "port",
    "throttle_time_ms",
];
/// These tell of a broker's disk, and of the controller's log and addresses.
const OF_THE_MACHINE: [&str; 6] =
    ["log_dir", "total_bytes", "usable_bytes", "current_voters", "observers", "nodes"];
const ORDERED: [&str; 3] = ["aborted_transactions", "records", "synonyms"];
const LISTINGS: [(&str, &str); 2] =
    [("transaction_states", "transactional_id"), ("groups", "group_id")];
const A_DAY_MS: i64 = 86_400_000;

pub(crate) struct Symbols {
    prefix: String,
    bound: BTreeMap<String, Value>,
}

impl Symbols {
    pub(crate) fn new(seed: u64) -> Self {
        Self { prefix: format!("s{seed}-"), bound: BTreeMap::new() }
    }

    pub(crate) fn name(&self, symbolic: &str) -> String {
        symbolic.replace('$', &self.prefix)
    }

    /// Which of an internal topic's partitions holds a group or transactional id.
    pub(crate) fn partition_of(&self, symbolic: &str, partitions: i32) -> i32 {
        let name = self.name(symbolic);
        let hash =
            name.bytes().fold(0i32, |hash, it| hash.wrapping_mul(31).wrapping_add(it.into()));
        hash.checked_abs().unwrap_or(0) % partitions
    }

    /// Turns a request's symbols into this broker's values.
    pub(crate) fn resolve(&self, field: &str, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, it)| self.resolve(name, it))
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.resolve(field, item)),
            Value::String(text) => {
                *value = match self.bound.get(text) {
                    Some(known) => known.clone(),
                    None if field.contains("producer_id") => (1i64 << 40).into(),
                    None if field == "topic_id" && !text.is_empty() => "abcdef".into(),
                    None => self.name(text).into(),
                };
            }
            _ => {}
        }
    }

    pub(crate) fn normalise(&mut self, field: &str, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                if fields.contains_key("current_voters") {
                    fields.retain(|name, _| name != "high_watermark" && name != "leader_epoch");
                }
                fields
                    .retain(|name, _| !IGNORED.iter().chain(&OF_THE_MACHINE).any(|it| it == name));
                // Kafka 3.9 goes on showing when the last transaction began.
                if variant::is_3_9()
                    && fields.get("transaction_state").is_some_and(|it| it == "Empty")
                {
                    fields.retain(|name, _| name != "transaction_start_time_ms");
                }
                let has_failed = fields.contains_key("error_code");
                fields.retain(|name, text| {
                    name != "error_message" || text == "" || !(has_failed || text.is_null())
                });
                fields.iter_mut().for_each(|(name, value)| self.normalise(name, value));
                fields.retain(|name, list| {
                    *list != Value::Array(Vec::new()) || LISTINGS.iter().all(|it| it.0 != name)
                });
            }
            Value::Array(items) => {
                if let Some((_, id)) = LISTINGS.iter().find(|(list, _)| *list == field) {
                    items.retain(|item| {
                        item[id].as_str().is_some_and(|id| id.starts_with(&self.prefix))
                            || item.get("error_code").is_some()
                    });
                }
                // Another sequence may let everyone see its topics.
                items.retain(|item| {
                    !item["name"].as_str().is_some_and(|name| self.is_foreign(name))
                });
                items.iter_mut().for_each(|item| self.normalise(field, item));
                if !ORDERED.contains(&field) {
                    items.sort_by_cached_key(Value::to_string);
                }
            }
            Value::Number(number) => match number.as_i64() {
                Some(1..) if field.ends_with("producer_id") => *value = self.symbol("p", value),
                Some(time) if (EPOCH + A_DAY_MS..2 * EPOCH).contains(&time) => {
                    *value = "now".into()
                }
                _ => {}
            },
            Value::String(text) => {
                const UUID_LEN: usize = 37;
                *value = match (field, text.len().checked_sub(UUID_LEN)) {
                    ("topic_id", _) => self.symbol("t", value),
                    ("member_id" | "leader", Some(client)) => {
                        let family = format!("{}~", &text[..client]);
                        self.symbol(&family, value)
                    }
                    _ => text.replace(&self.prefix, "$").into(),
                };
            }
            _ => {}
        }
    }

    fn is_foreign(&self, name: &str) -> bool {
        let seed = name.strip_prefix('s').and_then(|rest| rest.split_once('-'));
        seed.is_some_and(|(seed, _)| seed.parse::<u64>().is_ok()) && !name.starts_with(&self.prefix)
    }

    fn symbol(&mut self, family: &str, value: &Value) -> Value {
        let relatives = self.bound.iter().filter(|(symbol, _)| symbol.starts_with(family));
        let known = relatives.clone().find(|(_, bound)| *bound == value);
        let symbol = known
            .map_or(format!("{family}{}", relatives.count() + 1), |(symbol, _)| symbol.clone());
        self.bound.insert(symbol.clone(), value.clone());
        symbol.into()
    }
}
