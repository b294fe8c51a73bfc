//! A connection's way through its SASL login, and through logging in again (KIP-368).

mod mechanism;
mod oauth_bearer;

use std::sync::Arc;

use ktrial_wire::messages::{SaslAuthenticateResponse, SaslHandshakeResponse};
use ktrial_wire::{ErrorCode, StrBytes};

use self::mechanism::{Exchange, Failure, Step};
use crate::core::api::{Api, Request, Response};
use crate::core::env::Env;
use crate::core::refusal::Refusal;
use crate::core::security::{Mismatch, SecurityProtocol};
use crate::core::types::Millis;

/// Kafka refuses a connection's re-authentication if its last one began less long ago.
const LEAST_RENEWAL_INTERVAL_MS: Millis = 1000;

#[derive(Debug)]
pub(crate) struct Session {
    stage: Stage,
    /// It stays while the connection logs in again, which has to give the same user.
    login: Option<Login>,
    renewed_at: Option<Millis>,
}

#[derive(Debug)]
enum Stage {
    /// Requests are served: the client has logged in, or does not have to.
    Open,
    Handshake {
        has_versions: bool,
    },
    Authenticate {
        mechanism: Arc<str>,
        exchange: Exchange,
        has_bare_tokens: bool,
    },
    /// Whatever comes next closes the connection.
    Failed,
}

#[derive(Debug)]
struct Login {
    mechanism: Arc<str>,
    user: Arc<str>,
    expires_at: Option<Millis>,
}

/// What a connection's next frame has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expected {
    AnyRequest,
    /// ApiVersions or SaslHandshake.
    Handshake,
    Authenticate,
    /// A SASL message outside any request, as follows version 0 of SaslHandshake.
    BareToken,
}

#[derive(Debug)]
pub(crate) enum Admission {
    Serve,
    Refuse(ErrorCode),
    Close,
}

impl Session {
    pub(crate) fn new(protocol: SecurityProtocol) -> Self {
        let stage = if protocol.has_sasl() {
            Stage::Handshake { has_versions: false }
        } else {
            Stage::Open
        };
        Self { stage, login: None, renewed_at: None }
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.login.as_ref().map(|login| &*login.user)
    }

    pub(crate) fn expected(&self) -> Expected {
        match self.stage {
            Stage::Open => Expected::AnyRequest,
            Stage::Handshake { .. } => Expected::Handshake,
            Stage::Authenticate { has_bare_tokens: true, .. } => Expected::BareToken,
            Stage::Authenticate { .. } | Stage::Failed => Expected::Authenticate,
        }
    }

    pub(crate) fn expire(&mut self, now: Millis) {
        if let Some(login) = &mut self.login {
            login.expires_at = Some(now);
        }
    }

    /// Decides on a request before any rule or other part of the broker sees it.
    pub(crate) fn admit(&self, api: Api, now: Millis) -> Admission {
        match (&self.stage, api) {
            (Stage::Open, Api::SaslHandshake) if self.may_renew(now) => Admission::Serve,
            (Stage::Open, _) if self.expires_at().is_some_and(|end| end <= now) => Admission::Close,
            (Stage::Open, _)
            | (Stage::Handshake { has_versions: false }, Api::ApiVersions)
            | (Stage::Handshake { .. }, Api::SaslHandshake)
            | (Stage::Authenticate { .. }, Api::SaslAuthenticate) => Admission::Serve,
            (Stage::Authenticate { .. }, _) => Admission::Refuse(ErrorCode::IllegalSaslState),
            (Stage::Handshake { .. } | Stage::Failed, _) => Admission::Close,
        }
    }

    /// Answers a request that is a step of a login. `None` leaves the request to the core.
    pub(crate) fn serve(
        &mut self,
        request: &Request,
        version: i16,
        env: &mut Env,
    ) -> Option<(Response, Option<Mismatch>)> {
        match (request, &self.stage) {
            (Request::SaslHandshake(_), Stage::Open) if !self.may_renew(env.now) => None,
            (Request::SaslHandshake(handshake), Stage::Open | Stage::Handshake { .. }) => {
                let response = self.handshake(&handshake.mechanism, version, env);
                let mismatch = (response.error_code != 0).then_some(Mismatch::UnsupportedMechanism);
                Some((response.into(), mismatch))
            }
            (Request::SaslAuthenticate(token), Stage::Authenticate { .. }) => {
                Some(match self.authenticate(&token.auth_bytes, env) {
                    Ok(response) => (response.into(), None),
                    Err(message) => (failure(message).into(), Some(Mismatch::WrongCredentials)),
                })
            }
            _ => None,
        }
    }

