//! Metadata: the brokers, and who leads each partition.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::metadata_request::MetadataRequestTopic;
use ktrial_wire::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use ktrial_wire::messages::{MetadataRequest, MetadataResponse};
use ktrial_wire::sorted::SortedSet;

use super::serve::{Serve, code_of, text};
use super::{Call, Subject};
use crate::core::acl::{CLUSTER_NAME, ResourceType};
use crate::core::context::Context;
use crate::core::controller::DEFAULT;
use crate::core::env::Env;
use crate::core::log::{InternalTopic, Logs, Partition, Topic, check_topic_name};
use crate::core::settings::Overrides;

pub(super) const CLUSTER_ID: &str = "ktrial-emulated-kafkaA";

impl Serve for MetadataRequest {
    type Response = MetadataResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<MetadataResponse> {
        let env = &mut *context.env;
        let uses_id =
            |topic: &MetadataRequestTopic| topic.name.is_none() || !topic.topic_id.is_nil();
        let mut topics = match self.topics.as_deref() {
            Some(wanted) if call.version < 12 && wanted.iter().any(uses_id) => {
                return Some(self.refuse(call.version, ErrorCode::InvalidRequest));
            }
            Some(wanted) if wanted.iter().any(|topic| !topic.topic_id.is_nil()) => {
                by_id(env, call, wanted)
            }
            Some(wanted) if !wanted.is_empty() || call.version > 0 => {
                by_name(env, call, wanted, self.allow_auto_topic_creation)
            }
            _ => {
                let visible = env
                    .logs
                    .topics()
                    .filter(|topic| is_known(env, call, topic))
                    .filter(|topic| call.may_see(env, ResourceType::Topic, &topic.name));
                visible.map(|topic| describe(env, call, topic)).collect()
            }
        };
        if self.include_topic_authorized_operations {
            for topic in &mut topics {
                if let Some(name) = &topic.name
                    && call.check_access(ResourceType::Topic, name).is_ok()
                {
                    topic.topic_authorized_operations =
                        call.authorized_operations(env, ResourceType::Topic, name);
                }
            }
        }
        let brokers = env.brokers.running().map(|broker| {
            MetadataResponseBroker::default()
                .with_node_id(broker.id.into())
                .with_host(text(&broker.host))
                .with_port(broker.port.into())
                .with_rack(env.settings.rack_of(broker.id).map(text))
        });
        let mut response = MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(text(CLUSTER_ID)))
            .with_controller_id(call.broker.into())
            .with_topics(topics);
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations =
                call.authorized_operations(env, ResourceType::Cluster, CLUSTER_NAME);
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> MetadataResponse {
        let topics = self.topics.iter().flatten().map(|topic| {
            failed(error)
                .with_name(Some(topic.name.clone().unwrap_or_default()))
                .with_topic_id(topic.topic_id)
        });
        MetadataResponse::default().with_error_code(error.code()).with_topics(topics.collect())
    }

    fn error_codes(response: &MetadataResponse) -> impl Iterator<Item = i16> {
        once(response.error_code).chain(response.topics.iter().map(|topic| topic.error_code))
    }

    fn subject<'a>(&'a self, logs: &'a Logs) -> Subject<'a> {
        let names = self.topics.iter().flatten().filter_map(|topic| {
            match logs.topic_by_id(topic.topic_id) {
                Ok(known) => Some(&*known.name),
                Err(_) => topic.name.as_ref().map(|name| name.as_str()),
            }
        });
        names.fold(Subject::default(), Subject::with_topic)
    }
}

/// One id makes Kafka ignore all the names.
fn by_id(env: &Env, call: &Call, wanted: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
    let ids: SortedSet<_> =
        wanted.iter().map(|topic| topic.topic_id).filter(|id| !id.is_nil()).collect();
    let allowed = |id| {
        env.logs.topic_by_id(id).and_then(|topic| call.check_topic(&topic.name).and(Ok(topic)))
    };
    let lookup = |id| match allowed(id) {
        Ok(topic) if is_known(env, call, topic) => describe(env, call, topic),
        unknown => failed(unknown.err().unwrap_or(ErrorCode::UnknownTopicId))
            .with_name(None)
            .with_topic_id(id),
    };
    ids.into_iter().map(lookup).collect()
}

