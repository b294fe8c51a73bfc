//! A setting that has a period for each broker.

use super::definition::{FromSetting, list_items};
use crate::core::types::Millis;

/// The periods of the brokers in order. The last one also holds for every further broker.
#[derive(Clone, Debug)]
pub(crate) struct Delays(Vec<Millis>);

impl Delays {
    pub(crate) fn at(&self, index: i32) -> Millis {
        self.0
            .iter()
            .take(usize::try_from(index).unwrap_or(0) + 1)
            .next_back()
            .copied()
            .unwrap_or(0)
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
