//! ConsumerGroupHeartbeat. In version 0 the coordinator names a new member; later it names itself.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use ktrial_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::groups::{claim, client};
use super::serve::{Serve, text};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::group::{Assignor, Heartbeat, Owned, Partitions, by_topic};
use crate::core::log::Logs;
use crate::core::refusal::Refusal;

impl Serve for ConsumerGroupHeartbeatRequest {
    type Response = ConsumerGroupHeartbeatResponse;

    fn serve(
        &self,
        call: &Call,
        context: &mut Context<'_>,
    ) -> Option<ConsumerGroupHeartbeatResponse> {
        Some(answer(self, call, context).unwrap_or_else(|Refusal { error, message }| {
            self.refuse(call.version, error).with_error_message(message.map(Into::into))
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> ConsumerGroupHeartbeatResponse {
        ConsumerGroupHeartbeatResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &ConsumerGroupHeartbeatResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        Subject::default().with_group(&self.group_id)
    }
}

fn answer(
    request: &ConsumerGroupHeartbeatRequest,
    call: &Call,
    context: &mut Context<'_>,
) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
    if !context.env.settings.has_consumer_protocol() {
        return Err(ErrorCode::UnsupportedVersion.into());
    }
    if let Some(flaw) = flaw(request, call.version) {
        return Err(Refusal::new(ErrorCode::InvalidRequest, flaw));
    }
    if let Some(name) =
        request.server_assignor.as_deref().filter(|name| Assignor::named(name).is_none())
    {
        let message = format!("the assignors are uniform and range; there is no {name:?}");
        return Err(Refusal::new(ErrorCode::UnsupportedAssignor, message));
    }
    let member_id = match request.member_id.as_str() {
        "" if request.member_epoch == Heartbeat::JOIN => &context.env.ids.uuid().to_string(),
        given => given,
    };
    let beat = heartbeat(request, call, member_id);
    let (epoch, partitions) =
        context.groups.serve(context.env, call.broker, &request.group_id, |group| {
            group.consumer_heartbeat(&beat)
        })?;
    let interval_ms = if epoch < 0 {
        0
    } else {
        context.env.settings.consumer_timing(&request.group_id).heartbeat_interval_ms
    };
    Ok(ConsumerGroupHeartbeatResponse::default()
        .with_member_id(Some(text(member_id)))
        .with_member_epoch(epoch)
        .with_heartbeat_interval_ms(interval_ms)
        .with_assignment(partitions.as_ref().map(assignment)))
}

fn flaw(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Option<&'static str> {
    let is_blank = |text: &str| text.chars().all(|letter| letter <= ' ');
    let epoch = request.member_epoch;
    let joins = epoch == Heartbeat::JOIN;
    let needs_id = version >= 1 || epoch > 0 || epoch == Heartbeat::LEAVE;
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let subscribes =
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let flaws = [
        (needs_id && is_blank(&request.member_id), "the member id is blank"),
        (is_blank(&request.group_id), "the group id is blank"),
        (request.instance_id.as_deref().is_some_and(is_blank), "the instance id is blank"),
        (request.rack_id.as_deref().is_some_and(is_blank), "the rack id is blank"),
        (joins && request.rebalance_timeout_ms == -1, "a member needs a rebalance timeout to join"),
        (joins && !owns_nothing, "a member joins with an empty list of partitions"),
        (joins && !subscribes, "a member needs topics or a regular expression to join"),
        (
            epoch == Heartbeat::LEAVE_STATIC && request.instance_id.is_none(),
            "epoch -2 needs an instance id",
        ),
        (epoch < Heartbeat::LEAVE_STATIC, "no epoch is below -2"),
    ];
    flaws.into_iter().find_map(|(found, flaw)| found.then_some(flaw))
}

fn heartbeat<'a>(
    request: &'a ConsumerGroupHeartbeatRequest,
    call: &'a Call,
    member_id: &'a str,
) -> Heartbeat<'a> {
    let topics = request.subscribed_topic_names.as_ref();
    let owned = request.topic_partitions.as_ref();
    Heartbeat {
        claim: claim(member_id, &request.instance_id, request.member_epoch),
        client: client(call),
        requester: call.requester(),
        rack: request.rack_id.as_deref(),
        rebalance_timeout_ms: Some(request.rebalance_timeout_ms).filter(|timeout| *timeout != -1),
        topics: topics.map(|names| names.iter().map(|name| name.to_string()).collect()),
        pattern: request.subscribed_topic_regex.as_deref(),
        assignor: request.server_assignor.as_deref(),
        owned: owned.map(|topics| {
            Owned(topics.iter().map(|one| (one.topic_id, one.partitions.clone())).collect())
        }),
    }
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topic =
        |(id, indexes)| TopicPartitions::default().with_topic_id(id).with_partitions(indexes);
    Assignment::default()
        .with_topic_partitions(by_topic(partitions).into_iter().map(topic).collect())
}
