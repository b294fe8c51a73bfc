//! The values of the security settings that are more than a number.

use super::definition::{FromSetting, Kind, list_items};

/// Whether a TLS client is asked for a certificate.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ClientAuth {
    None,
    Requested,
    Required,
}

impl ClientAuth {
    pub(super) const KIND: Kind = Kind::OneOf(&["none", "requested", "required"]);
}

impl FromSetting for ClientAuth {
    fn from_setting(value: &str) -> Self {
        match value {
            "requested" => Self::Requested,
            "required" => Self::Required,
            _ => Self::None,
        }
    }
}

/// The SASL mechanisms that are offered.
#[derive(Clone, Debug)]
pub(crate) struct Mechanisms(pub(crate) Vec<String>);

impl Mechanisms {
    pub(super) const KIND: Kind =
        Kind::AnyOf(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"]);
}

/// A real cluster's settings may name GSSAPI, which is accepted and never offered.
impl FromSetting for Mechanisms {
    fn from_setting(value: &str) -> Self {
        Self(list_items(value).filter(|&name| name != "GSSAPI").map(str::to_owned).collect())
    }
}
