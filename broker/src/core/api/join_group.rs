//! JoinGroup. It is answered when the group's next generation begins.

use std::iter::once;

use bytes::Bytes;
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::join_group_response::JoinGroupResponseMember;
use ktrial_wire::messages::{JoinGroupRequest, JoinGroupResponse};

use super::groups::{check_group_id, client, parked, with_group};
use super::serve::{Serve, code_of, text};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::group::{Generation, Join, JoinDetails, Joined, Protocols};
use crate::core::log::Logs;

impl Serve for JoinGroupRequest {
    type Response = JoinGroupResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<JoinGroupResponse> {
        let settings = &context.env.settings;
        let sessions =
            settings.group_min_session_timeout_ms..=settings.group_max_session_timeout_ms;
        let session = sessions.contains(&self.session_timeout_ms).then_some(());
        if let Err(error) =
            check_group_id(&self.group_id).and(session.ok_or(ErrorCode::InvalidSessionTimeout))
        {
            return Some(self.refuse(call.version, error).with_member_id(self.member_id.clone()));
        }
        let join = Join {
            request: parked(call),
            requester: call.requester(),
            member_id: &self.member_id,
            protocol_type: &self.protocol_type,
            details: join_details(self, call),
        };
        let accepted = with_group(context, call, &self.group_id, |group| group.join(join));
        accepted.err().map(|error| self.refuse(call.version, error))
    }

    fn refuse(&self, version: i16, error: ErrorCode) -> JoinGroupResponse {
        response(version, Joined { member_id: String::new(), outcome: Err(error) })
    }

    fn error_codes(response: &JoinGroupResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        Subject::default().with_group(&self.group_id)
    }
}

fn join_details(request: &JoinGroupRequest, call: &Call) -> JoinDetails {
    let protocols = request.protocols.iter();
    let protocols =
        protocols.map(|one| (one.name.to_string(), Bytes::copy_from_slice(&one.metadata)));
    JoinDetails {
        instance_id: request.group_instance_id.as_deref().map(str::to_owned),
        client: client(call),
        rebalance_timeout_ms: match call.version {
            0 => request.session_timeout_ms,
            _ => request.rebalance_timeout_ms,
        },
        session_timeout_ms: request.session_timeout_ms,
        protocols: Protocols(protocols.collect()),
    }
}

pub(super) fn response(version: i16, Joined { member_id, outcome }: Joined) -> JoinGroupResponse {
    let error_code = code_of(&outcome);
    let generation = outcome.unwrap_or_else(|_| Generation { number: -1, ..Generation::default() });
    let members = generation.members.into_iter().map(|(id, instance_id, metadata)| {
        JoinGroupResponseMember::default()
            .with_member_id(id.into())
            .with_group_instance_id(instance_id.map(Into::into))
            .with_metadata(metadata)
    });
    // No protocol is an empty name before version 7, and null from then on.
    let protocol = Some(generation.protocol.unwrap_or_default())
        .filter(|name| version < 7 || !name.is_empty());
    JoinGroupResponse::default()
        .with_error_code(error_code)
        .with_generation_id(generation.number)
        .with_protocol_type(generation.protocol_type.map(Into::into))
        .with_protocol_name(protocol.map(Into::into))
        .with_leader(generation.leader.into())
        .with_skip_assignment(generation.skip_assignment)
        .with_member_id(text(&member_id))
        .with_members(members.collect())
}
