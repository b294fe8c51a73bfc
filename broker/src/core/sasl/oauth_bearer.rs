//! OAUTHBEARER (RFC 7628) with unsigned tokens, which is what Kafka takes until it is given a
//! validator.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ktrial_wire::scram::{split_attribute, split_header};
use serde_json::Value;

use crate::core::types::Millis;

const SEPARATOR: char = '\u{1}';

/// A client's first message.
pub(super) struct Bearer<'a> {
    pub(super) authorization_id: Option<&'a str>,
    pub(super) token: &'a str,
}

impl<'a> Bearer<'a> {
    /// `None` if it is malformed. Extensions are accepted and mean nothing.
    pub(super) fn parse(message: &'a [u8]) -> Option<Self> {
        let (authorization_id, rest) = split_header(str::from_utf8(message).ok()?)?;
        let pairs = rest.strip_prefix(SEPARATOR)?.strip_suffix(SEPARATOR)?;
        let mut auth = None;
        for pair in pairs.strip_suffix(SEPARATOR)?.split(SEPARATOR) {
            if let ("auth", value) = split_attribute(pair)? {
                auth = Some(value);
            }
        }
        let (scheme, token) = auth?.split_once(' ')?;
        let token = token.trim_start_matches(' ');
        scheme.eq_ignore_ascii_case("bearer").then_some(Self { authorization_id, token })
    }
}

/// The subject of an unsigned JSON Web Token and when it expires, if it is valid now.
pub(super) fn validate(token: &str, now: Millis) -> Option<(String, Millis)> {
    let (header, claims) = token.strip_suffix('.')?.split_once('.')?;
    let (header, claims) = (json(header)?, json(claims)?);
    let time = |claim: &Value| Some((claim.as_f64()? * 1000.0) as Millis);
    let subject = claims["sub"].as_str().filter(|subject| !subject.trim().is_empty())?;
    let expires_at = time(&claims["exp"])?;
    let issued_at = claims.get("iat").map_or(Some(now), time)?;
    let is_valid = header["alg"] == "none" && (issued_at..expires_at).contains(&now);
    is_valid.then(|| (subject.to_owned(), expires_at))
}

fn json(part: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok()?).ok()
}
