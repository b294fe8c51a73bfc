//! What a fetch wants, whether there is enough of it yet, and reading it.

use std::sync::Arc;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::FetchRequest;
use uuid::Uuid;

use super::reply::{FetchReply, Fetched, FetchedTopic};
use crate::core::env::Env;
use crate::core::log::{Allowance, NO_EPOCH, Partition, Topic};
use crate::core::settings::ReplicaSelector;
use crate::core::types::{BrokerId, Isolation, TopicPartition};

const FIRST_VERSION_FOR_FOLLOWERS: i16 = 11;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 16;

#[derive(Debug)]
pub(crate) struct Plan {
    broker: BrokerId,
    version: i16,
    isolation: Isolation,
    min_bytes: usize,
    max_bytes: usize,
    topics: Vec<WantedTopic>,
    /// The brokers in the client's rack, if leaders are to send it there.
    nearby: Vec<BrokerId>,
}

#[derive(Debug)]
struct WantedTopic {
    name: Arc<str>,
    id: Uuid,
    partitions: Vec<Wanted>,
}

#[derive(Debug)]
struct Wanted {
    index: i32,
    offset: i64,
    max_bytes: usize,
    leader_epoch: i32,
    last_fetched_epoch: i32,
    /// The error that it gets whatever its state.
    denied: Option<ErrorCode>,
}

