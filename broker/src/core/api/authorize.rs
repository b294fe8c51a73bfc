//! The permissions that each request needs. docs/acls.md lists them.
//!
//! A request is checked once, just before it is served. Either all of it is refused, or its file
//! learns from the [`Call`] which of its topics, groups or transactional ids are forbidden.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{ApiKey, FetchRequest, MetadataRequest};
use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::{
    Call, Produce, Request, Response, consumer_group_describe, describe_configs, sync_group,
};
use crate::core::acl::AclOperation::{self, *};
use crate::core::acl::ResourceType::{self, Cluster, Group, Topic, TransactionalId};
use crate::core::acl::{CLUSTER_NAME, DeniedRequest, Requester, ResourcePattern};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::settings::Release;

/// The resources of a request that its principal may not use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Forbidden(SortedMap<ResourceType, SortedSet<String>>);

impl Call {
    pub(super) fn requester(&self) -> Requester<'_> {
        Requester {
            principal: self.principal.as_str(),
            host: self.client_host.trim_start_matches('/'),
        }
    }

    /// Fails for a resource that the request may not use.
    pub(super) fn check_access(
        &self,
        resource_type: ResourceType,
        name: &str,
    ) -> Result<(), ErrorCode> {
        match self.forbidden.0.get(&resource_type) {
            Some(names) if names.contains(name) => Err(resource_type.authorization_error()),
            _ => Ok(()),
        }
    }

    /// Whether a listing may show a resource. Leaving one out is no denial.
    pub(super) fn may_see(&self, env: &Env, resource_type: ResourceType, name: &str) -> bool {
        env.authorizer.allows(self.requester(), Describe, resource_type, name)
    }

    pub(super) fn authorized_operations(
        &self,
        env: &Env,
        resource_type: ResourceType,
        name: &str,
    ) -> i32 {
        const ON_SETTINGS: i32 = 1 << DescribeConfigs as i8 | 1 << AlterConfigs as i8;

        let allowed = env.authorizer.authorized_operations(self.requester(), resource_type, name);
        match resource_type {
            Cluster if !self.may_see(env, Cluster, name) => 0,
            Group if env.settings.release == Release::V3_9 => allowed & !ON_SETTINGS,
            _ => allowed,
        }
    }
}

impl Request {
    /// Serves as much of the request as the authorizer allows.
    pub(crate) fn serve_if_allowed(
        &self,
        call: &Call,
        context: &mut Context<'_>,
    ) -> Option<Response> {
        if !context.env.authorizer.is_enabled() {
            return self.serve(call, context);
        }
        match self.authorize(call, context) {
            Ok(call) => self.serve(&call, context),
            Err(error) => Some(self.refuse(call.version, error)),
        }
    }

    /// Gives the call to serve the request with, or the error for all of it.
    fn authorize(&self, call: &Call, context: &mut Context<'_>) -> Result<Call, ErrorCode> {
        let (forbidden, missing) = Default::default();
        let mut check = Check { env: context.env, call, forbidden, missing };
        let outcome = check.request(self, context);
        let (Check { forbidden, missing, .. }, who) = (check, call.requester());
        for (resource, operation) in missing {
            context.env.authorizer.denials.record(DeniedRequest {
                principal: who.principal.to_owned(),
                host: who.host.to_owned(),
                client_id: call.client_id.clone(),
                api: self.api().name(),
                resource,
                operation,
            });
        }
        outcome.map(|()| Call { forbidden, ..call.clone() })
    }
}

struct Check<'a> {
    env: &'a Env,
    call: &'a Call,
    forbidden: Forbidden,
    missing: SortedSet<(ResourcePattern, AclOperation)>,
}

