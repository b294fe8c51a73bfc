//! Describing a topic.

use crate::core::controller::DEFAULT;
use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::core::settings::Overrides;
use crate::error::{Error, Result};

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
