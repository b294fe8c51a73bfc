//! The broker's half of each SASL mechanism.
//!
//! Failures are worded as Kafka words them, since clients show them and some match on them.

use ktrial_wire::scram::{Challenge, ClientFirst, Hash};

use super::oauth_bearer::{self, Bearer};
use crate::core::ids::Ids;
use crate::core::types::Millis;
use crate::core::users::Users;

const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;
const OTHER_AUTHORIZATION_ID: &str =
    "Authentication failed: Client requested an authorization id that is different from username";

/// An exchange that waits for the client's next message.
#[derive(Debug)]
pub(super) enum Exchange {
    Plain,
    ScramFirst(Hash),
    ScramFinal {
        user: String,
        challenge: Box<Challenge>,
    },
    OAuthBearer,
    /// The client has been told that its token is invalid, and is to acknowledge that.
    InvalidToken,
}

/// What follows from a client's message, with the broker's reply to it.
pub(super) enum Step {
    Continue { reply: String, next: Exchange },
    Done { reply: String, user: String, expires_at: Option<Millis> },
}

pub(super) enum Failure {
    /// The client is told no more, so that it cannot learn whether the user exists.
    InvalidCredentials,
    Explained(String),
}

impl Exchange {
    /// `None` if there is no such mechanism here.
    pub(super) fn of(mechanism: &str) -> Option<Self> {
        match mechanism {
            "PLAIN" => Some(Self::Plain),
            "OAUTHBEARER" => Some(Self::OAuthBearer),
            _ => Hash::ALL.into_iter().find(|it| it.mechanism() == mechanism).map(Self::ScramFirst),
        }
    }

    pub(super) fn step(
        self,
        message: &[u8],
        users: &Users,
        ids: &mut Ids,
        now: Millis,
    ) -> Result<Step, Failure> {
        match self {
            Self::Plain => plain(message, users).map_err(Failure::Explained),
            Self::ScramFirst(hash) => scram_first(message, hash, users, ids),
            Self::ScramFinal { user, challenge } => {
                let reply = challenge.verify(message).ok_or(Failure::InvalidCredentials)?;
                Ok(Step::Done { reply, user, expires_at: None })
            }
            Self::InvalidToken if message == [1] => Err(Failure::Explained(INVALID_TOKEN.into())),
            Self::OAuthBearer | Self::InvalidToken => bearer_token(message, now),
        }
    }
}

/// RFC 4616.
fn plain(message: &[u8], users: &Users) -> Result<Step, String> {
    let message = String::from_utf8_lossy(message);
    let fields: Vec<_> = message.split('\0').take(4).collect();
    let &[authorization_id, user, password] = &fields[..] else {
        return Err(format!(
            "Invalid SASL/PLAIN response: expected 3 tokens, got {}",
            fields.len()
        ));
    };
    let problem = if user.is_empty() {
        "Authentication failed: username not specified"
    } else if password.is_empty() {
        "Authentication failed: password not specified"
    } else if !users.has_password(user, password) {
        "Authentication failed: Invalid username or password"
    } else if !["", user].contains(&authorization_id) {
        OTHER_AUTHORIZATION_ID
    } else {
        return Ok(Step::Done { reply: String::new(), user: user.to_owned(), expires_at: None });
    };
    Err(problem.to_owned())
}

fn scram_first(message: &[u8], hash: Hash, users: &Users, ids: &mut Ids) -> Result<Step, Failure> {
    // There are no delegation tokens, so every one is unknown.
    let first = ClientFirst::parse(message).filter(|first| !first.is_token);
    let first = first.ok_or(Failure::InvalidCredentials)?;
    let credential = users.credential(&first.user, hash).ok_or(Failure::InvalidCredentials)?;
    if first.authorization_id.as_ref().is_some_and(|id| *id != first.user) {
        return Err(Failure::Explained(OTHER_AUTHORIZATION_ID.to_owned()));
    }
    let user = first.user.clone();
    let challenge = Box::new(first.challenge(credential.clone(), &ids.uuid().simple().to_string()));
    Ok(Step::Continue {
        reply: challenge.message.clone(),
        next: Exchange::ScramFinal { user, challenge },
    })
}

fn bearer_token(message: &[u8], now: Millis) -> Result<Step, Failure> {
    let Bearer { authorization_id, token } =
        Bearer::parse(message).ok_or(Failure::InvalidCredentials)?;
    let Some((user, expires_at)) = oauth_bearer::validate(token, now) else {
        return Ok(Step::Continue {
            reply: INVALID_TOKEN.to_owned(),
            next: Exchange::InvalidToken,
        });
    };
    if let Some(id) = authorization_id.filter(|&id| id != user) {
        return Err(Failure::Explained(format!(
            "Authentication failed: Client requested an authorization id ({id}) that is different \
             from the token's principal name ({user})"
        )));
    }
    Ok(Step::Done { reply: String::new(), user, expires_at: Some(expires_at) })
}