impl Check<'_> {
    fn request(&mut self, request: &Request, context: &Context<'_>) -> Result<(), ErrorCode> {
        let env = self.env;
        let subject = request.subject(&env.logs);
        let (ids, groups) = (subject.transactional_ids, subject.groups);
        let topics = subject.partitions.iter().map(|&(topic, _)| topic).collect::<SortedSet<_>>();
        let topics = || topics.iter().copied();
        match request {
            Request::Produce(produce) => self.produce(produce, topics())?,
            Request::Fetch(fetch) => self.fetch(fetch, topics())?,
            Request::ListOffsets(_) | Request::DescribeTopicPartitions(_) => {
                self.each(Describe, Topic, topics());
            }
            Request::OffsetForLeaderEpoch(_) => self.each_unless(ClusterAction, Describe, topics()),
            Request::Metadata(metadata) => self.metadata(metadata, topics().collect()),
            Request::DescribeProducers(_) => self.each(Read, Topic, topics()),
            Request::CreateTopics(_) => self.each_unless(Create, Create, topics()),
            Request::CreatePartitions(_) => self.each(Alter, Topic, topics()),
            Request::DeleteRecords(_) => self.each(Delete, Topic, topics()),
            Request::DeleteTopics(_) => self.delete_topics(topics()),
            Request::DescribeConfigs(it) => {
                self.settings(
                    DescribeConfigs,
                    it.resources.iter().map(|one| (one.resource_type, &*one.resource_name)),
                );
            }
            Request::AlterConfigs(it) => {
                self.settings(
                    AlterConfigs,
                    it.resources.iter().map(|one| (one.resource_type, &*one.resource_name)),
                );
            }
            Request::IncrementalAlterConfigs(it) => {
                self.settings(
                    AlterConfigs,
                    it.resources.iter().map(|one| (one.resource_type, &*one.resource_name)),
                );
            }

            Request::FindCoordinator(_) => {
                self.each(Describe, Group, groups);
                self.each(Describe, TransactionalId, ids);
            }
            Request::SyncGroup(sync) if sync_group::lacks_protocol(sync, self.call.version) => {}
            Request::ConsumerGroupHeartbeat(_) | Request::ConsumerGroupDescribe(_)
                if !env.settings.has_consumer_protocol() => {}
            Request::JoinGroup(_)
            | Request::SyncGroup(_)
            | Request::Heartbeat(_)
            | Request::LeaveGroup(_) => {
                self.all(Read, Group, groups)?;
            }
            Request::ConsumerGroupHeartbeat(beat) => {
                self.all(Read, Group, groups)?;
                self.all(
                    Describe,
                    Topic,
                    beat.subscribed_topic_names.iter().flatten().map(|name| name.as_str()),
                )?;
            }
            Request::ConsumerGroupDescribe(_) => {
                self.each(Describe, Group, groups.iter().copied());
                for group in groups {
                    self.each(
                        Describe,
                        Topic,
                        consumer_group_describe::assigned_topics(context, group),
                    );
                }
            }
            Request::DescribeGroups(_) => self.each(Describe, Group, groups),
            Request::DeleteGroups(_) => self.each(Delete, Group, groups),
            Request::OffsetCommit(_)
            | Request::TxnOffsetCommit(_)
            | Request::AddOffsetsToTxn(_) => {
                self.all(Write, TransactionalId, ids)?;
                self.all(Read, Group, groups)?;
                self.each(Read, Topic, topics());
            }
            Request::OffsetFetch(_) => {
                self.each(Describe, Group, groups);
                self.each(Describe, Topic, topics());
            }
            Request::OffsetDelete(_) => {
                self.all(Delete, Group, groups)?;
                self.each(Read, Topic, topics());
            }

            Request::InitProducerId(_) if ids.is_empty() => {
                if !env.authorizer.allows_writing_some_topic(self.call.requester()) {
                    self.cluster(IdempotentWrite)?;
                }
            }
            Request::AddPartitionsToTxn(_) if self.call.version >= 4 => {
                self.cluster(ClusterAction)?
            }
            Request::InitProducerId(_) | Request::AddPartitionsToTxn(_) | Request::EndTxn(_) => {
                self.all(Write, TransactionalId, ids)?;
                self.each(Write, Topic, topics());
            }
            Request::DescribeTransactions(_) => self.each(Describe, TransactionalId, ids),
            Request::WriteTxnMarkers(_) if self.may(ClusterAction, Cluster, CLUSTER_NAME) => {}

            _ => {
                if let Some(operation) = cluster_operation(request.api().key()) {
                    self.cluster(operation)?;
                }
            }
        }
        Ok(())
    }

    fn produce<'n>(
        &mut self,
        produce: &Produce,
        topics: impl Iterator<Item = &'n str>,
    ) -> Result<(), ErrorCode> {
        if produce.has_transactional_batch() {
            self.all(Write, TransactionalId, produce.transactional_id.as_deref())?;
        }
        // An unknown topic id has no name to check.
        self.each(Write, Topic, topics.filter(|topic| !topic.is_empty()));
        Ok(())
    }

    fn fetch<'n>(
        &mut self,
        fetch: &FetchRequest,
        topics: impl Iterator<Item = &'n str>,
    ) -> Result<(), ErrorCode> {
        if fetch.replica_id.0 >= 0 || fetch.replica_state.replica_id.0 >= 0 {
            return self.cluster(ClusterAction).or(Err(Topic.authorization_error()));
        }
        self.each(Read, Topic, topics.filter(|topic| !topic.is_empty()));
        Ok(())
    }

    fn metadata(&mut self, request: &MetadataRequest, topics: Vec<&str>) {
        let (env, call) = (self.env, self.call);
        self.each(Describe, Topic, topics.iter().copied());
        if request.allow_auto_topic_creation && env.settings.auto_create_topics {
            let is_new =
                |topic: &&str| env.logs.topic(topic).is_err() && call.may_see(env, Topic, topic);
            self.each_unless(Create, Create, topics.into_iter().filter(is_new));
        }
    }

    /// Whoever may describe a topic is told that it does not exist.
    fn delete_topics<'n>(&mut self, topics: impl Iterator<Item = &'n str>) {
        let (env, call) = (self.env, self.call);
        let is_secret =
            |topic: &&str| env.logs.topic(topic).is_ok() || !call.may_see(env, Topic, topic);
        self.each_unless(Delete, Delete, topics.filter(is_secret));
    }

    fn settings<'n>(
        &mut self,
        operation: AclOperation,
        resources: impl Iterator<Item = (i8, &'n str)>,
    ) {
        for (resource_type, name) in resources {
            if let Some((resource_type, name)) = describe_configs::guarded_by(resource_type, name) {
                self.each(operation, resource_type, [name]);
            }
        }
    }

    fn may(&self, operation: AclOperation, resource_type: ResourceType, name: &str) -> bool {
        self.env.authorizer.allows(self.call.requester(), operation, resource_type, name)
    }

    /// Forbids those of the resources that the operation is not allowed on.
    fn each<'n>(
        &mut self,
        operation: AclOperation,
        resource_type: ResourceType,
        names: impl IntoIterator<Item = &'n str>,
    ) {
        for name in names {
            if !self.may(operation, resource_type, name) {
                self.forbidden.0.entry(resource_type).or_default().insert(name.to_owned());
                self.missing.insert((ResourcePattern::literal(resource_type, name), operation));
            }
        }
    }

    /// Checks each topic, unless an operation on the cluster covers them all.
    fn each_unless<'n>(
        &mut self,
        on_cluster: AclOperation,
        on_topic: AclOperation,
        topics: impl Iterator<Item = &'n str>,
    ) {
        if !self.may(on_cluster, Cluster, CLUSTER_NAME) {
            self.each(on_topic, Topic, topics);
        }
    }

    /// Refuses the whole request unless the operation is allowed on every one of the resources.
    fn all<'n>(
        &mut self,
        operation: AclOperation,
        resource_type: ResourceType,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Result<(), ErrorCode> {
        self.each(operation, resource_type, names);
        match self.forbidden.0.contains_key(&resource_type) {
            true => Err(resource_type.authorization_error()),
            false => Ok(()),
        }
    }

    fn cluster(&mut self, operation: AclOperation) -> Result<(), ErrorCode> {
        self.all(operation, Cluster, [CLUSTER_NAME])
    }
}

/// What a request that is not about a topic, group or transactional id needs on the cluster.
fn cluster_operation(key: ApiKey) -> Option<AclOperation> {
    match key {
        ApiKey::ApiVersions
        | ApiKey::DescribeCluster
        | ApiKey::ListGroups
        | ApiKey::ListTransactions
        | ApiKey::SaslAuthenticate
        | ApiKey::SaslHandshake => None,
        ApiKey::DescribeAcls
        | ApiKey::DescribeLogDirs
        | ApiKey::DescribeQuorum
        | ApiKey::DescribeUserScramCredentials
        | ApiKey::ListPartitionReassignments => Some(Describe),
        ApiKey::AlterPartitionReassignments
        | ApiKey::AlterUserScramCredentials
        | ApiKey::CreateAcls
        | ApiKey::DeleteAcls
        | ApiKey::ElectLeaders
        | ApiKey::UpdateFeatures
        | ApiKey::WriteTxnMarkers => Some(Alter),
        ApiKey::DescribeClientQuotas | ApiKey::ListConfigResources => Some(DescribeConfigs),
        ApiKey::AlterClientQuotas => Some(AlterConfigs),
        // What is left in Kafka's protocol is meant for brokers.
        _ => Some(ClusterAction),
    }
}
