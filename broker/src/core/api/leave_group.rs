//! LeaveGroup. It is for one member before version 3, and for any number from then on.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::leave_group_response::MemberResponse;
use ktrial_wire::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::groups::{claim, with_group};
use super::serve::{Serve, code_of};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::Logs;

impl Serve for LeaveGroupRequest {
    type Response = LeaveGroupResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<LeaveGroupResponse> {
        let batched = call.version >= 3;
        let leavers = match batched {
            true => self
                .members
                .iter()
                .map(|one| claim(&one.member_id, &one.group_instance_id, -1))
                .collect(),
            false => vec![claim(&self.member_id, &None, -1)],
        };
        let outcomes =
            match with_group(context, call, &self.group_id, |group| Ok(group.leave(&leavers))) {
                Ok(outcomes) => outcomes,
                Err(error) => return Some(self.refuse(call.version, error)),
            };
        let members = self.members.iter().zip(&outcomes).map(|(member, outcome)| {
            MemberResponse::default()
                .with_member_id(member.member_id.clone())
                .with_group_instance_id(member.group_instance_id.clone())
                .with_error_code(code_of(outcome))
        });
        let error_code = outcomes.first().filter(|_| !batched).map_or(0, code_of);
        Some(
            LeaveGroupResponse::default()
                .with_error_code(error_code)
                .with_members(members.collect()),
        )
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> LeaveGroupResponse {
        LeaveGroupResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &LeaveGroupResponse) -> impl Iterator<Item = i16> {
        once(response.error_code).chain(response.members.iter().map(|member| member.error_code))
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        Subject::default().with_group(&self.group_id)
    }
}
