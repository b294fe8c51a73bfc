//! Heartbeat.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{HeartbeatRequest, HeartbeatResponse};

use super::groups::{check_group_id, claim};
use super::serve::{Serve, code_of};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::Logs;

impl Serve for HeartbeatRequest {
    type Response = HeartbeatResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<HeartbeatResponse> {
        let claim = claim(&self.member_id, &self.group_instance_id, self.generation_id);
        let Context { env, groups, .. } = context;
        let outcome = check_group_id(&self.group_id).and_then(|()| {
            groups.serve(env, call.broker, &self.group_id, |group| group.heartbeat(claim))
        });
        // Kafka does not trouble a member with the news that its coordinator is loading.
        if outcome == Err(ErrorCode::CoordinatorLoadInProgress) {
            return Some(HeartbeatResponse::default());
        }
        Some(HeartbeatResponse::default().with_error_code(code_of(&outcome)))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> HeartbeatResponse {
        HeartbeatResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &HeartbeatResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        Subject::default().with_group(&self.group_id)
    }
}
