//! What the client knows of brokers, topics and leaders.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ktrial_wire::ErrorCode as Code;
use ktrial_wire::messages::metadata_request::MetadataRequestTopic;
use ktrial_wire::messages::{MetadataRequest, MetadataResponse};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::{Address, Api, Cluster, address, text};
use crate::{Error, TopicPartition, lock};

/// The least time between two refreshes that background tasks make.
const REFRESH_PACE: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Metadata {
    brokers: BTreeMap<i32, Address>,
    controller: i32,
    topics: BTreeMap<Arc<str>, Result<Topic, Error>>,
    /// The broker to ask what any broker can answer.
    contact: Option<Address>,
    contacts_tried: usize,
    next_paced_refresh: Option<Instant>,
}

#[derive(Debug)]
struct Topic {
    id: Uuid,
    leaders: Vec<Option<Leader>>,
}

/// The leader of one partition.
#[derive(Clone, Debug)]
pub(crate) struct Leader {
    pub(crate) address: Address,
    pub(crate) epoch: i32,
    /// Epochs start again when a topic is replaced by another of the same name.
    pub(crate) topic_id: Uuid,
}

impl Metadata {
    pub(super) fn contact(&mut self, bootstrap: &[Address]) -> Result<Address, Error> {
        if self.contact.is_none() {
            // The bootstrap servers stay in the round, in case every known broker has been replaced.
            let mut round = bootstrap.iter().chain(self.brokers.values());
            let turn = self.contacts_tried.checked_rem(bootstrap.len() + self.brokers.len());
            self.contact = turn.and_then(|turn| round.nth(turn)).cloned();
            self.contacts_tried += 1;
        }
        self.contact.clone().ok_or_else(|| Error::usage("give at least one bootstrap server"))
    }

    pub(super) fn abandon_contact(&mut self, failed: &Address) {
        self.contact.take_if(|contact| contact == failed);
    }

    fn update(&mut self, response: MetadataResponse) {
        let brokers = response.brokers.iter();
        self.brokers =
            brokers.map(|broker| (broker.node_id.0, address(&broker.host, broker.port))).collect();
        self.controller = response.controller_id.0;
        for mut topic in response.topics {
            let Some(name) = topic.name else { continue };
            topic.partitions.sort_by_key(|partition| partition.partition_index);
            let leaders = topic.partitions.iter().map(|partition| {
                let address = self.brokers.get(&partition.leader_id.0)?.clone();
                Some(Leader { address, epoch: partition.leader_epoch, topic_id: topic.topic_id })
            });
            let known =
                Error::check(MetadataRequest::NAME, topic.error_code, || Some(name.to_string()))
                    .map(|()| Topic { id: topic.topic_id, leaders: leaders.collect() });
            self.topics.insert(name.as_str().into(), known);
        }
    }

    fn topic(&self, name: &str) -> Result<&Topic, Error> {
        let known = self.topics.get(name).ok_or_else(|| unknown(name.to_owned()))?;
        known.as_ref().map_err(Error::clone)
    }
}

fn unknown(what: String) -> Error {
    Error::broker(MetadataRequest::NAME, Code::UnknownTopicOrPartition, Some(what))
}

impl Cluster {
    /// Asks once about the brokers and the given topics, which `create` lets the broker create.
    pub(crate) async fn refresh(&self, topics: &[Arc<str>], create: bool) -> Result<(), Error> {
        let named = |name: &Arc<str>| MetadataRequestTopic::default().with_name(Some(text(name)));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.iter().map(named).collect()))
            .with_allow_auto_topic_creation(create);
        let response = self.ask_any(request).await?;
        lock(&self.metadata).update(response);
        Ok(())
    }

    /// Like [`refresh`](Self::refresh), for a task that calls it until a leader turns up.
    pub(crate) async fn refresh_paced(
        &self,
        topics: &[Arc<str>],
        create: bool,
    ) -> Result<(), Error> {
        let turn = lock(&self.metadata).next_paced_refresh;
        if let Some(turn) = turn {
            sleep_until(turn).await;
        }
        let refreshed = self.refresh(topics, create).await;
        lock(&self.metadata).next_paced_refresh = Some(Instant::now() + REFRESH_PACE);
        refreshed
    }

    /// Asks once about every topic, and gives their names.
    pub(crate) async fn refresh_all(&self) -> Result<Vec<Arc<str>>, Error> {
        let response = self.ask_any(MetadataRequest::default().with_topics(None)).await?;
        let mut metadata = lock(&self.metadata);
        metadata.topics.clear();
        metadata.update(response);
        Ok(metadata.topics.keys().cloned().collect())
    }

    /// Learns the brokers, which shows that the cluster can be reached.
    pub(crate) async fn bootstrap(&self) -> Result<(), Error> {
        self.retry(|| self.refresh(&[], false)).await
    }

    pub(crate) fn brokers(&self) -> Vec<Address> {
        lock(&self.metadata).brokers.values().cloned().collect()
    }

    pub(crate) fn controller(&self) -> Result<Address, Error> {
        let metadata = lock(&self.metadata);
        let controller = metadata.brokers.get(&metadata.controller).cloned();
        controller.ok_or_else(|| Error::broker(MetadataRequest::NAME, Code::NotController, None))
    }

    pub(crate) fn partition_count(&self, topic: &str) -> Result<i32, Error> {
        let count = lock(&self.metadata).topic(topic)?.leaders.len();
        i32::try_from(count).ok().filter(|&count| count > 0).ok_or_else(|| unknown(topic.into()))
    }

    pub(crate) fn topic_name(&self, id: Uuid) -> Option<Arc<str>> {
        let metadata = lock(&self.metadata);
        let mut topics = metadata.topics.iter();
        let (name, _) =
            topics.find(|(_, known)| known.as_ref().is_ok_and(|topic| topic.id == id))?;
        Some(name.clone())
    }

    pub(crate) fn leader(&self, partition: &TopicPartition) -> Result<Address, Error> {
        self.describe_leader(partition).map(|leader| leader.address)
    }

    pub(crate) fn describe_leader(&self, partition: &TopicPartition) -> Result<Leader, Error> {
        let metadata = lock(&self.metadata);
        let leaders = &metadata.topic(&partition.topic)?.leaders;
        let index = usize::try_from(partition.partition).ok();
        match index.and_then(|index| leaders.get(index)) {
            Some(Some(leader)) => Ok(leader.clone()),
            Some(None) => {
                let detail = Some(partition.to_string());
                Err(Error::broker(MetadataRequest::NAME, Code::LeaderNotAvailable, detail))
            }
            None => Err(unknown(partition.to_string())),
        }
    }

    /// Makes the next refresh ask another broker, since this one's metadata is out of date.
    pub(crate) fn change_contact(&self) {
        lock(&self.metadata).contact = None;
    }

    /// Makes the partition leaderless until the next refresh.
    pub(crate) fn doubt_leader(&self, partition: &TopicPartition) {
        if let Some(Ok(topic)) = lock(&self.metadata).topics.get_mut(&partition.topic)
            && let Ok(index) = usize::try_from(partition.partition)
            && let Some(leader) = topic.leaders.get_mut(index)
        {
            *leader = None;
        }
    }
}
