//! DescribeTopicPartitions: what Metadata says of topics, a page at a time.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use ktrial_wire::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};
use ktrial_wire::sorted::SortedSet;

use super::metadata::describe_partition;
use super::serve::{Serve, code_of, text};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::log::{InternalTopic, Logs, Partition, Standing, check_topic_name};

impl Serve for DescribeTopicPartitionsRequest {
    type Response = DescribeTopicPartitionsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        let env = &*context.env;
        let names: SortedSet<&str> = match self.topics.is_empty() {
            true => {
                let names = env.logs.topics().map(|topic| &*topic.name);
                names.filter(|name| call.may_see(env, ResourceType::Topic, name)).collect()
            }
            false => self.topics.iter().map(|topic| topic.name.as_str()).collect(),
        };
        let cursor = self.cursor.as_ref().map(|at| (at.topic_name.as_str(), at.partition_index));
        if cursor.is_some_and(|(name, index)| {
            index < 0 || !self.topics.is_empty() && !names.contains(name)
        }) {
            return Some(self.refuse(call.version, ErrorCode::InvalidRequest));
        }
        let (first_name, first_index) = cursor.unwrap_or_default();
        let mut room =
            self.response_partition_limit.clamp(1, env.settings.max_partitions_in_a_page) as usize;
        let (allowed, forbidden): (Vec<&str>, Vec<_>) = names
            .iter_from(&first_name)
            .partition(|name| call.check_access(ResourceType::Topic, name).is_ok());
        // Every page lists the forbidden topics, which take up no room.
        let forbid = |name| entry(name).with_error_code(ErrorCode::TopicAuthorizationFailed.code());
        let mut response =
            Self::Response::default().with_topics(forbidden.into_iter().map(forbid).collect());
        for name in allowed {
            let next =
                |index| Cursor::default().with_topic_name(text(name)).with_partition_index(index);
            if room == 0 {
                return Some(response.with_next_cursor(Some(next(0))));
            }
            let operations = call.authorized_operations(env, ResourceType::Topic, name);
            let entry = entry(name).with_topic_authorized_operations(operations);
            if let Err(error) = call.check_topic(name) {
                response.topics.push(entry.with_error_code(error.code()));
                continue;
            }
            let Ok(topic) = env.logs.topic(name) else {
                let error = check_topic_name(name)
                    .err()
                    .map_or(ErrorCode::UnknownTopicOrPartition, |refusal| refusal.error);
                response.topics.push(entry.with_error_code(error.code()));
                continue;
            };
            let mut partitions = topic.partitions.iter().skip(if name == first_name {
                first_index as usize
            } else {
                0
            });
            let page: Vec<_> =
                partitions.by_ref().take(room).map(|log| describe(env, call, log)).collect();
            room -= page.len();
            let internal = InternalTopic::named(name).is_some();
            response.topics.push(
                entry.with_topic_id(topic.id).with_is_internal(internal).with_partitions(page),
            );
            if let Some(unlisted) = partitions.next() {
                return Some(response.with_next_cursor(Some(next(unlisted.id.index))));
            }
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        let topics =
            self.topics.iter().map(|topic| entry(&topic.name).with_error_code(error.code()));
        Self::Response::default().with_topics(topics.collect())
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.topics.iter().flat_map(|topic| {
            once(topic.error_code)
                .chain(topic.partitions.iter().map(|partition| partition.error_code))
        })
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics
            .iter()
            .fold(Subject::default(), |subject, topic| subject.with_topic(&topic.name))
    }
}

fn entry(name: &str) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic::default().with_name(Some(text(name)))
}

fn describe(env: &Env, call: &Call, log: &Partition) -> DescribeTopicPartitionsResponsePartition {
    let known = describe_partition(env, call, log);
    let eligible = log.leadership.replicas().with_standing(Standing::Eligible);
    DescribeTopicPartitionsResponsePartition::default()
        .with_error_code(code_of(&call.check_partition(&log.id.topic, log.id.index)))
        .with_partition_index(known.partition_index)
        .with_leader_id(known.leader_id)
        .with_leader_epoch(known.leader_epoch)
        .with_replica_nodes(known.replica_nodes)
        .with_isr_nodes(known.isr_nodes)
        .with_offline_replicas(known.offline_replicas)
        .with_eligible_leader_replicas(Some(eligible.map(Into::into).collect()))
        .with_last_known_elr(Some(Vec::new()))
}
