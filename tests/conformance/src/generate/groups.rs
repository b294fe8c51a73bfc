//! Requests of consumers: both group protocols, and offsets.
//!
//! A group has at most two members. With more, Kafka picks a new leader by a hash of random ids.

use serde_json::{Value, json};

use super::Generator;
use crate::session::{GROUPS, TOPICS};
use crate::transcript::Step;

/// The classic protocol's version 0 subscription to a topic `z`, and an empty assignment.
const SUBSCRIPTION: &str = "00000000000100017affffffff";
const OTHER_SUBSCRIPTION: &str = "000000000001000179ffffffff";
const ASSIGNMENT: &str = "000000000000ffffffff";
const TOO_LONG: &str = "longer than the limit";
/// No timer is to run out during a sequence, or for the rest of the run.
const TIMEOUT_MS: i32 = 86_400_000;

/// One member of each group: `$g` has the classic protocol, and `$h` that of KIP-848.
#[derive(Default)]
pub(super) struct Member {
    id: String,
    generation: i64,
    is_static: bool,
    /// The step that it waits on.
    blocked_at: Option<usize>,
    needs_sync: bool,
    epoch: i64,
    assignment: Option<Value>,
}

impl Generator {
    pub(super) fn group_step(&mut self, number: usize) -> Step {
        let who = self.pick(&[0, 0, 1]);
        let group = self.mostly(GROUPS[0], json!([GROUPS[1], "$unknown", ""]));
        match self.rng.u32(0..100) {
            0..30 if self.members[who].blocked_at.is_none() => {
                self.members[who].blocked_at = Some(number);
                if self.members[who].needs_sync != self.one_in(8) {
                    self.sync(who)
                } else {
                    self.join(who)
                }
            }
            0..36 => {
                let request = self.membership(who, "generation_id");
                self.step("Heartbeat", request)
            }
            36..40 => {
                let member = self.membership(who, "generation_id");
                let members = json!([{"member_id": member["member_id"], "group_instance_id": member["group_instance_id"]}]);
                self.step("LeaveGroup", json!({"group_id": member["group_id"], "member_id": member["member_id"], "members": members}))
            }
            40..62 => self.consumer_heartbeat(who),
            62..76 => {
                let mut request = json!({});
                self.add_commit_fields(&mut request, "generation_id_or_member_epoch");
                self.step("OffsetCommit", request)
            }
            76..86 => {
                let (name, _, index) = self.partition();
                let topics = json!([{"name": name, "partition_indexes": [index]}]);
                let (all, group) =
                    (self.one_in(3), if self.one_in(3) { GROUPS[1].into() } else { group });
                let topics = if all { Value::Null } else { topics };
                let groups = json!([{"group_id": group, "topics": topics}]);
                let request = json!({"group_id": group, "topics": topics, "groups": groups, "require_stable": self.rng.bool()});
                self.step_in("OffsetFetch", if all { 2 } else { 0 }..=i16::MAX, request)
            }
            86..90 => {
                let request =
                    json!({"groups": GROUPS, "include_authorized_operations": self.rng.bool()});
                self.step("DescribeGroups", request)
            }
            90..93 => self.step("ConsumerGroupDescribe", json!({"group_ids": GROUPS})),
            93 if self.one_in(4) => {
                let states =
                    self.pick(&[json!(["Stable"]), json!(["completingRebalance", "Reconciling"])]);
                self.step("ListGroups", json!({"states_filter": states}))
            }
            93..95 => {
                let kind = self.pick(&[0, 1]);
                self.step(
                    "FindCoordinator",
                    json!({"key": group, "key_type": kind, "coordinator_keys": [group]}),
                )
            }
            95..97 => {
                let group = self.pick(&[group, GROUPS[1].into()]);
                self.step("DeleteGroups", json!({"groups_names": [group]}))
            }
            _ => {
                let ((name, _, index), group) =
                    (self.partition(), self.pick(&[group, GROUPS[1].into()]));
                self.step("OffsetDelete", json!({"group_id": group, "topics": [{"name": name, "partitions": [{"partition_index": index}]}]}))
            }
        }
    }

    pub(super) fn learn_groups(
        &mut self,
        asked: usize,
        Step { api, request, .. }: &Step,
        answer: &Value,
    ) {
        let failed = answer.get("error_code").is_some();
        for (who, member) in self.members.iter_mut().enumerate() {
            if member.blocked_at.take_if(|at| *at == asked).is_some() {
                member.needs_sync = api == "JoinGroup" && !failed;
                member.generation = answer["generation_id"].as_i64().unwrap_or(member.generation);
                match answer["member_id"].as_str() {
                    Some(id) if id.contains('~') && (!failed || answer["error_code"] == 79) => {
                        member.id = id.to_owned()
                    }
                    _ if answer["error_code"] == 25 && request["member_id"] == member.id => {
                        member.id.clear()
                    }
                    _ => {}
                }
            }
            if api == "ConsumerGroupHeartbeat" && request["member_id"] == consumer_id(who) {
                member.epoch = answer["member_epoch"].as_i64().unwrap_or(0).max(0);
                let assigned = answer
                    .get("assignment")
                    .map(|it| it.get("topic_partitions").cloned().unwrap_or(json!([])));
                member.assignment = assigned.or(member.assignment.take());
            }
        }
    }

