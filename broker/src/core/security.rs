//! What the brokers ask of a connection, and how a client can fail to fit that.

use std::fmt;

/// The values of a client's `security.protocol`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SecurityProtocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl SecurityProtocol {
    pub(crate) fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

/// How a client's security settings do not fit the cluster's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "tls"), expect(dead_code, reason = "some need a TLS listener"))]
pub(crate) enum Mismatch {
    UnexpectedTls,
    MissingTls,
    FailedTls,
    UnexpectedLogin,
    MissingLogin,
    UnsupportedMechanism,
    WrongCredentials,
}

/// What the client did. It completes "a client …".
impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnexpectedTls => "speaks TLS, and the cluster speaks plain Kafka",
            Self::MissingTls => "speaks plain Kafka, and the cluster speaks TLS",
            Self::FailedTls => "and the cluster could not complete a TLS handshake",
            Self::UnexpectedLogin => "wants to log in with SASL, and the cluster has no logins",
            Self::MissingLogin => "does not log in, and the cluster demands a SASL login",
            Self::UnsupportedMechanism => "asks for a SASL mechanism that is not enabled",
            Self::WrongCredentials => "tried to log in with SASL, and its credentials were refused",
        })
    }
}
