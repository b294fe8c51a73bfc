//! Taking requests through their connection's session, which stands before the rules and the core.

use super::dispatcher::Dispatcher;
use crate::core::api::{Api, Request};
use crate::core::sasl::Admission;
use crate::core::security::Mismatch;
use crate::core::types::{ConnectionId, Principal};
use crate::error::{Error, Result};
use crate::history::{Arrival, EventKind};

impl Dispatcher {
    pub(super) fn admit(&mut self, connection: ConnectionId, api: Api) -> Admission {
        let peer = self.connections.get_mut(connection);
        peer.map_or(Admission::Close, |peer| peer.session.admit(api, self.core.env.now))
    }

    /// Has the session answer a step of a login, and the core any other request.
    pub(super) fn serve(&mut self, Arrival { connection, call, request, .. }: &Arrival) {
        let env = &mut self.core.env;
        if matches!(request, Request::SaslHandshake(_)) && !env.protocol.has_sasl() {
            self.note_mismatch(Mismatch::UnexpectedLogin);
        } else if let Some(peer) = self.connections.get_mut(*connection)
            && let Some((response, mismatch)) = peer.session.serve(request, call.version, env)
        {
            if let Some(user) = peer.session.user() {
                peer.principal = Principal::user(user);
            }
            if let Some(mismatch) = mismatch {
                self.note_mismatch(mismatch);
            }
            return self.core.reply(call.ticket, response);
        }
        self.core.serve(call, request);
    }

    pub(super) fn note_mismatch(&mut self, mismatch: Mismatch) {
        let env = &self.core.env;
        tracing::warn!("a client {mismatch}");
        self.recorder.record(env.now, EventKind::SecurityMismatch(mismatch, env.protocol));
    }

    pub(super) fn expire_sessions(&mut self, user: &str) -> Result<()> {
        let sessions = self.connections.matching(&|peer| peer.session.user() == Some(user));
        for &connection in &sessions {
            if let Some(peer) = self.connections.get_mut(connection) {
                peer.session.expire(self.core.env.now);
            }
        }
        if sessions.is_empty() { Err(Error::not_found("session of user", user)) } else { Ok(()) }
    }
}
