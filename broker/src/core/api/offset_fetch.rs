//! OffsetFetch. It is for one group before version 8, and for any number from then on.

use std::iter::once;
use std::sync::Arc;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use ktrial_wire::messages::{GroupId, OffsetFetchRequest, OffsetFetchResponse};

use super::serve::{Serve, code_of, text};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::group::{Group, Membership, Offset};
use crate::core::log::Logs;
use crate::core::types::TopicPartition;

const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_BATCHED_VERSION: i16 = 8;

/// What is asked of one group, in any version.
struct Query<'a> {
    group: &'a GroupId,
    member: (Option<&'a str>, i32),
    /// `None` asks for every committed offset.
    topics: Option<Vec<(&'a str, &'a [i32])>>,
}

type Answer = Result<Vec<OffsetFetchResponseTopics>, ErrorCode>;

impl Serve for OffsetFetchRequest {
    type Response = OffsetFetchResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<OffsetFetchResponse> {
        Some(respond(self, call.version, |query| {
            call.check_access(ResourceType::Group, query.group)?;
            let Context { env, groups, .. } = &*context;
            let answer = |group: Option<&Group>| query.answer(call, group, self.require_stable);
            let mut topics = match self.require_stable {
                true => answer(groups.find(env, call.broker, query.group)?)?,
                false => groups.read_replicated(env, call.broker, query.group, answer)?,
            };
            if query.topics.is_none() {
                topics.retain(|topic| call.may_see(context.env, ResourceType::Topic, &topic.name));
            }
            Ok(topics)
        }))
    }

    fn refuse(&self, version: i16, error: ErrorCode) -> OffsetFetchResponse {
        respond(self, version, |_| Err(error))
    }

    fn error_codes(response: &OffsetFetchResponse) -> impl Iterator<Item = i16> {
        let single =
            response.topics.iter().flat_map(|topic| &topic.partitions).map(|one| one.error_code);
        let batched = response.groups.iter().flat_map(|group| {
            let partitions = group.topics.iter().flat_map(|topic| &topic.partitions);
            once(group.error_code).chain(partitions.map(|one| one.error_code))
        });
        once(response.error_code).chain(single).chain(batched)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        let queries =
            if self.groups.is_empty() { vec![single(self)] } else { batched(self).collect() };
        queries.into_iter().fold(Subject::default(), |subject, query| {
            let topics = query.topics.into_iter().flatten();
            topics.fold(subject.with_group(query.group), |subject, (topic, indexes)| {
                subject.with_partitions(topic, indexes.iter().copied())
            })
        })
    }
}

impl Query<'_> {
    fn answer(&self, call: &Call, group: Option<&Group>, require_stable: bool) -> Answer {
        let allowed =
            |partition: &TopicPartition| call.check_partition(&partition.topic, partition.index);
        let Some(group) = group else {
            return Ok(self.each(|partition| allowed(partition).and(Ok(None))));
        };
        if let Membership::Consumer(members) = group.membership() {
            members.admit_fetch(self.member.0, self.member.1)?;
        }
        let offsets = group.offsets();
        let look_up = |partition: &TopicPartition| {
            allowed(partition)?;
            if require_stable && offsets.is_pending(partition) {
                return Err(ErrorCode::UnstableOffsetCommit);
            }
            Ok(offsets.get(partition))
        };
        if self.topics.is_some() {
            return Ok(self.each(look_up));
        }
        let all: Vec<_> = offsets.committed().map(|(partition, _)| partition).collect();
        let topics = all.chunk_by(|a, b| a.topic == b.topic);
        Ok(topics
            .map(|same| topic(&same[0].topic, same.iter().map(|id| id.index), look_up))
            .collect())
    }

    fn each<'o>(
        &self,
        look_up: impl Fn(&TopicPartition) -> Result<Option<&'o Offset>, ErrorCode>,
    ) -> Vec<OffsetFetchResponseTopics> {
        let topics = self.topics.iter().flatten();
        topics.map(|(name, indexes)| topic(name, indexes.iter().copied(), &look_up)).collect()
    }
}

fn topic<'o>(
    name: &str,
    indexes: impl Iterator<Item = i32>,
    look_up: impl Fn(&TopicPartition) -> Result<Option<&'o Offset>, ErrorCode>,
) -> OffsetFetchResponseTopics {
    let topic: Arc<str> = name.into();
    let partitions = indexes.map(|index| {
        let found = look_up(&TopicPartition { topic: topic.clone(), index });
        let offset = found.ok().flatten();
        OffsetFetchResponsePartitions::default()
            .with_partition_index(index)
            .with_committed_offset(offset.map_or(-1, |offset| offset.offset))
            .with_committed_leader_epoch(offset.map_or(-1, |offset| offset.leader_epoch))
            .with_metadata(Some(text(offset.map_or("", |offset| &offset.metadata))))
            .with_error_code(code_of(&found))
    });
    OffsetFetchResponseTopics::default().with_name(text(name)).with_partitions(partitions.collect())
}

fn single(request: &OffsetFetchRequest) -> Query<'_> {
    let topics = request.topics.as_ref().map(|topics| {
        topics.iter().map(|topic| (topic.name.as_str(), &*topic.partition_indexes)).collect()
    });
    Query { group: &request.group_id, member: (None, -1), topics }
}

fn batched(request: &OffsetFetchRequest) -> impl Iterator<Item = Query<'_>> {
    request.groups.iter().map(|group| {
        let topics = group.topics.as_ref().map(|topics| {
            topics.iter().map(|topic| (topic.name.as_str(), &*topic.partition_indexes)).collect()
        });
        Query {
            group: &group.group_id,
            member: (group.member_id.as_deref(), group.member_epoch),
            topics,
        }
    })
}

fn respond(
    request: &OffsetFetchRequest,
    version: i16,
    answer: impl Fn(&Query<'_>) -> Answer,
) -> OffsetFetchResponse {
    if version >= FIRST_BATCHED_VERSION {
        let groups = batched(request).map(|query| {
            let answer = answer(&query);
            OffsetFetchResponseGroup::default()
                .with_group_id(query.group.clone())
                .with_error_code(code_of(&answer))
                .with_topics(answer.unwrap_or_default())
        });
        return OffsetFetchResponse::default().with_groups(groups.collect());
    }
    let query = single(request);
    let answer = match answer(&query) {
        Err(error) if version < FIRST_VERSION_WITH_GROUP_ERROR => Ok(query.each(|_| Err(error))),
        answer => answer,
    };
    let response = OffsetFetchResponse::default().with_error_code(code_of(&answer));
    response.with_topics(answer.into_iter().flatten().map(unbatched).collect())
}

/// The same fields, in the types of the older versions.
fn unbatched(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|one| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(one.partition_index)
            .with_committed_offset(one.committed_offset)
            .with_committed_leader_epoch(one.committed_leader_epoch)
            .with_metadata(one.metadata)
            .with_error_code(one.error_code)
    });
    OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
}
