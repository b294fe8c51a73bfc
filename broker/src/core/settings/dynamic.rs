//! The settings that change while a cluster runs, apart from those of topics.

use ktrial_wire::ErrorCode;

use super::catalog::{self, UpdateMode};
use super::definition::{FromSetting, list_items};
use super::{Level, Overrides, Settings};
use crate::Error;
use crate::core::refusal::Refusal;
use crate::core::types::BrokerId;

/// A client chooses the names of groups, and the settings of each are kept for good.
const MAX_OWNERS: usize = 10_000;
const MAX_VALUE_BYTES: usize = 1000;

/// Whose settings they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    /// The levels that UpdateFeatures has set, as settings of the same names.
    Features,
    Cluster,
    Broker(BrokerId),
    Group(String),
}

impl Owner {
    pub(crate) fn level(&self) -> Level {
        if matches!(self, Self::Group(_)) { Level::Group } else { Level::Broker }
    }
}

/// The timing of a group under the consumer protocol.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConsumerTiming {
    pub(crate) session_timeout_ms: i32,
    pub(crate) heartbeat_interval_ms: i32,
}

impl Settings {
    pub(crate) fn dynamic(&self) -> impl Iterator<Item = (&Owner, &Overrides)> {
        self.dynamic.iter()
    }

    pub(crate) fn overrides_of(&self, owner: &Owner) -> Overrides {
        self.dynamic.get(owner).cloned().unwrap_or_default()
    }

    /// Brokers share one core, so a broker's own settings hold only if it is the `sole_broker`.
    pub(crate) fn replace(
        &mut self,
        owner: Owner,
        overrides: Overrides,
        sole_broker: Option<BrokerId>,
    ) {
        match overrides.0.is_empty() {
            true => self.dynamic.remove(&owner),
            false => self.dynamic.insert(owner, overrides),
        };
        self.sole_broker = sole_broker;
        self.resolve();
    }

    pub(crate) fn consumer_timing(&self, group: &str) -> ConsumerTiming {
        self.timing_with(self.dynamic.get(&Owner::Group(group.to_owned())))
    }

    /// Checks what a client wants the settings of a broker, the cluster or a group to be.
    pub(crate) fn check_dynamic(
        &self,
        owner: &Owner,
        overrides: &Overrides,
    ) -> Result<(), Refusal> {
        let is_new = !self.dynamic.contains_key(owner);
        if is_new && self.dynamic.len() >= MAX_OWNERS
            || overrides.iter().any(|(_, value)| value.len() > MAX_VALUE_BYTES)
        {
            return Err(Refusal::new(
                ErrorCode::PolicyViolation,
                "ktrial has no room for these settings",
            ));
        }
        match owner {
            Owner::Group(_) => self.check_timing(overrides),
            _ => {
                overrides.iter().try_for_each(|(name, value)| self.check_update(owner, name, value))
            }
        }
    }

    /// A list setting's value after `items` are added to it, or else taken out of it.
    pub(crate) fn edited_list(
        &self,
        level: Level,
        overrides: &Overrides,
        name: &str,
        items: &str,
        add: bool,
    ) -> Result<String, Error> {
        let list = level.definitions().find(|known| known.name == name && known.kind.is_list());
        let list = list.ok_or_else(|| Error::refused(format!("{name} is not a list")))?;
        let old = overrides.get(name).or(self.topic_defaults.get(name)).unwrap_or(list.default);
        let mut new: Vec<_> = list_items(old).collect();
        // Kafka does not trim these.
        for item in items.split(',') {
            match new.iter().position(|known| *known == item) {
                Some(index) if !add => _ = new.remove(index),
                None if add => new.push(item),
                _ => {}
            }
        }
        Ok(new.join(","))
    }

    fn check_update(&self, owner: &Owner, name: &str, value: &str) -> Result<(), Refusal> {
        let mode = catalog::all().find(|known| known.name == name).map(|known| known.update_mode);
        let problem = match mode {
            None | Some(UpdateMode::ReadOnly) => {
                format!("{name} cannot change while a broker runs")
            }
            Some(UpdateMode::PerBroker) if *owner == Owner::Cluster => {
                format!("{name} can change only for one broker at a time")
            }
            _ => match self.check_for_release(name, value) {
                Ok(()) => return Ok(()),
                Err(error) => error.to_string(),
            },
        };
        Err(Refusal::new(ErrorCode::InvalidRequest, problem))
    }

    fn check_timing(&self, overrides: &Overrides) -> Result<(), Refusal> {
        let ConsumerTiming { session_timeout_ms, heartbeat_interval_ms } =
            self.timing_with(Some(overrides));
        let sessions = self.consumer_min_session_timeout_ms..=self.consumer_max_session_timeout_ms;
        let heartbeats =
            self.consumer_min_heartbeat_interval_ms..=self.consumer_max_heartbeat_interval_ms;
        let is_set = |name| overrides.get(name).is_some();
        let problem =
            if is_set("consumer.session.timeout.ms") && !sessions.contains(&session_timeout_ms) {
                format!("consumer.session.timeout.ms must be in {sessions:?}")
            } else if is_set("consumer.heartbeat.interval.ms")
                && !heartbeats.contains(&heartbeat_interval_ms)
            {
                format!("consumer.heartbeat.interval.ms must be in {heartbeats:?}")
            } else if session_timeout_ms <= heartbeat_interval_ms {
                "the session timeout must be longer than the heartbeat interval".to_owned()
            } else {
                return Ok(());
            };
        Err(Refusal::new(ErrorCode::InvalidConfig, problem))
    }

    fn timing_with(&self, overrides: Option<&Overrides>) -> ConsumerTiming {
        let own = |name| Some(i32::from_setting(overrides?.get(name)?.trim()));
        ConsumerTiming {
            session_timeout_ms: own("consumer.session.timeout.ms")
                .unwrap_or(self.consumer_session_timeout_ms),
            heartbeat_interval_ms: own("consumer.heartbeat.interval.ms")
                .unwrap_or(self.consumer_heartbeat_interval_ms),
        }
    }
}
