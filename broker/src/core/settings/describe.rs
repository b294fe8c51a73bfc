//! Settings as DescribeConfigs reports them.

use std::sync::LazyLock;

use ktrial_wire::sorted::SortedMap;

use super::catalog::{self, KafkaSetting, UpdateMode};
use super::definition::{Definition, Kind};
use super::documentation::documentation;
use super::{BrokerSettings, Level, Overrides, Owner, Release, Settings, synonyms};
use crate::core::types::BrokerId;

/// Where a setting gets its value. The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    Broker = 2,
    ClusterWide = 3,
    StaticBroker = 4,
    Default = 5,
    Group = 8,
}

/// A name under which a setting has a value, and where. A password's value is left out.
pub(crate) type Origin = (&'static str, Option<String>, Source);

#[derive(Debug)]
pub(crate) struct Described {
    pub(crate) name: &'static str,
    pub(crate) value: Option<String>,
    pub(crate) type_code: i8,
    pub(crate) is_read_only: bool,
    pub(crate) is_sensitive: bool,
    /// The strongest comes first.
    pub(crate) origins: Vec<Origin>,
}

impl Described {
    pub(crate) fn source(&self) -> Source {
        self.origins.first().map_or(Source::Default, |(_, _, source)| *source)
    }

    pub(crate) fn documentation(&self) -> Option<&'static str> {
        documentation(synonyms::topic_name_of(self.name).unwrap_or(self.name))
    }

    fn new(name: &'static str, kind: Kind, value: Option<&str>, origins: Vec<Origin>) -> Self {
        let is_sensitive = matches!(kind, Kind::Password);
        let shown =
            |value: Option<&str>| value.filter(|_| !is_sensitive).map(|it| kind.canonical(it));
        let origins = origins
            .into_iter()
            .map(|(name, value, source)| (name, shown(value.as_deref()), source));
        Self {
            name,
            value: shown(value),
            type_code: kind.type_code(),
            is_read_only: false,
            is_sensitive,
            origins: origins.collect(),
        }
    }
}

/// The broker settings by name, with ktrial's default where it has one of its own.
struct Catalog(SortedMap<&'static str, KafkaSetting>);

impl Catalog {
    fn new(release: Release) -> Self {
        let mut settings: SortedMap<_, _> =
            catalog::all().map(|setting| (setting.name, setting)).collect();
        for &Definition { name, default, kind } in BrokerSettings::DEFINITIONS {
            let own = KafkaSetting {
                name,
                kind,
                update_mode: UpdateMode::ReadOnly,
                default: Some(default),
                described_until: Some(Release::LATEST),
            };
            let setting = settings.entry(name).or_insert(own);
            setting.default = setting.default.and(own.default);
        }
        for setting in settings.values_mut() {
            setting.default = release.default_of(setting.name).or(setting.default);
        }
        Self(settings)
    }
}

impl Settings {
    /// Each setting of a topic that has `overrides` of its own, by name.
    pub(crate) fn describe_topic(&self, overrides: &Overrides) -> Vec<Described> {
        let catalog = self.catalog();
        let is_shown =
            |name| self.release.describes_for_topics(name) || overrides.get(name).is_some();
        let settings = Level::Topic.definitions().filter(|setting| is_shown(setting.name));
        let described = settings.map(|Definition { name, default, kind }| {
            let own = overrides.get(name);
            let mut origins =
                Vec::from_iter(own.map(|value| (name, Some(value.to_owned()), Source::Topic)));
            if let Some(synonym) = synonyms::broker_name_of(name) {
                origins.extend(self.origins(catalog, synonym, self.sole_broker));
            }
            let value = own.or(self.topic_defaults.get(name)).unwrap_or(default);
            Described::new(name, kind, Some(value), origins)
        });
        let mut described: Vec<_> = described.collect();
        described.sort_by_key(|setting| setting.name);
        described
    }

    /// `identity` has the settings that say which broker it is and where.
    pub(crate) fn describe_broker(
        &self,
        broker: BrokerId,
        identity: &[(&str, String)],
    ) -> Vec<Described> {
        let catalog = self.catalog();
        let described = catalog.0.values().filter_map(|setting| {
            let mut origins = self.origins(catalog, setting.name, Some(broker));
            if let Some((_, value)) = identity.iter().find(|(name, _)| *name == setting.name) {
                origins.retain(|(_, _, source)| *source == Source::Default);
                origins.insert(0, (setting.name, Some(value.clone()), Source::StaticBroker));
            }
            let is_set = origins.first().is_some_and(|(_, _, source)| *source != Source::Default);
            (is_set || setting.described_until >= Some(self.release))
                .then(|| of_broker(setting, origins))
        });
        described.collect()
    }

    pub(crate) fn describe_cluster_wide(&self) -> Vec<Described> {
        let catalog = self.catalog();
        let described = catalog.0.values().filter_map(|setting| {
            let mut origins = self.origins(catalog, setting.name, None);
            origins.retain(|(_, _, source)| *source == Source::ClusterWide);
            (!origins.is_empty()).then(|| of_broker(setting, origins))
        });
        described.collect()
    }

    pub(crate) fn describe_group(&self, group: &str) -> Vec<Described> {
        let overrides = self.overrides_of(&Owner::Group(group.to_owned()));
        let described = Level::Group.definitions().map(|Definition { name, default, kind }| {
            let (value, source) = match overrides.get(name) {
                Some(value) => (value, Source::Group),
                None => (self.chosen(&format!("group.{name}")).unwrap_or(default), Source::Default),
            };
            Described::new(name, kind, Some(value), vec![(name, Some(value.to_owned()), source)])
        });
        described.collect()
    }

    /// Clusters share it, because reading it costs more than starting one.
    fn catalog(&self) -> &'static Catalog {
        static OF_3_9: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(Release::V3_9));
        static OF_4_1: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(Release::V4_1));
        match self.release {
            Release::V3_9 => &OF_3_9,
            Release::V4_1 => &OF_4_1,
        }
    }

    /// As in Kafka, the list starts where the setting has a value under this very name.
    fn origins(
        &self,
        catalog: &Catalog,
        name: &'static str,
        broker: Option<BrokerId>,
    ) -> Vec<Origin> {
        let dynamic = |owner: Owner, name| self.dynamic.get(&owner)?.get(name);
        let default = |name| catalog.0.get(name)?.default;
        let value_at = |source, name| match source {
            Source::Broker => dynamic(Owner::Broker(broker?), name),
            // Kafka 4.1 copies this one setting to the cluster's level when it is formatted.
            Source::ClusterWide
                if name == "min.insync.replicas" && self.release > Release::V3_9 =>
            {
                dynamic(Owner::Cluster, name).or(self.given.get(name)).or(default(name))
            }
            Source::ClusterWide => dynamic(Owner::Cluster, name),
            Source::StaticBroker => self.given.get(name),
            _ => default(name),
        };
        let (names, mut origins) = (synonyms::names_like(name), Vec::new());
        for source in [Source::Broker, Source::ClusterWide, Source::StaticBroker, Source::Default] {
            for &(synonym, _) in &names {
                if let Some(value) = value_at(source, synonym)
                    && (synonym == name || !origins.is_empty())
                {
                    origins.push((synonym, Some(value.to_owned()), source));
                }
            }
        }
        origins
    }
}

fn of_broker(setting: &KafkaSetting, origins: Vec<Origin>) -> Described {
    let value = origins.first().and_then(|(_, value, _)| value.clone());
    Described {
        is_read_only: setting.update_mode == UpdateMode::ReadOnly,
        ..Described::new(setting.name, setting.kind, value.as_deref(), origins)
    }
}
