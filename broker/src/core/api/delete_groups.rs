//! DeleteGroups.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::delete_groups_response::DeletableGroupResult;
use ktrial_wire::messages::{DeleteGroupsRequest, DeleteGroupsResponse};
use ktrial_wire::sorted::SortedSet;

use super::serve::{Serve, code_of};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::log::Logs;

impl Serve for DeleteGroupsRequest {
    type Response = DeleteGroupsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DeleteGroupsResponse> {
        Some(answer(self, |id| {
            call.check_access(ResourceType::Group, id)?;
            context.groups.serve(context.env, call.broker, id, |group| group.delete())
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DeleteGroupsResponse {
        answer(self, |_| Err(error))
    }

    fn error_codes(response: &DeleteGroupsResponse) -> impl Iterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.groups_names.iter().fold(Subject::default(), |subject, id| subject.with_group(id))
    }
}

fn answer(
    request: &DeleteGroupsRequest,
    mut delete: impl FnMut(&str) -> Result<(), ErrorCode>,
) -> DeleteGroupsResponse {
    let mut seen = SortedSet::new();
    let results = request.groups_names.iter().filter(|id| seen.insert(*id)).map(|id| {
        DeletableGroupResult::default()
            .with_group_id(id.clone())
            .with_error_code(code_of(&delete(id)))
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}
