//! Broker and topic settings, under Kafka's names.

mod broker;
mod definition;
mod delays;
mod describe;
mod documentation;
mod group;
mod racks;
mod security;
mod topic;

use std::ops::Deref;

use ktrial_wire::sorted::SortedMap;

pub(crate) use broker::{BrokerSettings, STANDARD_AUTHORIZER};
use definition::{Definition, list_items};
pub(crate) use delays::Delays;
pub(crate) use describe::Described;
pub(crate) use racks::ReplicaSelector;
pub(crate) use security::ClientAuth;
pub(crate) use topic::{TimestampType, TopicSettings};

use crate::Error;

/// Checked values by the name of their definition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Overrides(SortedMap<&'static str, String>);

impl Overrides {
    /// Sets one of a topic's own settings.
    pub(crate) fn set_for_topic(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let known = TopicSettings::DEFINITIONS.iter().map(|setting| (setting.name, setting));
        self.0.insert(Definition::check(known, name, value)?.name, value.to_owned());
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }

    pub(crate) fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Adds items to a topic setting that is a list, or takes them out of it.
    pub(crate) fn edit_list(
        &mut self,
        cluster: &Settings,
        name: &str,
        items: &str,
        add: bool,
    ) -> Result<(), Error> {
        let list = TopicSettings::DEFINITIONS
            .iter()
            .find(|known| known.name == name && known.kind.is_list());
        let list = list.ok_or_else(|| Error::refused(format!("{name} is not a list")))?;
        let old = self.get(name).or(cluster.given.get(name)).unwrap_or(list.default);
        let mut new: Vec<_> = list_items(old).collect();
        // Kafka does not trim these.
        for item in items.split(',') {
            match new.iter().position(|known| *known == item) {
                Some(index) if !add => _ = new.remove(index),
                None if add => new.push(item),
                _ => {}
            }
        }
        self.set_for_topic(name, &new.join(","))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

/// The cluster's settings, including its defaults for topics.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    given: Overrides,
    broker: BrokerSettings,
}

impl Settings {
    pub(crate) fn new<'a>(
        values: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Error> {
        let mut given = Overrides::default();
        for (name, value) in values {
            let definition = Definition::check(Self::definitions(), name, value)?;
            given.0.insert(definition.name, value.to_owned());
        }
        Ok(Self { broker: BrokerSettings::resolve(|name| given.get(name)), given })
    }

    /// The settings of a topic that has `overrides` of its own.
    pub(crate) fn for_topic(&self, overrides: &Overrides) -> TopicSettings {
        TopicSettings::resolve(|name| overrides.get(name).or_else(|| self.given.get(name)))
    }
}

impl Deref for Settings {
    type Target = BrokerSettings;

    fn deref(&self) -> &BrokerSettings {
        &self.broker
    }
}
