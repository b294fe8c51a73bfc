//! A rule as data: a JSON object, or the same fields as `name=value,name=value`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::rule::{Action, Rule, Times};
use crate::core::api::{Api, Scope};
use crate::error::{Error, Result};
use crate::text::fields::Fields;

const FIELDS: &[&str] = &[
    "api",
    "client_id",
    "transactional_id",
    "group",
    "topic",
    "partition",
    "broker",
    "nonempty",
    "nth",
    "times",
    "action",
    "error",
    "ms",
    "after",
];

const ACTIONS: &[&str] = &[
    "error",
    "error_after_apply",
    "drop_request",
    "drop_response",
    "delay",
    "delay_response",
    "throttle",
    "hold",
    "hold_response",
    "hold_markers",
];

impl Rule {
    fn from_fields(mut fields: Fields) -> Result<Self> {
        let action = fields.choice("action", ACTIONS, |name| name)?;
        let action = match *action
            .ok_or_else(|| Error::field("action", format!("give one of {}", ACTIONS.join(", "))))?
        {
            "error" => Action::Error(fields.required("error")?),
            "error_after_apply" => Action::ErrorAfterApply(fields.required("error")?),
            "drop_request" => Action::DropRequest,
            "drop_response" => Action::DropResponse,
            "delay" => Action::Delay { ms: fields.required("ms")? },
            "delay_response" => Action::DelayResponse { ms: fields.required("ms")? },
            "throttle" => Action::Throttle { ms: fields.required("ms")? },
            "hold" => Action::Hold,
            "hold_response" => Action::HoldResponse,
            _ => Action::HoldMarkers { after: fields.optional("after")?.unwrap_or(0) },
        };
        let mut plain = Self::new(action);
        if fields.optional("nonempty")? == Some(true) {
            plain = plain.nonempty();
        }
        let rule = Self {
            api: fields.choice("api", Api::ALL, |api| api.name())?.copied().or(plain.api),
            client_id: fields.optional("client_id")?,
            transactional_id: fields.optional("transactional_id")?,
            group: fields.optional("group")?,
            scope: Scope {
                topic: fields.optional("topic")?,
                partition: fields.optional("partition")?,
            },
            broker: fields.optional("broker")?,
            nth: fields.optional("nth")?.unwrap_or(plain.nth),
            times: fields.optional("times")?.unwrap_or(plain.times),
            ..plain
        };
        fields.finish(&format!("action {}", rule.action.name()))?;
        rule.check()?;
        Ok(rule)
    }

    /// The fields that differ from their defaults.
    fn fields(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let parameter = match &self.action {
            Action::Error(name) | Action::ErrorAfterApply(name) => ("error", name.as_str().into()),
            Action::Delay { ms } | Action::DelayResponse { ms } | Action::Throttle { ms } => {
                ("ms", (*ms).into())
            }
            Action::HoldMarkers { after: after @ 1.. } => ("after", (*after).into()),
            _ => ("", Value::Null),
        };
        let times = match self.times {
            Times::Exactly(1) => Value::Null,
            Times::Exactly(times) => times.into(),
            Times::Forever => "forever".into(),
        };
        let fields: [(_, Value); _] = [
            ("api", self.api.map(Api::name).into()),
            ("client_id", self.client_id.clone().into()),
            ("transactional_id", self.transactional_id.clone().into()),
            ("group", self.group.clone().into()),
            ("topic", self.scope.topic.clone().into()),
            ("partition", self.scope.partition.into()),
            ("broker", self.broker.into()),
            ("nonempty", self.nonempty.then_some(true).into()),
            ("nth", (self.nth != 1).then_some(self.nth).into()),
            ("times", times),
            ("action", self.action.name().into()),
            parameter,
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null())
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_fields(Fields::parse(text, FIELDS)?)
    }
}

/// The short form, unless a name in the rule needs JSON's quoting.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let needs_quotes =
            |letter: char| letter == ',' || letter.is_whitespace() || letter.is_control();
        let mut pairs = Vec::new();
        for (name, value) in self.fields() {
            match value {
                Value::String(text) if text.contains(needs_quotes) => {
                    return f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?);
                }
                Value::String(text) => pairs.push(format!("{name}={text}")),
                other => pairs.push(format!("{name}={other}")),
            }
        }
        f.write_str(&pairs.join(","))
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields())
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Fields::new(Deserialize::deserialize(deserializer)?, FIELDS);
        fields.and_then(Self::from_fields).map_err(serde::de::Error::custom)
    }
}