    /// The group, member and offset of a commit, from a member of either group or from outside.
    pub(super) fn add_commit_fields(&mut self, request: &mut Value, generation_field: &str) {
        let who = self.pick(&[0, 0, 1]);
        let member = match self.rng.u32(0..4) {
            0 => json!({"group_id": self.pick(&GROUPS)}),
            1 => {
                let epoch = self.members[who].epoch;
                json!({"group_id": GROUPS[1], "member_id": consumer_id(who), generation_field: self.mostly(epoch, json!([epoch - 1, epoch + 1]))})
            }
            _ if self.members[who].id.is_empty() => json!({"group_id": GROUPS[0]}),
            _ => self.membership(who, generation_field),
        };
        member
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| request[name] = value.clone());
        let (name, _, index) = self.partition();
        let partition = json!({
            "partition_index": index,
            "committed_offset": self.rng.i64(0..9),
            "committed_leader_epoch": self.pick(&[-1, 0]),
            "committed_metadata": self.mostly("", json!([null, "note", TOO_LONG])),
        });
        // Kafka creates a group for a commit whose every offset it refuses, and shows that to reads
        // only after its next write.
        let spare = (partition["committed_metadata"] == TOO_LONG)
            .then(|| json!({"partition_index": (index == 0) as i32}));
        let partitions = Vec::from_iter([partition].into_iter().chain(spare));
        request["topics"] = json!([{"name": name, "partitions": partitions}]);
    }

    fn membership(&mut self, who: usize, generation_field: &str) -> Value {
        let Member { id, generation, is_static, .. } = &self.members[who];
        let (id, generation, instance) =
            (id.clone(), *generation, is_static.then(|| format!("i{who}")));
        json!({
            "group_id": if self.one_in(30) { self.pick(&["$unknown", ""]) } else { GROUPS[0] },
            "member_id": self.mostly(id, json!(["stranger"])),
            "group_instance_id": instance,
            generation_field: self.mostly(generation, json!([generation - 1, generation + 1])),
        })
    }

    fn join(&mut self, who: usize) -> Step {
        if self.members[who].id.is_empty() {
            self.members[who].is_static = self.one_in(3);
        }
        let mut request = self.membership(who, "session_timeout_ms");
        let is_static = self.members[who].is_static;
        if is_static && self.one_in(4) {
            request["member_id"] = json!("");
        }
        let metadata = self.mostly(SUBSCRIPTION, json!([OTHER_SUBSCRIPTION]));
        let names = self.mostly(json!(["range"]), json!([["range", "sticky"], ["sticky"], []]));
        let protocols = names
            .as_array()
            .into_iter()
            .flatten()
            .map(|name| json!({"name": name, "metadata": metadata}));
        request["protocols"] = protocols.collect();
        request["protocol_type"] = self.mostly("consumer", json!(["connect", ""]));
        request["session_timeout_ms"] = self.mostly(TIMEOUT_MS, json!([1, i32::MAX]));
        request["rebalance_timeout_ms"] = json!(TIMEOUT_MS);
        self.step_in("JoinGroup", if is_static { 5 } else { 0 }..=i16::MAX, request)
    }

    fn sync(&mut self, who: usize) -> Step {
        let mut request = self.membership(who, "generation_id");
        let members = self.members.iter().take(if self.rng.u32(0..8) == 0 { 1 } else { 2 });
        request["assignments"] =
            members.map(|it| json!({"member_id": it.id, "assignment": ASSIGNMENT})).collect();
        request["protocol_type"] = self.mostly("consumer", json!([null, "connect"]));
        request["protocol_name"] = self.mostly("range", json!([null, "sticky"]));
        self.step("SyncGroup", request)
    }

    fn consumer_heartbeat(&mut self, who: usize) -> Step {
        let Member { epoch, assignment, .. } = &self.members[who];
        let (epoch, assignment) = (*epoch, assignment.clone());
        let epoch = self.mostly(epoch, json!([0, -1, -1, -2, -3, (epoch - 1).max(0), epoch + 1]));
        let mut request =
            json!({"group_id": GROUPS[1], "member_id": consumer_id(who), "member_epoch": epoch});
        if who == 1 {
            request["instance_id"] = json!("static");
        }
        if epoch == 0 {
            request["rebalance_timeout_ms"] = self.mostly(TIMEOUT_MS, json!([-1]));
            request["topic_partitions"] = self.mostly(json!([]), json!([null]));
            // The uniform assignor's choice between members depends on a hash.
            request["server_assignor"] = self.mostly("range", json!(["unheard"]));
        } else if !self.one_in(3) {
            request["topic_partitions"] = assignment.into();
        }
        if (epoch == 0) != self.one_in(8) {
            request["subscribed_topic_names"] =
                self.mostly(json!([TOPICS[0]]), json!([[TOPICS[2]], TOPICS, [TOPICS[1]]]));
        }
        self.step("ConsumerGroupHeartbeat", request)
    }
}

fn consumer_id(who: usize) -> String {
    format!("m{who}")
}
