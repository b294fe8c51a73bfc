//! CreateAcls.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::create_acls_request::AclCreation;
use ktrial_wire::messages::create_acls_response::AclCreationResult;
use ktrial_wire::messages::{CreateAclsRequest, CreateAclsResponse};

use super::Call;
use super::serve::Serve;
use crate::core::acl::{Acl, ResourcePattern};
use crate::core::context::Context;
use crate::core::refusal::Refusal;

/// The code that only a filter may have.
const ANY: i8 = 1;
const MATCH: i8 = 2;

impl Serve for CreateAclsRequest {
    type Response = CreateAclsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<CreateAclsResponse> {
        let env = &mut *context.env;
        if env.authorizer.is_enabled() && self.creations.iter().any(is_filter) {
            return Some(self.refuse(call.version, ErrorCode::UnknownServerError));
        }
        Some(answer(self, |creation| {
            env.check_authorizer()?;
            let unknown =
                || Refusal::new(ErrorCode::InvalidRequest, "a part of the ACL is unknown");
            env.create_acl(acl(creation).ok_or_else(unknown)?)
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> CreateAclsResponse {
        answer(self, |_| Err(error.into()))
    }

    fn error_codes(response: &CreateAclsResponse) -> impl Iterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }
}

fn is_filter(creation: &AclCreation) -> bool {
    let AclCreation { resource_type, resource_pattern_type, operation, permission_type, .. } =
        *creation;
    [resource_type, resource_pattern_type, operation, permission_type].contains(&ANY)
        || resource_pattern_type == MATCH
}

fn acl(creation: &AclCreation) -> Option<Acl> {
    let AclCreation { resource_type, resource_name, resource_pattern_type, .. } = creation;
    let pattern =
        ResourcePattern::from_codes(*resource_type, resource_name, *resource_pattern_type)?;
    Acl::from_codes(
        pattern,
        &creation.principal,
        &creation.host,
        creation.operation,
        creation.permission_type,
    )
}

fn answer(
    request: &CreateAclsRequest,
    mut create: impl FnMut(&AclCreation) -> Result<(), Refusal>,
) -> CreateAclsResponse {
    let results = request.creations.iter().map(|creation| match create(creation) {
        Ok(()) => AclCreationResult::default(),
        Err(Refusal { error, message }) => AclCreationResult::default()
            .with_error_code(error.code())
            .with_error_message(message.map(Into::into)),
    });
    CreateAclsResponse::default().with_results(results.collect())
}
