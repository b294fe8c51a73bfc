//! DeleteAcls. Each filter is matched against the ACLs as they were before the request.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::delete_acls_request::DeleteAclsFilter;
use ktrial_wire::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use ktrial_wire::messages::{DeleteAclsRequest, DeleteAclsResponse};
use ktrial_wire::sorted::SortedSet;

use super::Call;
use super::serve::{Serve, text};
use crate::core::acl::{Acl, AclFilter};
use crate::core::context::Context;
use crate::core::metadata::MetadataRecord;
use crate::core::refusal::Refusal;

/// The most records that Kafka's controller writes for one request.
const MAX_MATCHES: usize = 10_000;

impl Serve for DeleteAclsRequest {
    type Response = DeleteAclsResponse;

    fn serve(&self, _: &Call, context: &mut Context<'_>) -> Option<DeleteAclsResponse> {
        let env = &mut *context.env;
        let (mut doomed, mut room) = (SortedSet::new(), MAX_MATCHES);
        let response = answer(self, |filter| {
            env.check_authorizer()?;
            let invalid = |message| Refusal::new(ErrorCode::InvalidRequest, message);
            if !filter.is_known() {
                return Err(invalid("a part of the filter is unknown"));
            }
            let matches = env.authorizer.matching(&filter);
            room = room
                .checked_sub(matches.len())
                .ok_or_else(|| invalid("delete fewer ACLs at once"))?;
            doomed.extend(matches.iter().copied().cloned());
            Ok(matches.into_iter().map(describe).collect())
        });
        for acl in doomed {
            env.apply(MetadataRecord::AclDeleted(acl));
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DeleteAclsResponse {
        answer(self, |_| Err(error.into()))
    }

    fn error_codes(response: &DeleteAclsResponse) -> impl Iterator<Item = i16> {
        response.filter_results.iter().map(|result| result.error_code)
    }
}

fn filter(sent: &DeleteAclsFilter) -> AclFilter<'_> {
    AclFilter {
        resource_type: sent.resource_type_filter,
        name: sent.resource_name_filter.as_deref(),
        pattern_type: sent.pattern_type_filter,
        principal: sent.principal_filter.as_deref(),
        host: sent.host_filter.as_deref(),
        operation: sent.operation,
        permission_type: sent.permission_type,
    }
}

fn describe(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.pattern.resource_type as i8)
        .with_resource_name(text(&acl.pattern.name))
        .with_pattern_type(acl.pattern.pattern_type())
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission_type())
}

fn answer(
    request: &DeleteAclsRequest,
    mut delete: impl FnMut(AclFilter<'_>) -> Result<Vec<DeleteAclsMatchingAcl>, Refusal>,
) -> DeleteAclsResponse {
    let results = request.filters.iter().map(|sent| match delete(filter(sent)) {
        Ok(matches) => {
            DeleteAclsFilterResult::default().with_error_message(None).with_matching_acls(matches)
        }
        Err(Refusal { error, message }) => DeleteAclsFilterResult::default()
            .with_error_code(error.code())
            .with_error_message(message.map(Into::into)),
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}
