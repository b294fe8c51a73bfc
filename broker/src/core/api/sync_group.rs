//! SyncGroup. It is answered once the leader has sent the generation's assignments.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{SyncGroupRequest, SyncGroupResponse};

use super::groups::{claim, parked, with_group};
use super::serve::{Serve, code_of};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::group::{Sync, Synced};
use crate::core::log::Logs;

impl Serve for SyncGroupRequest {
    type Response = SyncGroupResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<SyncGroupResponse> {
        if lacks_protocol(self, call.version) {
            return Some(response(Err(ErrorCode::InconsistentGroupProtocol)));
        }
        let assignments =
            self.assignments.iter().map(|one| (one.member_id.as_str(), &*one.assignment));
        let sync = Sync {
            request: parked(call),
            claim: claim(&self.member_id, &self.group_instance_id, self.generation_id),
            protocol_type: self.protocol_type.as_deref(),
            protocol: self.protocol_name.as_deref(),
            assignments: assignments.collect(),
        };
        let accepted = with_group(context, call, &self.group_id, |group| group.sync(&sync));
        accepted.err().map(|error| response(Err(error)))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> SyncGroupResponse {
        response(Err(error))
    }

    fn error_codes(response: &SyncGroupResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        Subject::default().with_group(&self.group_id)
    }
}

pub(super) fn lacks_protocol(request: &SyncGroupRequest, version: i16) -> bool {
    version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none())
}

pub(super) fn response(outcome: Result<Synced, ErrorCode>) -> SyncGroupResponse {
    let response = SyncGroupResponse::default().with_error_code(code_of(&outcome));
    let Synced { protocol_type, protocol, assignment } = outcome.unwrap_or_default();
    response
        .with_protocol_type(protocol_type.map(Into::into))
        .with_protocol_name(protocol.map(Into::into))
        .with_assignment(assignment)
}