fn by_name(
    env: &mut Env,
    call: &Call,
    wanted: &[MetadataRequestTopic],
    may_create: bool,
) -> Vec<MetadataResponseTopic> {
    let mut seen = SortedSet::new();
    let names =
        wanted.iter().filter_map(|topic| topic.name.as_ref()).filter(|name| seen.insert(*name));
    let lookup = |name: &ktrial_wire::messages::TopicName| {
        if let Err(error) = call.check_topic(name) {
            return failed(error).with_name(Some(name.clone()));
        }
        if let Ok(topic) = env.logs.topic(name) {
            return match is_known(env, call, topic) {
                true => describe(env, call, topic),
                false => failed(ErrorCode::UnknownTopicOrPartition).with_name(Some(name.clone())),
            };
        }
        // Kafka creates a topic in the background, so the request that causes it never sees it.
        let error = check_topic_name(name)
            .err()
            .map_or(ErrorCode::UnknownTopicOrPartition, |bad| bad.error);
        if may_create
            && env.settings.auto_create_topics
            && let Err(refusal) =
                env.create_topic(name, DEFAULT.into(), DEFAULT, Overrides::default())
        {
            tracing::warn!(reason = refusal.message, "a topic was not created automatically");
        }
        failed(error).with_name(Some(name.clone()))
    };
    names.map(lookup).collect()
}

fn failed(error: ErrorCode) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_error_code(error.code())
}

/// The partitions of a topic that the broker that was called has heard of.
fn known_partitions<'a>(
    env: &'a Env,
    call: &'a Call,
    topic: &'a Topic,
) -> impl Iterator<Item = &'a Partition> {
    let partitions = topic.partitions.iter();
    partitions.take_while(|it| env.propagation.known_to(call.broker, it, env.now).is_some())
}

fn is_known(env: &Env, call: &Call, topic: &Topic) -> bool {
    known_partitions(env, call, topic).next().is_some()
}

fn describe(env: &Env, call: &Call, topic: &Topic) -> MetadataResponseTopic {
    if let Err(error) = call.check_topic(&topic.name) {
        return failed(error).with_name(Some(text(&topic.name)));
    }
    MetadataResponseTopic::default()
        .with_name(Some(text(&topic.name)))
        .with_topic_id(topic.id)
        .with_is_internal(InternalTopic::named(&topic.name).is_some())
        .with_partitions(
            known_partitions(env, call, topic)
                .map(|partition| describe_partition(env, call, partition))
                .map(|described| in_version(call.version, described))
                .collect(),
        )
}

/// Version 0 leaves out the replicas that are offline, and tells of them with an error.
fn in_version(version: i16, mut partition: MetadataResponsePartition) -> MetadataResponsePartition {
    if version == 0 && !partition.offline_replicas.is_empty() {
        partition.replica_nodes.retain(|id| !partition.offline_replicas.contains(id));
        if partition.error_code == 0 {
            partition.error_code = ErrorCode::ReplicaNotAvailable.code();
        }
    }
    partition
}

pub(super) fn describe_partition(
    env: &Env,
    call: &Call,
    partition: &Partition,
) -> MetadataResponsePartition {
    let leadership = &partition.leadership;
    let replicas = leadership.replicas().iter().copied();
    let allowed = call.check_partition(&partition.id.topic, partition.id.index);
    let election = env.propagation.known_to(call.broker, partition, env.now);
    let leader = match allowed {
        Err(ErrorCode::LeaderNotAvailable | ErrorCode::ListenerNotFound) => None,
        _ => election.and_then(|it| it.leader).filter(|&id| env.brokers.is_running(id)),
    };
    MetadataResponsePartition::default()
        .with_error_code(code_of(&allowed.and(leader.ok_or(ErrorCode::LeaderNotAvailable))))
        .with_partition_index(partition.id.index)
        .with_leader_id(leader.unwrap_or(-1).into())
        .with_leader_epoch(election.map_or(0, |it| it.epoch))
        .with_replica_nodes(replicas.clone().map(Into::into).collect())
        .with_isr_nodes(leadership.replicas().in_sync().map(Into::into).collect())
        .with_offline_replicas(
            replicas.filter(|&id| !env.brokers.is_running(id)).map(Into::into).collect(),
        )
}
