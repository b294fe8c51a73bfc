//! Broker, topic and group settings, under Kafka's names.

mod broker;
mod catalog;
mod definition;
mod delays;
mod describe;
mod documentation;
mod dynamic;
mod group;
mod overrides;
mod racks;
mod release;
mod security;
mod synonyms;
mod topic;

use std::ops::Deref;

use ktrial_wire::sorted::{SortedMap, SortedSet};

pub(crate) use broker::{BrokerSettings, STANDARD_AUTHORIZER};
pub(crate) use delays::Delays;
pub(crate) use describe::Described;
pub(crate) use dynamic::Owner;
pub(crate) use overrides::{Level, Overrides};
pub(crate) use racks::ReplicaSelector;
pub(crate) use release::{RELEASE_SETTING, Release};
pub(crate) use security::ClientAuth;
pub(crate) use topic::{TimestampType, TopicSettings};

use crate::Error;
use crate::core::types::BrokerId;

/// The cluster's settings, including its defaults for topics.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// What the cluster was started with.
    given: Overrides,
    /// The names among those that change nothing.
    without_effect: SortedSet<String>,
    dynamic: SortedMap<Owner, Overrides>,
    sole_broker: Option<BrokerId>,
    /// These two follow from the rest.
    broker: BrokerSettings,
    topic_defaults: Overrides,
}

impl Settings {
    pub(crate) fn new<'a>(
        values: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Error> {
        let (mut given, mut without_effect) = (Overrides::default(), SortedSet::new());
        for (name, value) in values {
            if !catalog::is_open_ended(name) {
                given.set(Level::Broker, name, value)?;
            }
            if !given.0.get_key_value(name).is_some_and(|(name, _)| has_effect(name)) {
                without_effect.insert(name.to_owned());
            }
        }
        let mut settings = Self {
            broker: BrokerSettings::resolve(|name| given.get(name)),
            given,
            without_effect,
            dynamic: SortedMap::new(),
            sole_broker: None,
            topic_defaults: Overrides::default(),
        };
        settings.resolve();
        settings
            .given
            .iter()
            .try_for_each(|(name, value)| settings.check_for_release(name, value))?;
        Ok(settings)
    }

    pub(crate) fn without_effect(&self) -> &SortedSet<String> {
        &self.without_effect
    }

    /// The number of the first broker. The others follow it.
    pub(crate) fn first_broker(&self) -> BrokerId {
        [self.node_id, self.broker_id].into_iter().find(|&id| id >= 0).unwrap_or(1)
    }

    /// The first of the directories that Kafka would keep logs in.
    pub(crate) fn log_directory(&self) -> &str {
        definition::list_items(&self.log_dirs).next().unwrap_or(&self.log_dir)
    }

    pub(crate) fn rack_of(&self, broker: BrokerId) -> Option<&str> {
        let own = self.racks.at(broker.saturating_sub(self.first_broker()));
        own.or(Some(self.rack.as_str()).filter(|rack| !rack.is_empty()))
    }

    /// The settings of a topic that has `overrides` of its own.
    pub(crate) fn for_topic(&self, overrides: &Overrides) -> TopicSettings {
        TopicSettings::resolve(|name| {
            let forced = (name == "segment.bytes").then(|| overrides.get("internal.segment.bytes"));
            forced.flatten().or(overrides.get(name)).or(self.topic_defaults.get(name))
        })
    }

    /// Sets one of a topic's own settings, if this cluster's release accepts it.
    pub(crate) fn set_for_topic(
        &self,
        overrides: &mut Overrides,
        name: &str,
        value: &str,
    ) -> Result<(), Error> {
        overrides.set_for_topic(name, value)?;
        self.release.check_topic_setting(name, value)
    }

    fn check_for_release(&self, name: &str, value: &str) -> Result<(), Error> {
        match (name, value.trim()) {
            ("log.segment.bytes", _) => self.release.check_topic_setting("segment.bytes", value),
            ("transaction.version", "2") if self.release == Release::V3_9 => {
                Err(Error::refused("transaction version 2 needs Kafka 4.0 or later"))
            }
            _ => Ok(()),
        }
    }

    /// The value that a broker setting has been given at the strongest level that has one.
    fn chosen(&self, name: &str) -> Option<&str> {
        let owners =
            [Some(Owner::Features), self.sole_broker.map(Owner::Broker), Some(Owner::Cluster)];
        let mut dynamic = owners.iter().flatten().filter_map(|owner| self.dynamic.get(owner));
        let given = dynamic.find_map(|overrides| overrides.get(name)).or(self.given.get(name));
        given.or(self.release.default_of(name))
    }

    fn resolve(&mut self) {
        self.broker = BrokerSettings::resolve(|name| self.chosen(name));
        let defaults = topic::BROKER_SYNONYMS.iter().filter_map(|&(synonym, topic_name)| {
            let mut names = synonyms::names_like(synonym).into_iter();
            names.find_map(|(name, unit)| {
                Some((topic_name, synonyms::convert(self.chosen(name)?, unit)))
            })
        });
        self.topic_defaults = Overrides(defaults.collect());
    }
}

fn has_effect(broker_name: &'static str) -> bool {
    BrokerSettings::EFFECTIVE.contains(&broker_name)
        || synonyms::topic_name_of(broker_name)
            .is_some_and(|name| TopicSettings::EFFECTIVE.contains(&name))
}

impl Deref for Settings {
    type Target = BrokerSettings;

    fn deref(&self) -> &BrokerSettings {
        &self.broker
    }
}
