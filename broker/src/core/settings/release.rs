//! The releases of Kafka that a cluster can answer as, and how their settings differ.

use super::definition::{FromSetting, Kind};
use crate::Error;

pub(crate) const RELEASE_SETTING: &str = "ktrial.kafka.version";

const REMOVED_TOPIC_SETTINGS: [&str; 3] = [
    "message.downconversion.enable",
    "message.format.version",
    "message.timestamp.difference.max.ms",
];
const LEAST_SEGMENT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Release {
    V3_9,
    V4_1,
}

impl Release {
    pub(crate) const LATEST: Self = Self::V4_1;
    pub(super) const KIND: Kind = Kind::OneOf(&["3.9", "4.1"]);

    /// The default of a broker setting, if it is not that of the latest release.
    pub(super) fn default_of(self, name: &str) -> Option<&'static str> {
        match (self, name) {
            (Self::V4_1, _) => None,
            (_, "group.consumer.migration.policy") => Some("disabled"),
            (_, "group.coordinator.append.linger.ms") => Some("10"),
            (_, "group.coordinator.rebalance.protocols") => Some("classic"),
            (_, "log.message.timestamp.after.max.ms") => Some("9223372036854775807"),
            (_, "node.id") => Some("-1"),
            (_, "transaction.version") => Some("0"),
            _ => None,
        }
    }

    pub(super) fn describes_for_topics(self, name: &str) -> bool {
        name != "internal.segment.bytes" && self.has_topic_setting(name)
    }

    /// Checks a topic setting that some release accepts.
    pub(crate) fn check_topic_setting(self, name: &str, value: &str) -> Result<(), Error> {
        if !self.has_topic_setting(name) {
            return Err(Error::refused(format!(
                "this release of Kafka has no topic setting {name}"
            )));
        }
        if self > Self::V3_9
            && name == "segment.bytes"
            && usize::from_setting(value.trim()) < LEAST_SEGMENT_BYTES
        {
            let expected = format!("a whole number from {LEAST_SEGMENT_BYTES} to {}", i32::MAX);
            return Err(Error::InvalidSetting { name: name.into(), value: value.into(), expected });
        }
        Ok(())
    }

    fn has_topic_setting(self, name: &str) -> bool {
        match self {
            Self::V3_9 => name != "internal.segment.bytes",
            Self::V4_1 => !REMOVED_TOPIC_SETTINGS.contains(&name),
        }
    }
}

impl FromSetting for Release {
    fn from_setting(value: &str) -> Self {
        if value == "3.9" { Self::V3_9 } else { Self::LATEST }
    }
}
