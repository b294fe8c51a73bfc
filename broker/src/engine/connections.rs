//! The open connections, and the clients that may not have one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::mpsc;

use crate::core::api::{Call, Response};
use crate::core::types::{BrokerId, ConnectionId, ListenerId, Ticket};

/// What a connection is to do next.
#[derive(Debug)]
pub(crate) enum Delivery {
    Reply(Response),
    /// Read the next request: this one was a Produce with `acks=0`.
    Nothing,
    Close,
}

/// A connection has one request in flight, so this holds at most an answer and the order to close.
pub(crate) type Mailbox = mpsc::UnboundedReceiver<Delivery>;

#[derive(Debug, Default)]
pub(super) struct Connections {
    open: BTreeMap<ConnectionId, Peer>,
    /// The client ids whose every request closes its connection.
    cut_off: BTreeSet<String>,
    last_id: u64,
}

/// The client's end of a connection.
#[derive(Debug)]
pub(super) struct Peer {
    pub(super) listener: ListenerId,
    pub(super) broker: BrokerId,
    /// The id in its latest request.
    pub(super) client_id: Arc<str>,
    host: Arc<str>,
    pub(super) latest_request: Ticket,
    mailbox: mpsc::UnboundedSender<Delivery>,
}

impl Connections {
    pub(super) fn open(
        &mut self,
        listener: ListenerId,
        broker: BrokerId,
        host: &str,
    ) -> (ConnectionId, Mailbox) {
        self.last_id += 1;
        let id = ConnectionId(self.last_id);
        let (sender, mailbox) = mpsc::unbounded_channel();
        let peer = Peer {
            listener,
            broker,
            client_id: Arc::default(),
            // Kafka shows a host as Java prints an address.
            host: format!("/{host}").into(),
            latest_request: Ticket::default(),
            mailbox: sender,
        };
        self.open.insert(id, peer);
        (id, mailbox)
    }

    /// Closes a connection and gives its peer, if it is open.
    pub(super) fn close(&mut self, id: ConnectionId) -> Option<Peer> {
        self.deliver(id, Delivery::Close);
        self.open.remove(&id)
    }

    /// Closes them all, without telling the core.
    pub(super) fn abandon_all(&mut self) {
        self.open.clear();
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
        })
    }

    /// What is meant for a connection that has closed is lost, as on a network.
    pub(super) fn deliver(&self, id: ConnectionId, delivery: Delivery) {
        if let Some(peer) = self.open.get(&id) {
            _ = peer.mailbox.send(delivery);
        }
    }

    pub(super) fn is_open(&self, id: ConnectionId) -> bool {
        self.open.contains_key(&id)
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn matching(&self, select: &dyn Fn(&Peer) -> bool) -> Vec<ConnectionId> {
        self.open.iter().filter(|(_, peer)| select(peer)).map(|(&id, _)| id).collect()
    }

    pub(super) fn cut_off_clients(&self) -> &BTreeSet<String> {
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
