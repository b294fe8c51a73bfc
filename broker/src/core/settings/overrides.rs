//! The settings that one topic, group or broker has of its own.

use ktrial_wire::sorted::SortedMap;

use super::TopicSettings;
use super::catalog;
use super::definition::{Definition, Kind};
use super::group::GROUP_DEFINITIONS;
use super::{BrokerSettings, synonyms};
use crate::Error;

/// Checked values by the name of their definition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Overrides(pub(super) SortedMap<&'static str, String>);

/// What can have settings of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Topic,
    Group,
    Broker,
}

impl Level {
    /// Where ktrial and Kafka both define a setting, ktrial's definition comes first.
    pub(super) fn definitions(self) -> impl Iterator<Item = Definition> + Clone {
        let own = match self {
            Self::Topic => TopicSettings::DEFINITIONS,
            Self::Group => GROUP_DEFINITIONS,
            Self::Broker => BrokerSettings::DEFINITIONS,
        };
        let for_topics = TopicSettings::DEFINITIONS.iter().filter_map(|setting| {
            Some(Definition { name: synonyms::broker_name_of(setting.name)?, ..*setting })
        });
        let kafkas = catalog::all().map(|setting| Definition {
            name: setting.name,
            default: setting.default.unwrap_or_default(),
            kind: setting.kind,
        });
        let others = for_topics.chain(kafkas).take_while(move |_| self == Self::Broker);
        own.iter().copied().chain(others)
    }
}

impl Overrides {
    /// Sets a setting that some release of Kafka has at this level.
    pub(crate) fn set(&mut self, level: Level, name: &str, value: &str) -> Result<(), Error> {
        let definition = Definition::check(level.definitions(), name, value)?;
        // No password has an effect, so none need be kept.
        let value = if matches!(definition.kind, Kind::Password) { "" } else { value };
        self.0.insert(definition.name, value.to_owned());
        Ok(())
    }

    pub(crate) fn set_for_topic(&mut self, name: &str, value: &str) -> Result<(), Error> {
        self.set(Level::Topic, name, value)
    }

    pub(crate) fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }
}
