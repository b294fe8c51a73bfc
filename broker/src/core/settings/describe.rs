//! Settings as DescribeConfigs reports them.

use super::definition::Definition;
use super::documentation::documentation;
use super::topic::BROKER_SYNONYMS;
use super::{BrokerSettings, Overrides, Settings, TopicSettings};

/// Where a setting gets its value. The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    ClusterWide = 3,
    StaticBroker = 4,
    Default = 5,
}

#[derive(Debug)]
pub(crate) struct Described {
    pub(crate) name: &'static str,
    pub(crate) value: String,
    pub(crate) source: Source,
    pub(crate) type_code: i8,
    /// The name and value at each source that has one, the strongest first.
    pub(crate) origins: Vec<(&'static str, String, Source)>,
    pub(crate) documentation: Option<&'static str>,
}

impl Settings {
    /// Each setting of a topic that has `overrides` of its own, by name.
    pub(crate) fn describe_topic(&self, overrides: &Overrides) -> Vec<Described> {
        let described = TopicSettings::DEFINITIONS.iter().map(|setting| {
            let synonym = BROKER_SYNONYMS.iter().find(|(_, name)| *name == setting.name);
            let broker_name = synonym.map_or(setting.name, |(synonym, _)| synonym);
            Described {
                name: setting.name,
                ..self.describe(setting, broker_name, overrides.get(setting.name))
            }
        });
        let mut described: Vec<_> = described.collect();
        described.sort_by_key(|setting| setting.name);
        described
    }

    pub(crate) fn describe_broker(&self) -> Vec<Described> {
        Self::definitions().map(|(name, setting)| self.describe(setting, name, None)).collect()
    }

    pub(crate) fn describe_cluster_wide(&self) -> Vec<Described> {
        self.describe_broker()
            .into_iter()
            .filter(|setting| setting.source == Source::ClusterWide)
            .collect()
    }

    /// Every setting that the cluster takes, under the name that it takes it by.
    pub(super) fn definitions() -> impl Iterator<Item = (&'static str, &'static Definition)> + Clone
    {
        let own = BrokerSettings::DEFINITIONS.iter().map(|setting| (setting.name, setting));
        own.chain(BROKER_SYNONYMS.iter().filter_map(|&(synonym, name)| {
            Some((synonym, TopicSettings::DEFINITIONS.iter().find(|setting| setting.name == name)?))
        }))
    }

    fn describe(
        &self,
        setting: &Definition,
        broker_name: &'static str,
        own: Option<&str>,
    ) -> Described {
        let given = self.given.get(setting.name);
        let origins = [
            own.map(|value| (setting.name, value, Source::Topic)),
            // Kafka 4.1 copies this one setting to the cluster's level when it is formatted.
            (setting.name == "min.insync.replicas")
                .then(|| (broker_name, given.unwrap_or(setting.default), Source::ClusterWide)),
            given.map(|value| (broker_name, value, Source::StaticBroker)),
        ];
        let (_, value, source) = origins.into_iter().flatten().next().unwrap_or((
            broker_name,
            setting.default,
            Source::Default,
        ));
        let default = listed_default(broker_name, setting.default, given.is_some())
            .map(|(name, value)| (name, value, Source::Default));
        let origins = origins.into_iter().chain([default]).flatten();
        Described {
            name: broker_name,
            value: setting.kind.canonical(value),
            source,
            type_code: setting.kind.type_code(),
            origins: origins
                .map(|(name, value, source)| (name, setting.kind.canonical(value), source))
                .collect(),
            documentation: documentation(setting.name),
        }
    }
}

/// The name and value under which Kafka lists a default among a setting's synonyms, if it does.
///
/// Some periods have their default in a second setting, which Kafka lists only behind the first.
fn listed_default(
    broker_name: &'static str,
    default: &'static str,
    is_given: bool,
) -> Option<(&'static str, &'static str)> {
    let second = match broker_name {
        "log.flush.interval.ms" => ("log.flush.scheduler.interval.ms", default),
        "log.retention.ms" => ("log.retention.hours", "168"),
        "log.roll.jitter.ms" => ("log.roll.jitter.hours", "0"),
        "log.roll.ms" => ("log.roll.hours", "168"),
        // Only topics have these.
        "follower.replication.throttled.replicas"
        | "leader.replication.throttled.replicas"
        | "remote.log.copy.disable"
        | "remote.log.delete.on.disable"
        | "remote.storage.enable" => return None,
        _ => return Some((broker_name, default)),
    };
    is_given.then_some(second)
}
