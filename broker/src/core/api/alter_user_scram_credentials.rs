//! AlterUserScramCredentials: creating, changing and deleting users' credentials.
//!
//! As in Kafka, a connection that has logged in goes on until it has to log in again.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use ktrial_wire::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use ktrial_wire::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use ktrial_wire::scram::{Credential, Hash, ITERATIONS};
use ktrial_wire::sorted::SortedMap;

use super::Call;
use super::serve::{Serve, mentions, text};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::refusal::Refusal;
use crate::core::users::Users;

/// One of a user's credentials, and what takes its place.
type Change = (Hash, Option<Credential>);

impl Serve for AlterUserScramCredentialsRequest {
    type Response = AlterUserScramCredentialsResponse;

    fn serve(&self, _: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        let env = &mut *context.env;
        let deletions = self.deletions.iter().map(|it| (&*it.name, deletion(it, &env.users)));
        let upsertions = self.upsertions.iter().map(|it| (&*it.name, upsertion(it)));
        let mut changes = SortedMap::new();
        for (name, change) in deletions.chain(upsertions) {
            match changes.get(name) {
                None => _ = changes.insert(name, change),
                Some(Ok(_)) => {
                    let twice = "A user credential cannot be altered twice in the same request";
                    changes.insert(name, Err(Refusal::new(ErrorCode::DuplicateResource, twice)));
                }
                Some(Err(_)) => {}
            }
        }
        let results = changes
            .into_iter()
            .map(|(name, change)| result(name, change.and_then(|it| apply(env, name, it)).err()));
        Some(Self::Response::default().with_results(results.collect()))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        let deleted = self.deletions.iter().map(|deletion| &*deletion.name);
        let names = mentions(deleted.chain(self.upsertions.iter().map(|it| &*it.name)));
        let results = names.keys().map(|name| result(name, Some(error.into())));
        Self::Response::default().with_results(results.collect())
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        response.results.iter().map(|result| result.error_code)
    }
}

fn apply(env: &mut Env, name: &str, change: Change) -> Result<(), Refusal> {
    let (hash, new) = change;
    if new.as_ref().is_some_and(|new| !env.users.has_room_for(name, new)) {
        let message = "the cluster has no room for more SCRAM credentials";
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    env.apply(env.users.alteration(name, hash, new));
    Ok(())
}

fn deletion(deletion: &ScramCredentialDeletion, users: &Users) -> Result<Change, Refusal> {
    let hash = checked_hash(&deletion.name, deletion.mechanism)?;
    if users.credential(&deletion.name, hash).is_none() {
        let message = "Attempt to delete a user credential that does not exist";
        return Err(Refusal::new(ErrorCode::ResourceNotFound, message));
    }
    Ok((hash, None))
}

fn upsertion(upsertion: &ScramCredentialUpsertion) -> Result<Change, Refusal> {
    let ScramCredentialUpsertion { name, mechanism, salt, salted_password, .. } = upsertion;
    let hash = checked_hash(name, *mechanism)?;
    let iterations = upsertion.iterations.try_into().unwrap_or(0);
    if !ITERATIONS.contains(&iterations) {
        let amount = if iterations < *ITERATIONS.start() { "few" } else { "many" };
        let message = format!("Too {amount} iterations");
        return Err(Refusal::new(ErrorCode::UnacceptableCredential, message));
    }
    Ok((hash, Some(Credential::new(hash, salt, iterations, salted_password))))
}

fn checked_hash(name: &str, mechanism: i8) -> Result<Hash, Refusal> {
    if name.is_empty() {
        return Err(Refusal::new(ErrorCode::UnacceptableCredential, "Username must not be empty"));
    }
    // The journal would cut a longer name, and so give its credential to another user.
    if name.len() > i16::MAX as usize {
        return Err(Refusal::new(ErrorCode::UnacceptableCredential, "Username is too long"));
    }
    Hash::with_code(mechanism)
        .ok_or_else(|| Refusal::new(ErrorCode::UnsupportedSaslMechanism, "Unknown SCRAM mechanism"))
}

fn result(name: &str, refusal: Option<Refusal>) -> AlterUserScramCredentialsResult {
    AlterUserScramCredentialsResult::default()
        .with_user(text(name))
        .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.error.code()))
        .with_error_message(refusal.and_then(|refusal| refusal.message).map(|it| text(&it)))
}
