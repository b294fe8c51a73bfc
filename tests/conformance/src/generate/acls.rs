//! Requests that grant and take away the permissions of a sequence's user.

use serde_json::{Value, json};

use super::Generator;
use crate::session::{AS_ADMIN, GROUPS, TOPICS, TRANSACTIONAL_IDS};
use crate::transcript::Step;
use crate::variant::USER;

const TOPIC: i8 = 2;
const GROUP: i8 = 3;
const CLUSTER: i8 = 4;
const TRANSACTIONAL_ID: i8 = 5;
const ANY: i8 = 1;
const MATCH: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const ALL: i8 = 2;
const DENY: i8 = 2;
const ALLOW: i8 = 3;
/// A number that stands for nothing.
const UNKNOWN: i8 = 99;

/// The operations that requests need on each type of resource.
const OPERATIONS: [(i8, &[i8]); 4] = [
    (TOPIC, &[3, 4, 5, 6, 7, 8, 10, 11]),
    (GROUP, &[3, 6, 8, 10, 11]),
    (CLUSTER, &[5, 6, 7, 8, 9, 10, 11, 12]),
    (TRANSACTIONAL_ID, &[4, 8]),
];

impl Generator {
    /// Allows most operations, so that the sequence gets far before it is denied one.
    pub(super) fn first_acls(&mut self) -> Step {
        let mut creations = Vec::new();
        for (resource_type, operations) in OPERATIONS {
            let odds = if resource_type == CLUSTER { 2 } else { 8 };
            for &operation in operations {
                let (name, pattern_type) = match resource_type {
                    CLUSTER => ("kafka-cluster", LITERAL),
                    // With a wildcard, a listing would show other sequences' topics.
                    GROUP | TRANSACTIONAL_ID if self.rng.bool() => ("*", LITERAL),
                    _ => ("$", PREFIXED),
                };
                if !self.one_in(odds) {
                    creations.push(acl(resource_type, name, pattern_type, operation, ALLOW));
                }
            }
        }
        self.step("CreateAcls", json!({"creations": creations, AS_ADMIN: true}))
    }

    pub(super) fn acl_step(&mut self) -> Step {
        let as_admin = !self.one_in(5);
        match self.rng.u32(0..10) {
            0..5 => {
                let creations = [self.any_acl(), self.any_acl()];
                let creations = &creations[..self.rng.usize(1..=2)];
                self.step("CreateAcls", json!({"creations": creations, AS_ADMIN: as_admin}))
            }
            5..8 => {
                let filters = [self.any_filter(), self.any_filter()];
                let filters = &filters[..self.rng.usize(1..=2)];
                self.step("DeleteAcls", json!({"filters": filters, AS_ADMIN: as_admin}))
            }
            _ => {
                let mut filter = self.any_filter();
                filter[AS_ADMIN] = as_admin.into();
                self.step("DescribeAcls", filter)
            }
        }
    }

    fn any_acl(&mut self) -> Value {
        let (resource_type, operations) = self.pick(&OPERATIONS);
        let (name, pattern_type) = match resource_type {
            CLUSTER => ("kafka-cluster", LITERAL),
            _ if self.one_in(4) => ("$", PREFIXED),
            TOPIC => (self.partition().0, self.pick(&[LITERAL, LITERAL, PREFIXED])),
            GROUP => (self.pick(&GROUPS), LITERAL),
            _ => (self.pick(&TRANSACTIONAL_IDS), LITERAL),
        };
        let operation = if self.one_in(5) { ALL } else { self.pick(operations) };
        let mut acl = acl(resource_type, name, pattern_type, operation, self.pick(&[ALLOW, DENY]));
        if self.one_in(4) {
            let everyone = if resource_type == CLUSTER { "User:$other" } else { "User:*" };
            let (field, value) = self.pick(&[
                ("principal", json!(everyone)),
                ("principal", json!(everyone)),
                ("principal", json!("User:$other")),
                ("principal", json!(USER)),
                ("host", json!("192.0.2.1")),
                ("resource_name", json!("")),
                ("resource_name", json!("$other")),
                ("resource_pattern_type", json!(MATCH)),
                ("operation", json!(ANY)),
                ("operation", json!(UNKNOWN)),
            ]);
            acl[field] = value;
        }
        acl
    }

    /// It always names the user, so that it cannot pick another sequence's ACLs.
    fn any_filter(&mut self) -> Value {
        let (resource_type, operations) = self.pick(&OPERATIONS);
        let operation = self.pick(operations);
        let names = [Value::Null, Value::Null, json!("$"), json!(TOPICS[0]), json!(GROUPS[0])];
        json!({
            "resource_type_filter": self.pick(&[resource_type, resource_type, ANY]),
            "resource_name_filter": self.pick(&names),
            "pattern_type_filter": self.pick(&[ANY, ANY, MATCH, MATCH, LITERAL, PREFIXED]),
            "principal_filter": format!("User:{USER}"),
            "host_filter": self.mostly(Value::Null, json!(["*", "192.0.2.1"])),
            "operation": self.pick(&[operation, operation, operation, ANY]),
            "permission_type": self.pick(&[ANY, ALLOW, DENY, DENY]),
        })
    }
}

fn acl(
    resource_type: i8,
    name: &str,
    pattern_type: i8,
    operation: i8,
    permission_type: i8,
) -> Value {
    json!({
        "resource_type": resource_type,
        "resource_name": name,
        "resource_pattern_type": pattern_type,
        "principal": format!("User:{USER}"),
        "host": "*",
        "operation": operation,
        "permission_type": permission_type,
    })
}
