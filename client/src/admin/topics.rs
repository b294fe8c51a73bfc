//! Topics and the ends of their logs.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use ktrial_wire::ErrorCode as Code;
use ktrial_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use ktrial_wire::messages::{CreateTopicsRequest, DeleteTopicsRequest};

use super::Admin;
use crate::net::{Api, Channel, EARLIEST, LATEST, millis, text};
use crate::partition::partitions_of;
use crate::{Error, Isolation, Offsets, TopicPartition};

/// A topic to create.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTopic {
    name: Arc<str>,
    partitions: i32,
    replicas: i16,
    settings: BTreeMap<String, String>,
}

impl NewTopic {
    /// A topic with this many partitions, and otherwise the broker's defaults.
    pub fn new(name: impl Into<Arc<str>>, partitions: i32) -> Self {
        Self { name: name.into(), partitions, replicas: -1, settings: BTreeMap::new() }
    }

    /// How many brokers hold each partition.
    pub fn replicas(mut self, replicas: i16) -> Self {
        self.replicas = replicas;
        self
    }

    /// Sets one of Kafka's topic settings, such as `cleanup.policy`.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.settings.insert(name.into(), value.to_string());
        self
    }
}

/// The controller's word that a topic is unknown is final.
fn is_passing(error: &Error) -> bool {
    error.is_retriable() && !error.is(Code::UnknownTopicOrPartition)
}

impl Admin {
    /// Creates a topic, and waits until its partitions' leaders serve it.
    pub async fn create_topic(&self, topic: NewTopic) -> Result<(), Error> {
        let settings = topic.settings.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        });
        let entry = CreatableTopic::default()
            .with_name(text(&topic.name))
            .with_num_partitions(topic.partitions)
            .with_replication_factor(topic.replicas)
            .with_configs(settings.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![entry]);
        self.ask_controller(request.with_timeout_ms(self.timeout_ms())).await?;
        let is_served = || self.try_offsets(&topic.name, LATEST, Isolation::ReadUncommitted);
        self.cluster.retry(is_served).await.map(drop)
    }

    /// Deletes a topic.
    pub async fn delete_topic(&self, topic: &str) -> Result<(), Error> {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![text(topic)]);
        self.ask_controller(request.with_timeout_ms(self.timeout_ms())).await.map(drop)
    }

    /// The names of all topics, internal ones included, in order.
    pub async fn list_topics(&self) -> Result<Vec<String>, Error> {
        let names = self.cluster.retry(|| self.cluster.refresh_all()).await?;
        Ok(names.iter().map(ToString::to_string).collect())
    }

    /// A topic's partitions, in order.
    pub async fn partitions(&self, topic: &str) -> Result<Vec<TopicPartition>, Error> {
        self.cluster.retry_if(is_passing, || self.try_partitions(topic)).await
    }

    /// The offset of the oldest record kept in each of a topic's partitions.
    pub async fn start_offsets(&self, topic: &str) -> Result<Offsets, Error> {
        self.offsets(topic, EARLIEST, Isolation::ReadUncommitted).await
    }

    /// Where each of a topic's partitions ends for a reader with this isolation level.
    pub async fn end_offsets(&self, topic: &str, isolation: Isolation) -> Result<Offsets, Error> {
        self.offsets(topic, LATEST, isolation).await
    }

    async fn offsets(&self, topic: &str, end: i64, isolation: Isolation) -> Result<Offsets, Error> {
        self.cluster.retry_if(is_passing, || self.try_offsets(topic, end, isolation)).await
    }

    async fn try_partitions(&self, topic: &str) -> Result<Vec<TopicPartition>, Error> {
        self.cluster.refresh(&[topic.into()], false).await?;
        Ok(partitions_of(topic, 0..self.cluster.partition_count(topic)?).collect())
    }

    async fn try_offsets(
        &self,
        topic: &str,
        end: i64,
        isolation: Isolation,
    ) -> Result<Offsets, Error> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for partition in self.try_partitions(topic).await? {
            by_leader.entry(self.cluster.leader(&partition)?).or_default().push((partition, end));
        }
        let lookups = by_leader
            .iter()
            .map(|(leader, ends)| self.cluster.list_offsets(leader, ends, isolation));
        Ok(try_join_all(lookups).await?.into_iter().flatten().collect())
    }

    async fn ask_controller<R: Api>(&self, request: R) -> Result<R::Response, Error> {
        let cluster = &self.cluster;
        let attempt = || async {
            cluster.refresh(&[], false).await?;
            cluster.ask(&cluster.controller()?, Channel::Control, request.clone()).await
        };
        cluster.retry_if(is_passing, attempt).await
    }

    fn timeout_ms(&self) -> i32 {
        millis(self.cluster.client().request_timeout)
    }
}
