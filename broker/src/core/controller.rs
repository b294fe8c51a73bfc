//! What Kafka's controller does: placing new topics and electing leaders.

use ktrial_wire::ErrorCode;
use uuid::Uuid;

use crate::core::env::Env;
use crate::core::log::{InternalTopic, check_topic_name};
use crate::core::refusal::Refusal;
use crate::core::settings::Overrides;
use crate::core::types::BrokerId;

/// Stands for the cluster's default number of partitions or replicas.
pub(crate) const DEFAULT: i16 = -1;

/// The replicas of each partition of a topic. The first that is running leads.
pub(crate) type Placement = Vec<Vec<BrokerId>>;

impl Env {
    /// Creates a topic on brokers of the cluster's choice.
    pub(crate) fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        replicas: i16,
        overrides: Overrides,
    ) -> Result<Uuid, Refusal> {
        self.check_new_topic_name(name)?;
        let placement = self.place(partitions, replicas)?;
        Ok(self.insert_topic(name, placement, overrides))
    }

    /// Creates whichever internal topic is missing.
    pub(crate) fn create_internal_topics(&mut self) -> Result<(), Refusal> {
        for topic in InternalTopic::ALL {
            if self.logs.topic(topic.name()).is_ok() {
                continue;
            }
            let settings = &self.settings;
            let (partitions, replicas, codec) = match topic {
                InternalTopic::Offsets => {
                    (settings.offsets_log_partitions, settings.offsets_log_replicas, "producer")
                }
                InternalTopic::Transactions => (
                    settings.transaction_log_partitions,
                    settings.transaction_log_replicas,
                    "uncompressed",
                ),
            };
            let min_in_sync = Some(settings.transaction_log_min_in_sync)
                .filter(|&minimum| topic == InternalTopic::Transactions && minimum > 0)
                .map(|minimum| minimum.to_string());
            let mut own = vec![
                ("cleanup.policy", "compact"),
                ("compression.type", codec),
                // Kafka's are 100 MiB, and the active segment is never compacted.
                ("segment.bytes", "1048576"),
                // Kafka's day would keep a marker in memory for every transaction with offsets.
                ("delete.retention.ms", "60000"),
            ];
            own.extend(min_in_sync.as_deref().map(|minimum| ("min.insync.replicas", minimum)));
            if topic == InternalTopic::Transactions {
                own.push(("unclean.leader.election.enable", "false"));
            }
            let mut overrides = Overrides::default();
            for (name, value) in own {
                let set = overrides.set_for_topic(name, value);
                set.map_err(|error| Refusal::new(ErrorCode::InvalidConfig, error.to_string()))?;
            }
            self.create_topic(topic.name(), partitions, replicas, overrides)?;
        }
        Ok(())
    }

    pub(crate) fn check_new_topic_name(&self, name: &str) -> Result<(), Refusal> {
        check_topic_name(name)?;
        match self.logs.colliding_name(name) {
            None => Ok(()),
            Some(taken) if taken == name => Err(Refusal::new(
                ErrorCode::TopicAlreadyExists,
                format!("topic {name:?} already exists"),
            )),
            Some(taken) => {
                let message = format!("{name:?} differs from topic {taken:?} only in '.' and '_'");
                Err(Refusal::new(ErrorCode::InvalidTopicException, message))
            }
        }
    }

    /// Spreads new partitions over the running brokers, going on from where the last topic ended.
    pub(crate) fn place(&self, partitions: i32, replicas: i16) -> Result<Placement, Refusal> {
        let (running, all) = (self.brokers.running().count(), self.brokers.all().len());
        let replicas =
            if replicas == DEFAULT { self.settings.replication_factor } else { replicas };
        let replicas = if replicas == DEFAULT { running.min(3) as i16 } else { replicas };
        let partitions = if partitions == i32::from(DEFAULT) {
            self.settings.num_partitions
        } else {
            partitions
        };
        let bad_replicas = || {
            let message =
                format!("{replicas} replicas do not fit {all} brokers, of which {running} run");
            Refusal::new(ErrorCode::InvalidReplicationFactor, message)
        };
        if replicas < 1 {
            return Err(bad_replicas());
        }
        if partitions < 1 {
            let message = format!("a topic needs at least one partition, not {partitions}");
            return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
        }
        if replicas as usize > all || running == 0 {
            return Err(bad_replicas());
        }
        self.check_room(partitions as usize)?;
        Ok(self.spread(partitions as usize, replicas as usize))
    }

    /// A stopped broker gets a replica only if too few are running.
    pub(crate) fn spread(&self, partitions: usize, replicas: usize) -> Placement {
        let first = self.logs.partition_count();
        let running: Vec<_> = self.brokers.running().map(|broker| broker.id).collect();
        let stopped = self.brokers.all().iter().filter(|broker| !broker.running);
        let from = |start: usize| {
            let (behind, ahead) = running.split_at(start % running.len().max(1));
            let in_turn = ahead.iter().chain(behind).copied();
            in_turn.chain(stopped.clone().map(|broker| broker.id)).take(replicas).collect()
        };
        (first..first + partitions).map(from).collect()
    }

    /// Checks the replicas that a client chose for new partitions.
    pub(crate) fn check_placement(&self, placement: &Placement) -> Result<(), Refusal> {
        self.check_room(placement.len())?;
        for replicas in placement {
            let repeated = || (1..replicas.len()).any(|n| replicas[..n].contains(&replicas[n]));
            let problem = if replicas.len() != placement[0].len() {
                "every partition needs the same number of replicas"
            } else if replicas.iter().any(|&id| self.brokers.get(id).is_none()) {
                "a replica is not a broker of this cluster"
            } else if repeated() {
                "a broker is listed twice for one partition"
            } else if !replicas.iter().any(|&id| self.brokers.is_running(id)) {
                "a partition has no replica on a running broker"
            } else {
                continue;
            };
            return Err(Refusal::new(ErrorCode::InvalidReplicaAssignment, problem));
        }
        Ok(())
    }

    fn check_room(&self, new_partitions: usize) -> Result<(), Refusal> {
        let limit = self.settings.max_partitions;
        if self.logs.partition_count() + new_partitions > limit {
            let message = format!(
                "the cluster holds at most {limit} partitions; raise ktrial.max.partitions"
            );
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        Ok(())
    }

    /// Creates a topic whose name and placement have been checked.
    pub(crate) fn insert_topic(
        &mut self,
        name: &str,
        placement: Placement,
        overrides: Overrides,
    ) -> Uuid {
        let (mut id, settings) = (self.ids.uuid(), self.settings.for_topic(&overrides));
        // A journal of an old format does not say which ids its seed has given.
        while self.logs.topic_by_id(id).is_ok() {
            id = self.ids.uuid();
        }
        self.logs.insert_topic(name, id, overrides, settings, placement, &self.brokers);
        id
    }

    /// Gives new replicas to the stored partitions that were on brokers which this cluster lacks.
    pub(crate) fn replace_missing_brokers(&mut self) {
        let is_missing = |id: &BrokerId| self.brokers.get(*id).is_none();
        let displaced = self.logs.partitions().map(|log| (&log.id, log.leadership.replicas()));
        let displaced = displaced.filter(|(_, replicas)| replicas.iter().any(is_missing));
        let displaced: Vec<_> = displaced.map(|(id, old)| (id.clone(), old.len())).collect();
        if !displaced.is_empty() {
            let count = displaced.len();
            tracing::warn!(
                "moving {count} stored partitions off brokers that the cluster now lacks"
            );
        }
        let placement = self.spread(displaced.len(), self.brokers.all().len());
        for ((id, count), mut replicas) in displaced.into_iter().zip(placement) {
            replicas.truncate(count);
            self.logs.move_to(&id, replicas, &self.brokers, self.now);
        }
    }

    /// Stops or starts a broker, and elects a leader for each partition that needs one.
    pub(crate) fn set_broker_running(&mut self, broker: BrokerId, running: bool) {
        self.brokers.set_running(broker, running);
        self.logs.follow_broker(broker, &self.brokers, self.now);
    }
}
