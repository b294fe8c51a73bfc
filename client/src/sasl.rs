//! What a client logs in with.

use std::fmt;
use std::sync::Arc;

use ktrial_wire::scram::Hash;

/// A SASL mechanism and its credentials, for [`Client::sasl`](crate::Client::sasl).
///
/// This needs the Cargo feature `sasl`.
#[derive(Clone)]
pub struct Sasl(pub(crate) Mechanism);

#[derive(Clone)]
pub(crate) enum Mechanism {
    Plain(Arc<Account>),
    Scram(Hash, Arc<Account>),
    OAuthBearer(Arc<dyn Fn() -> String + Send + Sync>),
}

pub(crate) struct Account {
    pub(crate) user: String,
    pub(crate) password: String,
}

impl Sasl {
    /// PLAIN. It sends the password as it is, so use it over TLS.
    pub fn plain(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Mechanism::Plain(account(user.into(), password.into())))
    }

    /// SCRAM-SHA-256.
    pub fn scram_sha_256(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Mechanism::Scram(Hash::Sha256, account(user.into(), password.into())))
    }

    /// SCRAM-SHA-512.
    pub fn scram_sha_512(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self(Mechanism::Scram(Hash::Sha512, account(user.into(), password.into())))
    }

    /// OAUTHBEARER. `token` is called for every login, on the runtime, so it must not block.
    pub fn oauth_bearer(token: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self(Mechanism::OAuthBearer(Arc::new(token)))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.0 {
            Mechanism::Plain(_) => "PLAIN",
            Mechanism::Scram(hash, _) => hash.mechanism(),
            Mechanism::OAuthBearer(_) => "OAUTHBEARER",
        }
    }
}

impl fmt::Debug for Sasl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Sasl").field(&self.name()).finish_non_exhaustive()
    }
}

fn account(user: String, password: String) -> Arc<Account> {
    Arc::new(Account { user, password })
}
