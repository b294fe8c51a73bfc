//! A setting that has a period for each broker.

use super::definition::{FromSetting, list_items};
use crate::core::types::{BrokerId, Millis};

/// The periods of brokers 1, 2 and so on. The last one also holds for every further broker.
#[derive(Clone, Debug)]
pub(crate) struct Delays(Vec<Millis>);

impl Delays {
    pub(crate) fn of(&self, broker: BrokerId) -> Millis {
        self.0.iter().take(broker.try_into().unwrap_or(0)).next_back().copied().unwrap_or(0)
    }

    pub(crate) fn longest(&self) -> Millis {
        self.0.iter().copied().max().unwrap_or(0)
    }
}

impl FromSetting for Delays {
    fn from_setting(value: &str) -> Self {
        Self(list_items(value).map(Millis::from_setting).collect())
    }
}
