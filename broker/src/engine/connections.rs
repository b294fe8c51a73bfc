//! The open connections, and the clients that may not have one.

use std::sync::Arc;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use tokio::sync::{mpsc, watch};

use crate::core::api::{Call, Response};
use crate::core::env::Env;
use crate::core::sasl::Session;
use crate::core::settings::Settings;
use crate::core::timers::{Timers, earliest};
use crate::core::types::{BrokerId, ConnectionId, ListenerId, Millis, Principal, Ticket};

/// What a connection is to do next.
#[derive(Debug)]
pub(crate) enum Delivery {
    Reply(Box<Response>),
    /// Read the next request: this one was a Produce with `acks=0`.
    Nothing,
    Close,
}

/// How the engine reaches a connection.
#[derive(Debug)]
pub(crate) struct Mailbox {
    /// With one request in flight, this holds at most an answer and the order to close.
    pub(crate) deliveries: mpsc::UnboundedReceiver<Delivery>,
    /// Whether the connection must leave its next request unread.
    pub(crate) muted: watch::Receiver<bool>,
}

#[derive(Debug, Default)]
pub(super) struct Connections {
    open: SortedMap<ConnectionId, Peer>,
    /// The client ids whose every request closes its connection.
    cut_off: SortedSet<String>,
    /// When each throttled connection is to be read again.
    unmutings: Timers<ConnectionId>,
    /// When each connection will have been idle for too long.
    idle_limits: Timers<ConnectionId>,
    last_id: u64,
    has_refused: bool,
}

/// The client's end of a connection.
#[derive(Debug)]
pub(super) struct Peer {
    pub(super) listener: ListenerId,
    pub(super) broker: BrokerId,
    /// The id in its latest request.
    pub(super) client_id: Arc<str>,
    pub(super) principal: Principal,
    host: Arc<str>,
    pub(super) latest_request: Ticket,
    pub(super) session: Session,
    deliveries: mpsc::UnboundedSender<Delivery>,
    muted: watch::Sender<bool>,
}

impl Connections {
    /// Refused clients come back many times a second, so only the first refusal is logged.
    pub(super) fn have_room(&mut self, host: &str, settings: &Settings) -> bool {
        let (open, per_ip) = (self.open.len(), settings.max_connections_per_ip);
        let limit = if open >= settings.max_connections {
            "max.connections and `ulimit -n`"
        } else if open >= per_ip && self.count_from(host) >= per_ip {
            "max.connections.per.ip"
        } else {
            return true;
        };
        if !std::mem::replace(&mut self.has_refused, true) {
            tracing::warn!(open, host, "refusing connections; raise {limit}");
        }
        false
    }

    pub(super) fn open(
        &mut self,
        listener: ListenerId,
        broker: BrokerId,
        host: &str,
        session: Session,
    ) -> (ConnectionId, Mailbox) {
        self.last_id += 1;
        let id = ConnectionId(self.last_id);
        let (sender, deliveries) = mpsc::unbounded_channel();
        let muted = watch::Sender::new(false);
        let mailbox = Mailbox { deliveries, muted: muted.subscribe() };
        let peer = Peer {
            listener,
            broker,
            client_id: Arc::default(),
            principal: Principal::anonymous(),
            // Kafka shows a host as Java prints an address.
            host: format!("/{host}").into(),
            latest_request: Ticket::default(),
            session,
            deliveries: sender,
            muted,
        };
        self.open.insert(id, peer);
        (id, mailbox)
    }

    /// Closes a connection and gives its peer, if it is open.
    pub(super) fn close(&mut self, id: ConnectionId) -> Option<Peer> {
        self.deliver(id, Delivery::Close);
        self.unmutings.cancel(&id);
        self.idle_limits.cancel(&id);
        self.open.remove(&id)
    }

    /// Closes them all, without telling the core.
    pub(super) fn abandon_all(&mut self) {
        self.open.clear();
        self.idle_limits = Timers::default();
    }

    /// Notes a connection's next request, and describes it for the core. `None` if it has closed.
    pub(super) fn begin_call(
        &mut self,
        id: ConnectionId,
        ticket: Ticket,
        client_id: &str,
        version: i16,
    ) -> Option<Call> {
        let peer = self.open.get_mut(&id)?;
        debug_assert!(peer.latest_request < ticket, "tickets are given out in order");
        if &*peer.client_id != client_id {
            peer.client_id = client_id.into();
        }
        peer.latest_request = ticket;
        Some(Call {
            ticket,
            broker: peer.broker,
            listener: peer.listener,
            version,
            client_id: peer.client_id.clone(),
            client_host: peer.host.clone(),
            principal: peer.principal.clone(),
            denial: None,
            forbidden: Default::default(),
        })
    }

    /// What is meant for a connection that has closed is lost, as on a network.
    pub(super) fn deliver(&self, id: ConnectionId, delivery: Delivery) {
        if let Some(peer) = self.open.get(&id) {
            _ = peer.deliveries.send(delivery);
        }
    }

    pub(super) fn mute(&mut self, id: ConnectionId, until: Millis) {
        if let Some(peer) = self.open.get(&id) {
            peer.muted.send_replace(true);
            self.unmutings.set(id, until);
        }
    }

    /// Notes that bytes have passed over a connection. As in Kafka, a request that waits for its
    /// answer does not keep it open.
    pub(super) fn note_activity(&mut self, id: ConnectionId, env: &Env) {
        if env.settings.max_idle_ms >= 0 && self.is_open(id) {
            let last_moment = env.now.saturating_add(env.settings.max_idle_ms);
            self.idle_limits.set(id, last_moment.saturating_add(1));
        }
    }

    pub(super) fn pop_idle(&mut self, now: Millis) -> Option<ConnectionId> {
        self.idle_limits.pop_due(now)
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        earliest([self.unmutings.next_deadline(), self.idle_limits.next_deadline()])
    }

    pub(super) fn unmute_due(&mut self, now: Millis) {
        while let Some(peer) = self.unmutings.pop_due(now).and_then(|id| self.open.get(&id)) {
            peer.muted.send_replace(false);
        }
    }

    pub(super) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Peer> {
        self.open.get_mut(&id)
    }

    pub(super) fn is_open(&self, id: ConnectionId) -> bool {
        self.open.contains_key(&id)
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }

    fn count_from(&self, host: &str) -> usize {
        self.open.values().filter(|peer| peer.host.trim_start_matches('/') == host).count()
    }

    pub(super) fn matching(&self, select: &dyn Fn(&Peer) -> bool) -> Vec<ConnectionId> {
        self.open.iter().filter(|(_, peer)| select(peer)).map(|(&id, _)| id).collect()
    }

    pub(super) fn cut_off_clients(&self) -> &SortedSet<String> {
        &self.cut_off
    }

    pub(super) fn cut_off(&mut self, client_id: &str) {
        self.cut_off.insert(client_id.to_owned());
    }

    /// Says whether the client was cut off.
    pub(super) fn heal(&mut self, client_id: &str) -> bool {
        self.cut_off.remove(client_id)
    }

    pub(super) fn heal_all(&mut self) {
        self.cut_off.clear();
    }
}
