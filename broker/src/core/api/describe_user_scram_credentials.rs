//! DescribeUserScramCredentials: each user's mechanisms and iterations.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult as Described,
};
use ktrial_wire::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use super::Call;
use super::serve::{Serve, mentions, text};
use crate::core::context::Context;
use crate::core::users::Users;

impl Serve for DescribeUserScramCredentialsRequest {
    type Response = DescribeUserScramCredentialsResponse;

    fn serve(&self, _: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        let users = &context.env.users;
        let wanted = match self.users.as_deref() {
            None | Some([]) => mentions(users.names()),
            Some(named) => mentions(named.iter().map(|user| &*user.name)),
        };
        let results = wanted.iter().map(|(name, &times)| describe(users, name, times));
        Some(Self::Response::default().with_results(results.collect()))
    }

    /// Kafka gives one result for each user that is named, and leaves out the names.
    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        let refused = Described::default().with_error_code(error.code()).with_error_message(None);
        Self::Response::default()
            .with_error_code(error.code())
            .with_error_message(None)
            .with_results(vec![refused; self.users.as_ref().map_or(0, Vec::len)])
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        once(response.error_code).chain(response.results.iter().map(|result| result.error_code))
    }
}

fn describe(users: &Users, name: &str, mentions: usize) -> Described {
    let described = Described::default().with_user(text(name));
    let (error, problem) = match users.credentials(name) {
        _ if mentions > 1 => (
            ErrorCode::DuplicateResource,
            "Cannot describe SCRAM credentials for the same user twice in a single request",
        ),
        [] => (
            ErrorCode::ResourceNotFound,
            "Attempt to describe a user credential that does not exist",
        ),
        credentials => {
            let infos = credentials.iter().map(|credential| {
                CredentialInfo::default()
                    .with_mechanism(credential.hash as i8)
                    .with_iterations(credential.iterations as i32)
            });
            return described.with_credential_infos(infos.collect());
        }
    };
    let message = text(&format!("{problem}: {name}"));
    described.with_error_code(error.code()).with_error_message(Some(message))
}
