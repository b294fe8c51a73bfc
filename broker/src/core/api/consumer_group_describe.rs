//! ConsumerGroupDescribe.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use ktrial_wire::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::groups::{GROUP_OPERATIONS, check_group_id};
use super::serve::{Serve, text};
use super::{Call, Subject};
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
        if !context.env.settings.group_protocols.consumer {
            return Some(self.refuse(call.version, ErrorCode::UnsupportedVersion));
        }
        Some(answer(self, |id| {
            check_group_id(id)?;
            match context.groups.find(context.env, call.broker, id)?.map(Group::membership) {
                Some(Membership::Consumer(group)) => Ok(describe(group, &context.env.logs)),
                _ => Err(Refusal::new(
                    ErrorCode::GroupIdNotFound,
                    "there is no consumer group with this id",
                )),
            }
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
            Ok(group) if request.include_authorized_operations => {
                group.with_authorized_operations(GROUP_OPERATIONS)
            }
            Ok(group) => group,
            Err(Refusal { error, message }) => DescribedGroup::default()
                .with_error_code(error.code())
                .with_error_message(message.map(Into::into)),
        }
        .with_group_id(id.clone())
    });
    ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
}
