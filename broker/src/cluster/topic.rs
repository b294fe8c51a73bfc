//! Describing a topic.

use ktrial_wire::sorted::SortedMap;

use super::room;
use crate::core::controller::DEFAULT;
use crate::core::env::Env;
use crate::core::log::{self, InternalTopic};
use crate::core::settings::Overrides;
use crate::error::{Error, Result};
use crate::text::printable;

/// A topic to create.
///
/// ```
/// let balances = ktrial::Topic::new("balances", 3).set("cleanup.policy", "compact");
/// let cluster = ktrial::Cluster::builder().topic_with(balances).start()?;
/// # Ok::<(), ktrial::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "pass it to `Builder::topic_with` or `Cluster::create_topic_with`"]
pub struct Topic {
    pub(super) name: String,
    partitions: i32,
    replicas: i16,
    settings: Vec<(String, String)>,
}

impl Topic {
    /// A topic with the cluster's default settings.
    pub fn new(name: impl Into<String>, partitions: i32) -> Self {
        Self { name: name.into(), partitions, replicas: DEFAULT, settings: Vec::new() }
    }

    /// Keeps each partition on this many brokers, in place of three or as many as there are.
    pub fn replicas(self, replicas: i16) -> Self {
        Self { replicas, ..self }
    }

    /// Changes a topic setting, by Kafka's name for it.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// The most that creating it can add to the journal.
    pub(super) fn room(&self, env: &Env) -> usize {
        let partitions = self.partitions.try_into().unwrap_or(env.settings.num_partitions as usize);
        let settings = self.settings.iter().map(|(name, value)| name.len() + value.len());
        room::for_partitions(env, &self.name, partitions) + settings.sum::<usize>()
    }

    /// A stored topic is left as it is, since a client may have changed it on purpose.
    pub(super) fn warn_if_unlike(&self, stored: &log::Topic) {
        let warn = |what: &str, stored: &str, given: &str| {
            let (name, given) = (&self.name, printable(given));
            tracing::warn!(
                "the data folder's topic {name} keeps its {what} of {}, not the {given} given; \
                 to change that, alter the topic with an admin client, or reset the cluster",
                printable(stored)
            );
        };
        let replicas = stored.partition(0).map_or(0, |log| log.leadership.replicas().len());
        for (what, stored, given) in [
            ("partition count", stored.partitions.len(), self.partitions),
            ("replication factor", replicas, self.replicas.into()),
        ] {
            if given != i32::from(DEFAULT) && usize::try_from(given) != Ok(stored) {
                warn(what, &stored.to_string(), &given.to_string());
            }
        }
        for (name, given) in SortedMap::from_iter(self.settings.iter().cloned()).iter() {
            let stored = stored.overrides.get(name);
            if stored != Some(given) {
                warn(&printable(name), stored.unwrap_or("the default"), given);
            }
        }
    }

    pub(super) fn create(&self, env: &mut Env) -> Result<()> {
        if InternalTopic::named(&self.name).is_some() {
            return Err(Error::refused(format!(
                "{} is an internal topic, and always exists",
                self.name
            )));
        }
        let mut overrides = Overrides::default();
        self.settings.iter().try_for_each(|(name, value)| {
            env.settings.set_for_topic(&mut overrides, name, value)
        })?;
        env.create_topic(&self.name, self.partitions, self.replicas, overrides)?;
        Ok(())
    }
}
