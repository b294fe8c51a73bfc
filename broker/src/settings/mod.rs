//! Broker and topic settings, under Kafka's names.

mod broker;
mod definition;
mod group;
mod topic;

use std::collections::BTreeMap;
use std::ops::Deref;

pub(crate) use broker::BrokerSettings;
use definition::Definition;
pub(crate) use topic::{TimestampType, TopicSettings};

use crate::Error;

/// Checked values by the name of their definition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Overrides(BTreeMap<&'static str, String>);

impl Overrides {
    /// Sets one of a topic's own settings.
    pub(crate) fn set_for_topic(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let known = TopicSettings::DEFINITIONS.iter().map(|setting| (setting.name, setting));
        self.0.insert(Definition::check(known, name, value)?.name, value.to_owned());
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

/// Where a topic setting gets its value. The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    StaticBroker = 4,
    Default = 5,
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
        let own = BrokerSettings::DEFINITIONS.iter().map(|setting| (setting.name, setting));
        let for_topics = topic::BROKER_SYNONYMS.iter().filter_map(|&(synonym, name)| {
            Some((synonym, TopicSettings::DEFINITIONS.iter().find(|setting| setting.name == name)?))
        });
        let mut given = Overrides::default();
        for (name, value) in values {
            let definition = Definition::check(own.clone().chain(for_topics.clone()), name, value)?;
            given.0.insert(definition.name, value.to_owned());
        }
        Ok(Self { broker: BrokerSettings::resolve(|name| given.get(name)), given })
    }

    /// The settings of a topic that has `overrides` of its own.
    pub(crate) fn for_topic(&self, overrides: &Overrides) -> TopicSettings {
        TopicSettings::resolve(|name| overrides.get(name).or_else(|| self.given.get(name)))
    }

    /// The name, value and source of each setting of such a topic.
    pub(crate) fn describe_topic<'a>(
        &'a self,
        overrides: &'a Overrides,
    ) -> impl Iterator<Item = (&'static str, &'a str, Source)> {
        TopicSettings::DEFINITIONS.iter().map(|&Definition { name, default, .. }| {
            match (overrides.get(name), self.given.get(name)) {
                (Some(value), _) => (name, value, Source::Topic),
                (None, Some(value)) => (name, value, Source::StaticBroker),
                (None, None) => (name, default, Source::Default),
            }
        })
    }
}

impl Deref for Settings {
    type Target = BrokerSettings;

    fn deref(&self) -> &BrokerSettings {
        &self.broker
    }
}
