//! ConsumerGroupDescribe.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use ktrial_wire::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};
use ktrial_wire::sorted::SortedSet;

use super::groups::check_group_id;
use super::serve::{Serve, text};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::group::{ConsumerGroup, Group, Membership, Partitions, by_topic};
use crate::core::log::Logs;
use crate::core::refusal::Refusal;

impl Serve for ConsumerGroupDescribeRequest {
    type Response = ConsumerGroupDescribeResponse;

    fn serve(
        &self,
        call: &Call,
        context: &mut Context<'_>,
    ) -> Option<ConsumerGroupDescribeResponse> {
        if !context.env.settings.has_consumer_protocol() {
            return Some(self.refuse(call.version, ErrorCode::UnsupportedVersion));
        }
        Some(answer(self, |id| {
            call.check_access(ResourceType::Group, id)?;
            check_group_id(id)?;
            for topic in assigned_topics(context, id) {
                call.check_access(ResourceType::Topic, topic)?;
            }
            let look = |group: Option<&Group>| match group.map(Group::membership) {
                Some(Membership::Consumer(group)) => {
                    let mut group = describe(group, &context.env.logs);
                    if self.include_authorized_operations {
                        group.authorized_operations =
                            call.authorized_operations(context.env, ResourceType::Group, id);
                    }
                    Ok(group)
                }
                _ => Err(Refusal::new(
                    ErrorCode::GroupIdNotFound,
                    "there is no consumer group with this id",
                )),
            };
            context.groups.read_replicated(context.env, call.broker, id, look)
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> ConsumerGroupDescribeResponse {
        answer(self, |_| Err(error.into()))
    }

    fn error_codes(response: &ConsumerGroupDescribeResponse) -> impl Iterator<Item = i16> {
        response.groups.iter().map(|group| group.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.group_ids.iter().fold(Subject::default(), |subject, id| subject.with_group(id))
    }
}

/// The topics that a description of the group would name.
pub(super) fn assigned_topics<'a>(context: &'a Context<'_>, id: &str) -> SortedSet<&'a str> {
    let group = context.groups.get(context.env, id).ok().flatten().map(Group::membership);
    let Some(Membership::Consumer(group)) = group else { return SortedSet::new() };
    let assignments =
        group.members.keys().flat_map(|id| [&group.assignment(id).assigned, group.target(id)]);
    let topics = assignments.flat_map(by_topic);
    topics.filter_map(|(id, _)| Some(&*context.env.logs.topic_by_id(id).ok()?.name)).collect()
}

fn describe(group: &ConsumerGroup, logs: &Logs) -> DescribedGroup {
    let members = group.members.iter().map(|(id, member)| {
        Member::default()
            .with_member_id(text(id))
            .with_instance_id(member.instance_id.as_deref().map(text))
            .with_rack_id(member.rack.as_deref().map(text))
            .with_member_epoch(group.assignment(id).epoch)
            .with_client_id(text(&member.client.id))
            .with_client_host(text(&member.client.host))
            .with_subscribed_topic_names(member.topics.iter().map(|name| text(name)).collect())
            .with_subscribed_topic_regex(Some(text(&member.pattern)))
            .with_assignment(assignment(&group.assignment(id).assigned, logs))
            .with_target_assignment(assignment(group.target(id), logs))
            .with_member_type(member.classic.is_none().into())
    });
    DescribedGroup::default()
        .with_group_state(group.state().into())
        .with_group_epoch(group.epoch())
        .with_assignment_epoch(group.target_epoch)
        .with_assignor_name(group.assignor().name().into())
        .with_members(members.collect())
}

fn assignment(partitions: &Partitions, logs: &Logs) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = text(&logs.topic_by_id(id).ok()?.name);
        Some(
            TopicPartitions::default()
                .with_topic_id(id)
                .with_topic_name(name)
                .with_partitions(indexes),
        )
    });
    Assignment::default().with_topic_partitions(topics.collect())
}

fn answer(
    request: &ConsumerGroupDescribeRequest,
    describe: impl Fn(&str) -> Result<DescribedGroup, Refusal>,
) -> ConsumerGroupDescribeResponse {
    let groups = request.group_ids.iter().map(|id| {
        match describe(id) {
            Ok(group) => group,
            Err(Refusal { error, message }) => DescribedGroup::default()
                .with_error_code(error.code())
                .with_error_message(message.map(Into::into)),
        }
        .with_group_id(id.clone())
    });
    ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
}
