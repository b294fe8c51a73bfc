//! What each broker has heard of new partitions and leaders, when that news takes time to reach it.

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedMap;

use crate::core::log::{LogEvent, Logs, Partition};
use crate::core::settings::{Delays, Settings};
use crate::core::types::{BrokerId, Millis, TopicPartition};

#[derive(Debug)]
pub(crate) struct Propagation {
    delays: Delays,
    first_broker: BrokerId,
    /// Each partition's latest elections, oldest first, with when they were held. It stays empty
    /// if no broker has a delay.
    elections: SortedMap<TopicPartition, Vec<(Millis, Election)>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Election {
    pub(crate) leader: Option<BrokerId>,
    pub(crate) epoch: i32,
}

impl Election {
    fn latest(partition: &Partition) -> Self {
        Self { leader: partition.leadership.leader(), epoch: partition.leadership.epoch() }
    }
}

impl Propagation {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            delays: settings.metadata_delays.clone(),
            first_broker: settings.first_broker(),
            elections: SortedMap::new(),
        }
    }

    /// Every broker knows what the cluster starts with.
    pub(super) fn start(&mut self, logs: &Logs) {
        if self.delays.longest() > 0 {
            for partition in logs.partitions() {
                self.announce(partition, Millis::MIN);
            }
        }
    }

    pub(super) fn follow(&mut self, event: &LogEvent, logs: &Logs, now: Millis) {
        if self.delays.longest() == 0 {
            return;
        }
        if let LogEvent::TopicDeleted { name, partitions } = event {
            for index in 0..*partitions {
                self.elections.remove(&TopicPartition { topic: name.clone(), index });
            }
        } else if let LogEvent::TopicChanged(name) = event
            && let Ok(topic) = logs.topic(name)
        {
            for partition in &topic.partitions {
                self.announce(partition, now);
            }
        } else if let LogEvent::LeaderChanged(id) = event
            && let Ok(partition) = logs.partition(id)
        {
            self.announce(partition, now);
        }
    }

    /// The last election that `broker` has heard of, or `None` if it does not know the partition.
    pub(crate) fn known_to(
        &self,
        broker: BrokerId,
        partition: &Partition,
        now: Millis,
    ) -> Option<Election> {
        let delay = self.delays.at(broker - self.first_broker);
        if delay == 0 {
            return Some(Election::latest(partition));
        }
        let mut elections = self.elections.get(&partition.id)?.iter();
        elections.rfind(|(at, _)| at.saturating_add(delay) <= now).map(|(_, election)| *election)
    }

    /// Refuses a read or write if `broker` has yet to hear of the partition, or that it leads it.
    pub(crate) fn check(
        &self,
        broker: BrokerId,
        partition: &Partition,
        now: Millis,
    ) -> Result<(), ErrorCode> {
        let known = self.known_to(broker, partition, now);
        let known = known.ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if partition.leadership.leader() == Some(broker) && known.leader != Some(broker) {
            return Err(ErrorCode::NotLeaderOrFollower);
        }
        Ok(())
    }

    fn announce(&mut self, partition: &Partition, now: Millis) {
        let (latest, longest) = (Election::latest(partition), self.delays.longest());
        let elections = self.elections.entry(partition.id.clone()).or_default();
        let known_to_all = elections.partition_point(|(at, _)| at.saturating_add(longest) <= now);
        elections.drain(..known_to_all.saturating_sub(1));
        if elections.last().is_none_or(|(_, last)| last.epoch != latest.epoch) {
            elections.push((now, latest));
        }
    }
}
