//! The settings by which a consumer comes to fetch from a follower (KIP-392).

use super::definition::{FromSetting, list_items};

/// The rack of each broker, in the order of their numbers.
#[derive(Clone, Debug)]
pub(crate) struct Racks(Vec<String>);

impl Racks {
    pub(super) fn at(&self, index: i32) -> Option<&str> {
        let rack = self.0.get(usize::try_from(index).ok()?)?;
        Some(rack.as_str()).filter(|rack| !rack.is_empty())
    }
}

impl FromSetting for Racks {
    fn from_setting(value: &str) -> Self {
        Self(list_items(value).map(str::to_owned).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReplicaSelector {
    Leader,
    RackAware,
}

impl FromSetting for ReplicaSelector {
    fn from_setting(value: &str) -> Self {
        match value {
            "org.apache.kafka.common.replica.RackAwareReplicaSelector" => Self::RackAware,
            _ => Self::Leader,
        }
    }
}