    /// Notes what the client is told, which a rule may have changed, and says whether the
    /// connection stays open after that.
    pub(crate) fn survives(&mut self, response: &Response) -> bool {
        match (&mut self.stage, response) {
            (Stage::Open, Response::SaslAuthenticate(_)) if self.login.is_some() => {
                response.error().is_none_or(|error| error == ErrorCode::IllegalSaslState)
            }
            (Stage::Open, _) => true,
            (Stage::Handshake { has_versions }, Response::ApiVersions(_)) => {
                *has_versions = response.error().is_none();
                true
            }
            (_, Response::SaslHandshake(_) | Response::SaslAuthenticate(_)) => {
                response.error().is_none()
            }
            _ => false,
        }
    }

    fn expires_at(&self) -> Option<Millis> {
        self.login.as_ref()?.expires_at
    }

    fn may_renew(&self, now: Millis) -> bool {
        self.expires_at().is_some()
            && self.renewed_at.is_none_or(|last| now - last >= LEAST_RENEWAL_INTERVAL_MS)
    }

    fn handshake(&mut self, mechanism: &str, version: i16, env: &Env) -> SaslHandshakeResponse {
        let enabled = &env.settings.sasl_mechanisms.0;
        let offer = SaslHandshakeResponse::default()
            .with_mechanisms(enabled.iter().cloned().map(StrBytes::from_string).collect());
        let is_offered = enabled.iter().any(|name| name == mechanism);

        self.stage = Stage::Failed;
        let Some(exchange) = Exchange::of(mechanism).filter(|_| is_offered) else {
            return offer.with_error_code(ErrorCode::UnsupportedSaslMechanism.code());
        };
        self.renewed_at = self.login.is_some().then_some(env.now);
        // Kafka tells a client that changes its mechanism nothing, and hangs up on its next request.
        if self.login.as_ref().is_none_or(|login| *login.mechanism == *mechanism) {
            let (mechanism, has_bare_tokens) = (mechanism.into(), version == 0);
            self.stage = Stage::Authenticate { mechanism, exchange, has_bare_tokens };
        }
        offer
    }

    /// The error is what the client is told.
    fn authenticate(
        &mut self,
        message: &[u8],
        env: &mut Env,
    ) -> Result<SaslAuthenticateResponse, String> {
        let Stage::Authenticate { mechanism, exchange, has_bare_tokens } =
            std::mem::replace(&mut self.stage, Stage::Failed)
        else {
            return Err("Authentication failed: no handshake".to_owned());
        };
        let success = |reply: String| {
            SaslAuthenticateResponse::default()
                .with_error_message(None)
                .with_auth_bytes(reply.into())
        };
        match exchange.step(message, &env.users, &mut env.ids, env.now) {
            Ok(Step::Continue { reply, next }) => {
                self.stage = Stage::Authenticate { mechanism, exchange: next, has_bare_tokens };
                Ok(success(reply))
            }
            Ok(Step::Done { reply, user, expires_at }) => {
                if let Some(before) = self.user().filter(|&before| before != user) {
                    return Err(format!(
                        "Cannot change principals during re-authentication from User.{before}: \
                         User.{user}"
                    ));
                }
                let longest = Some(env.settings.max_reauth_ms).filter(|&ms| ms > 0);
                let limit = longest.map(|ms| env.now.saturating_add(ms));
                let expires_at = expires_at.into_iter().chain(limit).min();
                self.login = Some(Login { mechanism, user: user.into(), expires_at });
                self.stage = Stage::Open;
                let lifetime = expires_at.map_or(0, |end| end.saturating_sub(env.now));
                Ok(success(reply).with_session_lifetime_ms(lifetime))
            }
            Err(Failure::Explained(message)) => Err(message),
            Err(Failure::InvalidCredentials) => {
                let again = if self.login.is_some() { "re-" } else { "" };
                Err(format!(
                    "Authentication failed during {again}authentication due to invalid credentials \
                     with SASL mechanism {mechanism}"
                ))
            }
        }
    }
}

fn failure(message: String) -> SaslAuthenticateResponse {
    let Refusal { error, message } = Refusal::new(ErrorCode::SaslAuthenticationFailed, message);
    SaslAuthenticateResponse::default()
        .with_error_code(error.code())
        .with_error_message(message.map(StrBytes::from_string))
}
