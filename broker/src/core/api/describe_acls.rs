//! DescribeAcls.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use ktrial_wire::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::Call;
use super::serve::{Serve, text};
use crate::core::acl::{Acl, AclFilter};
use crate::core::context::Context;
use crate::core::refusal::Refusal;

impl Serve for DescribeAclsRequest {
    type Response = DescribeAclsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DescribeAclsResponse> {
        if let Err(Refusal { error, message }) = context.env.check_authorizer() {
            return Some(
                self.refuse(call.version, error).with_error_message(message.map(Into::into)),
            );
        }
        let filter = AclFilter {
            resource_type: self.resource_type_filter,
            name: self.resource_name_filter.as_deref(),
            pattern_type: self.pattern_type_filter,
            principal: self.principal_filter.as_deref(),
            host: self.host_filter.as_deref(),
            operation: self.operation,
            permission_type: self.permission_type,
        };
        let acls = context.env.authorizer.matching(&filter);
        let resources = acls.chunk_by(|a, b| a.pattern == b.pattern).map(|same| {
            let pattern = &same[0].pattern;
            DescribeAclsResource::default()
                .with_resource_type(pattern.resource_type as i8)
                .with_resource_name(text(&pattern.name))
                .with_pattern_type(pattern.pattern_type())
                .with_acls(same.iter().copied().map(describe).collect())
        });
        Some(DescribeAclsResponse::default().with_resources(resources.collect()))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeAclsResponse {
        DescribeAclsResponse::default().with_error_code(error.code()).with_error_message(None)
    }

    fn error_codes(response: &DescribeAclsResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}

fn describe(acl: &Acl) -> AclDescription {
    AclDescription::default()
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission_type())
}