impl Plan {
    pub(crate) fn new(
        request: &FetchRequest,
        broker: BrokerId,
        version: i16,
        isolation: Isolation,
        env: &Env,
        denied: impl Fn(&str, i32) -> Option<ErrorCode>,
    ) -> Self {
        let size = |bytes: i32| usize::try_from(bytes).unwrap_or(0);
        let topics = request.topics.iter().map(|topic| {
            let known = env.logs.find_topic(&topic.topic, topic.topic_id);
            let name =
                known.map_or_else(|_| topic.topic.as_str().into(), |known| known.name.clone());
            let partitions = topic.partitions.iter().map(|wanted| Wanted {
                index: wanted.partition,
                offset: wanted.fetch_offset,
                max_bytes: size(wanted.partition_max_bytes),
                leader_epoch: wanted.current_leader_epoch,
                last_fetched_epoch: wanted.last_fetched_epoch,
                denied: denied(&name, wanted.partition).or_else(|| {
                    let partition = known.ok()?.partition(wanted.partition).ok()?;
                    env.propagation.check(broker, partition, env.now).err()
                }),
            });
            WantedTopic { partitions: partitions.collect(), id: topic.topic_id, name }
        });
        let max_bytes = size(request.max_bytes.min(env.settings.fetch_max_bytes));
        let is_nearby = |&broker: &BrokerId| {
            env.settings.replica_selector == ReplicaSelector::RackAware
                && env.settings.rack_of(broker) == Some(&request.rack_id)
        };
        Self {
            nearby: env.brokers.running().map(|broker| broker.id).filter(is_nearby).collect(),
            broker,
            version,
            isolation,
            min_bytes: size(request.min_bytes).min(max_bytes),
            max_bytes,
            topics: topics.collect(),
        }
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = TopicPartition> {
        self.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|wanted| TopicPartition { topic: topic.name.clone(), index: wanted.index })
        })
    }

    /// Whether there are enough bytes, or there is something that the client should hear at once.
    /// A partition that is forbidden or does not exist is no reason to hurry, unless all are so.
    pub(crate) fn is_ready(&self, env: &Env) -> bool {
        let mut available = None;
        for topic in &self.topics {
            let Ok(known) = self.find(env, topic) else { continue };
            for wanted in &topic.partitions {
                match wanted.denied {
                    Some(ErrorCode::TopicAuthorizationFailed) => continue,
                    Some(_) => return true,
                    None => {}
                }
                let Ok(partition) = known.partition(wanted.index) else { continue };
                let end = partition.extent_on(self.broker).visible_end(self.isolation);
                let readable = partition.start_offset()..=end;
                if self.check(partition, wanted) != Ok(None)
                    || !readable.contains(&wanted.offset)
                    || self.preferred_replica(partition, wanted).is_some()
                {
                    return true;
                }
                let bytes = partition.size_of(wanted.offset..end);
                *available.get_or_insert(0) += bytes.min(wanted.max_bytes.max(1));
            }
        }
        available.is_none_or(|available| available >= self.min_bytes)
    }

    pub(crate) fn read(&self, env: &Env) -> FetchReply {
        let mut reply = FetchReply::default();
        let mut charged = 0;
        let mut batches_left = env.settings.max_fetch_batches;
        for topic in &self.topics {
            let known = self.find(env, topic);
            let read = |wanted: &Wanted| {
                match wanted.denied {
                    Some(error @ ErrorCode::TopicAuthorizationFailed) => {
                        return Fetched::unknown(wanted.index, error);
                    }
                    Some(error) => return Fetched::failed(wanted.index, error),
                    None => {}
                }
                let partition = match known.and_then(|known| known.partition(wanted.index)) {
                    Ok(found) => found,
                    Err(error) => return Fetched::unknown(wanted.index, error),
                };
                let allowance = Allowance {
                    bytes: wanted.max_bytes.min(self.max_bytes.saturating_sub(charged)),
                    batches: batches_left,
                    at_least_one: charged == 0,
                };
                let fetched = self.read_partition(partition, wanted, allowance);
                charged += fetched.excerpt.charged_bytes;
                batches_left -= fetched.excerpt.batches.len();
                fetched
            };
            let partitions = topic.partitions.iter().map(read).collect();
            reply.topics.push(FetchedTopic { name: topic.name.clone(), id: topic.id, partitions });
        }
        let fetched = || reply.topics.iter().flat_map(|topic| &topic.partitions);
        let is_hinted =
            |id| fetched().any(|fetched| fetched.leader.is_some_and(|(leader, _)| leader == id));
        reply.new_leaders =
            env.brokers.running().filter(|broker| is_hinted(broker.id)).cloned().collect();
        reply
    }

    fn find<'a>(&self, env: &'a Env, topic: &WantedTopic) -> Result<&'a Topic, ErrorCode> {
        match self.version {
            FIRST_VERSION_WITH_TOPIC_IDS.. => env.logs.topic_by_id(topic.id),
            _ => env.logs.topic(&topic.name),
        }
    }

    /// Checks both epochs. Gives the epoch and offset at which the client's log diverges, if it does.
    fn check(
        &self,
        partition: &Partition,
        wanted: &Wanted,
    ) -> Result<Option<(i32, i64)>, ErrorCode> {
        match self.version {
            FIRST_VERSION_FOR_FOLLOWERS.. => {
                partition.leadership.check_replica(self.broker, wanted.leader_epoch)?;
            }
            _ => partition.leadership.check(self.broker, wanted.leader_epoch)?,
        }
        if wanted.last_fetched_epoch <= NO_EPOCH {
            return Ok(None);
        }
        let end = partition.end_of_epoch(wanted.last_fetched_epoch);
        let end = end.filter(|_| wanted.offset >= partition.start_offset());
        let (epoch, end_offset) = end.ok_or(ErrorCode::OffsetOutOfRange)?;
        Ok((epoch < wanted.last_fetched_epoch || end_offset < wanted.offset)
            .then_some((epoch, end_offset)))
    }

    /// The follower in the client's rack that a leader elsewhere sends it to: one that is in sync,
    /// and has the offset.
    fn preferred_replica(&self, partition: &Partition, wanted: &Wanted) -> Option<BrokerId> {
        let is_far = !self.nearby.is_empty() && !self.nearby.contains(&self.broker);
        if !is_far || partition.leadership.leader() != Some(self.broker) {
            return None;
        }
        let end_on = |broker: BrokerId| partition.extent_on(broker).end_offset;
        let in_sync = partition.leadership.replicas().in_sync();
        in_sync
            .filter(|broker| self.nearby.contains(broker))
            .filter(|&broker| (partition.start_offset()..=end_on(broker)).contains(&wanted.offset))
            .max_by_key(|&broker| (end_on(broker), broker))
    }

    fn read_partition(
        &self,
        partition: &Partition,
        wanted: &Wanted,
        allowance: Allowance,
    ) -> Fetched {
        let read = || {
            let diverging = self.check(partition, wanted)?;
            let extent = partition.extent_on(self.broker);
            let preferred_replica = self.preferred_replica(partition, wanted);
            let excerpt = match diverging.is_some() || preferred_replica.is_some() {
                true => Default::default(),
                false => partition.read(wanted.offset, self.isolation, extent, allowance)?,
            };
            Ok(Fetched {
                index: wanted.index,
                error: None,
                start_offset: partition.start_offset(),
                stable_offset: extent.stable_offset,
                end_offset: extent.high_watermark,
                excerpt,
                diverging,
                leader: None,
                preferred_replica,
            })
        };
        read().unwrap_or_else(|error| {
            let moved =
                matches!(error, ErrorCode::NotLeaderOrFollower | ErrorCode::FencedLeaderEpoch);
            let leader = (moved && self.version >= FIRST_VERSION_WITH_LEADER_HINTS).then(|| {
                (partition.leadership.leader().unwrap_or(-1), partition.leadership.epoch())
            });
            Fetched { leader, ..Fetched::failed(wanted.index, error) }
        })
    }
}
