//! Everything between a connection and the core: this is where rules strike.
//!
//! Like the core, the gate has no sockets and no clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use ktrial_wire::ErrorCode;

use crate::core::api::{Api, Call, Produce, Request, Response};
use crate::core::timers::{Timers, earliest};
use crate::core::types::{BrokerId, Millis, Ticket};
use crate::core::{Core, Output};
use crate::engine::store::Store;
use crate::fault::{Action, Held, Rule, Rules};
use crate::history::{Arrival, Recorder};
use crate::{Error, Promise, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConnectionId(u64);

/// What a connection is to do next.
#[derive(Debug)]
pub(crate) enum Delivery {
    Reply(Response),
    /// Read the next request: this one was a Produce with `acks=0`.
    Nothing,
    Close,
}

#[derive(Debug)]
pub(crate) struct Gate {
    pub(crate) core: Core,
    pub(crate) rules: Rules,
    pub(crate) recorder: Recorder,
    store: Option<Store>,
    pub(crate) promises: Vec<Promise>,
    /// The client ids whose every request closes its connection.
    pub(crate) cut_off: BTreeSet<String>,
    /// How many requests of each kind have arrived.
    pub(crate) arrivals: BTreeMap<Api, u64>,
    peers: BTreeMap<ConnectionId, Peer>,
    in_flight: BTreeMap<Ticket, InFlight>,
    delayed: Timers<Ticket>,
    deliveries: VecDeque<(ConnectionId, Delivery)>,
    connections_seen: u64,
    requests_seen: u64,
}

/// The far end of a connection.
#[derive(Debug)]
pub(crate) struct Peer {
    pub(crate) broker: BrokerId,
    /// As of its latest request.
    pub(crate) client_id: Arc<str>,
    host: Arc<str>,
    latest: Ticket,
}

#[derive(Debug)]
struct InFlight {
    arrival: Arrival,
    fate: Fate,
}

/// What becomes of the core's answer.
#[derive(Debug)]
enum Fate {
    Delivered,
    /// The core was not asked.
    Forged,
    Dropped,
    Replaced(ErrorCode),
    /// These writes of a Produce fail, and the rest keep their results.
    PartlyReplaced(ErrorCode, Produce),
}

impl Gate {
    pub(crate) fn new(core: Core, store: Option<Store>) -> Self {
        let mut gate = Self {
            recorder: Recorder::new(&core.env),
            store,
            promises: Vec::new(),
            core,
            rules: Rules::default(),
            cut_off: BTreeSet::new(),
            arrivals: BTreeMap::new(),
            peers: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            delayed: Timers::default(),
            deliveries: VecDeque::new(),
            connections_seen: 0,
            requests_seen: 0,
        };
        gate.settle();
        gate
    }

    /// Starts over with `core`, closing every connection.
    pub(crate) fn reset(&mut self, core: Core) {
        self.close_where(|_| true);
        self.recorder = Recorder::new(&core.env);
        self.store.iter_mut().for_each(Store::start_over);
        self.promises.clear();
        self.core = core;
        self.rules.clear();
        self.cut_off.clear();
        self.arrivals.clear();
        self.in_flight.clear();
        self.delayed = Timers::default();
        self.settle();
    }

    /// Accepts a connection, unless the broker is stopped or has too many.
    pub(crate) fn connect(&mut self, broker: BrokerId, host: Arc<str>) -> Option<ConnectionId> {
        if self.peers.len() >= self.core.env.settings.max_connections {
            tracing::warn!(
                connections = self.peers.len(),
                "refusing one more; raise max.connections"
            );
            return None;
        }
        self.core.env.brokers.is_running(broker).then(|| {
            self.connections_seen += 1;
            let id = ConnectionId(self.connections_seen);
            self.peers.insert(
                id,
                Peer { broker, client_id: Arc::default(), host, latest: Ticket::default() },
            );
            id
        })
    }

    /// Forgets a connection. As in Kafka, a request that it left behind still takes effect.
    pub(crate) fn disconnect(&mut self, connection: ConnectionId) {
        if let Some(peer) = self.peers.remove(&connection)
            && self.core.fetches.cancel(peer.latest)
        {
            self.in_flight.remove(&peer.latest);
        }
    }

    /// Takes a connection's next request. Exactly one delivery follows, now or later.
    pub(crate) fn submit(
        &mut self,
        connection: ConnectionId,
        client_id: &str,
        version: i16,
        request: Request,
    ) {
        let Some(peer) = self.peers.get_mut(&connection) else { return };
        if self.cut_off.contains(client_id) {
            return self.close(connection);
        }
        if &*peer.client_id != client_id {
            peer.client_id = client_id.into();
        }
        self.requests_seen += 1;
        let nth = *self.arrivals.entry(request.api()).and_modify(|count| *count += 1).or_insert(1);
        peer.latest = Ticket(self.requests_seen);
        let call = Call {
            ticket: peer.latest,
            broker: peer.broker,
            version,
            client_id: peer.client_id.clone(),
            client_host: peer.host.clone(),
        };
        let arrival = Arrival { connection, call, request, nth, fault: None };
        if let Some(error) = self.obstacle(&arrival.request) {
            self.core.reply(arrival.call.ticket, arrival.request.refuse(version, error));
            self.keep(arrival, Fate::Forged);
        } else if let Some(spared) = self.try_rules(arrival, false) {
            self.apply(spared, Fate::Delivered);
        }
        self.settle();
    }

    pub(crate) fn connections(&self) -> usize {
        self.peers.len()
    }

    pub(crate) fn next_delivery(&mut self) -> Option<(ConnectionId, Delivery)> {
        self.deliveries.pop_front()
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        earliest([self.core.next_deadline(), self.delayed.next_deadline()])
    }

    /// Runs every timer up to `now`, each at its own time.
    pub(crate) fn advance_to(&mut self, now: Millis) {
        while let Some(deadline) = self.next_deadline().filter(|&deadline| deadline <= now) {
            self.core.env.now = self.core.env.now.max(deadline);
            self.core.fire_due();
            if let Some(ticket) = self.delayed.pop_due(deadline) {
                self.apply_kept(ticket);
            }
            self.settle();
        }
        self.core.env.now = self.core.env.now.max(now);
    }

    pub(crate) fn add_rule(&mut self, rule: Rule) -> Result<u64> {
        if let Some(broker) = rule.broker.filter(|&id| self.core.env.brokers.get(id).is_none()) {
            return Err(Error::field(
                "broker",
                format!("there is no broker {broker}; they are numbered from 1"),
            ));
        }
        self.rules.add(rule)
    }

    /// Applies what a rule holds, in the order it came, and says how many things that was.
    pub(crate) fn release(&mut self, rule: u64) -> Result<usize> {
        let holding = self.rules.take_held(rule)?;
        for held in &holding {
            match held {
                Held::Request(ticket) => self.apply_kept(*ticket),
                Held::Markers(id) => _ = self.core.txns.limit_markers(id, None),
            }
            self.settle();
        }
        Ok(holding.len())
    }

    /// The requests that the rule holds are lost. Its markers are written, as they are owed.
    pub(crate) fn remove_rule(&mut self, rule: u64) -> Result<()> {
        for held in self.rules.take_held(rule)? {
            match held {
                Held::Markers(id) => _ = self.core.txns.limit_markers(&id, None),
                Held::Request(ticket) => {
                    if let Some(lost) = self.in_flight.remove(&ticket) {
                        self.close(lost.arrival.connection);
                    }
                }
            }
        }
        self.rules.remove(rule);
        self.settle();
        Ok(())
    }

    /// Lets the core finish its background work, and passes on what it has to say.
    pub(crate) fn settle(&mut self) {
        self.core.settle();
        if let Some(store) = &mut self.store {
            store.save(self.core.log_events(), &self.core.env);
        }
        while let Some(output) = self.core.next_output() {
            match output {
                Output::Reply(ticket, response) => self.answer(ticket, response),
                Output::Log(event) => self.recorder.follow_log(self.core.env.now, event),
            }
        }
    }

    /// Like [`settle`](Self::settle), for a caller that must know that its change is stored.
    pub(crate) fn settle_durably(&mut self) -> Result<()> {
        self.settle();
        self.store.as_ref().map_or(Ok(()), Store::check)
    }

    /// Lets the next cluster have the data folder, even while handles to this one remain.
    pub(crate) fn release_storage(&mut self) {
        self.close_where(|_| true);
        self.store = None;
    }

    /// The error for a request that would tell of what a restart could undo.
    fn storage_error(&self, request: &Request) -> Option<ErrorCode> {
        self.store.as_ref()?.check().err().and(request.api().error_without_storage())
    }

    /// Why a request cannot be served at all.
    fn obstacle(&mut self, request: &Request) -> Option<ErrorCode> {
        if self.storage_error(request).is_some() {
            // There may be room on the disk by now.
            self.settle();
        }
        let excessive =
            || request.is_excessive(&self.core.env.logs).then_some(ErrorCode::PolicyViolation);
        self.storage_error(request).or_else(excessive)
    }

    pub(crate) fn close_where(&mut self, select: impl Fn(&Peer) -> bool) {
        let selected = self.peers.iter().filter(|(_, peer)| select(peer)).map(|(&id, _)| id);
        selected.collect::<Vec<_>>().into_iter().for_each(|connection| self.close(connection));
    }

    fn close(&mut self, connection: ConnectionId) {
        self.disconnect(connection);
        self.deliveries.push_back((connection, Delivery::Close));
    }

    /// Carries out the rule that strikes a request, or gives the request back if none does.
    fn try_rules(&mut self, mut arrival: Arrival, nonempty: bool) -> Option<Arrival> {
        let env = &self.core.env;
        let Some(fired) = self.rules.fire(&arrival.call, &arrival.request, &env.logs, nonempty)
        else {
            return Some(arrival);
        };
        tracing::info!(rule = %fired.rule, client_id = &*arrival.call.client_id, "a fault fired");
        arrival.fault = Some(Arc::new(fired.rule.clone()));
        if fired.action.intercepts() {
            self.recorder.intercepted(env, &arrival);
        }
        let ticket = arrival.call.ticket;
        match (fired.action, &mut arrival.request) {
            (Action::Error(error) | Action::ErrorAfterApply(error), Request::Produce(produce)) => {
                let mut spared = produce.clone();
                let failing = spared.split_off(|write| {
                    fired.rule.matches_partition(write.topic(&env.logs), Some(write.partition))
                });
                if fired.action == Action::Error(error) {
                    *produce = spared;
                }
                self.apply(arrival, Fate::PartlyReplaced(error, failing));
            }
            (Action::Error(error), request) => {
                self.core.reply(ticket, request.refuse(arrival.call.version, error));
                self.keep(arrival, Fate::Forged);
            }
            (Action::ErrorAfterApply(error), _) => self.apply(arrival, Fate::Replaced(error)),
            (Action::DropRequest, _) => self.close(arrival.connection),
            (Action::DropResponse, _) => self.apply(arrival, Fate::Dropped),
            (Action::Delay { ms }, _) => {
                self.delayed.set(ticket, env.now.saturating_add_unsigned(ms));
                self.keep(arrival, Fate::Delivered);
            }
            (Action::Hold, _) => {
                fired.holding.push(Held::Request(ticket));
                self.keep(arrival, Fate::Delivered);
            }
            (Action::HoldMarkers { after }, request) => {
                let id: Arc<str> = request.subject(&env.logs).transactional_ids.concat().into();
                self.core.serve(&arrival.call, request);
                if self.core.txns.limit_markers(&id, Some(after)) {
                    fired.holding.push(Held::Markers(id));
                }
                self.keep(arrival, Fate::Delivered);
            }
        }
        None
    }

    fn apply(&mut self, arrival: Arrival, fate: Fate) {
        self.core.serve(&arrival.call, &arrival.request);
        self.keep(arrival, fate);
    }

    fn keep(&mut self, arrival: Arrival, fate: Fate) {
        self.in_flight.insert(arrival.call.ticket, InFlight { arrival, fate });
    }

    /// Applies a request that was held or delayed, unless its broker has stopped since.
    fn apply_kept(&mut self, ticket: Ticket) {
        if let Some(InFlight { arrival, fate }) = self.in_flight.remove(&ticket)
            && self.core.env.brokers.is_running(arrival.call.broker)
        {
            self.apply(arrival, fate);
        }
    }

    fn answer(&mut self, ticket: Ticket, mut response: Response) {
        let Some(InFlight { mut arrival, fate }) = self.in_flight.remove(&ticket) else { return };
        if arrival.fault.is_none() && matches!(&response, Response::Fetch(got) if got.has_batches())
        {
            // A fetch changes nothing, so a rule can strike it now as if it had only just arrived.
            let Some(spared) = self.try_rules(arrival, true) else { return };
            arrival = spared;
        }
        let fate = self.storage_error(&arrival.request).map_or(fate, Fate::Replaced);
        let connection = arrival.connection;
        let nothing_applied = matches!(fate, Fate::Forged)
            || matches!(&arrival.request, Request::Produce(spared) if spared.writes.is_empty());
        if !nothing_applied {
            let heard = matches!(fate, Fate::Delivered) && self.peers.contains_key(&connection);
            self.recorder.answered(&self.core.env, &arrival, &response, heard);
        }
        let Arrival { call, request, .. } = arrival;
        match (fate, &mut response) {
            (Fate::Dropped, _) => return self.close(connection),
            (Fate::Replaced(error), _) => response = request.refuse(call.version, error),
            (Fate::PartlyReplaced(error, failing), Response::Produce(results)) => {
                failing.refuse_in(results, error)
            }
            _ => {}
        }
        match request {
            // Closing the connection is the only way to tell such a producer of an error.
            Request::Produce(Produce { acks: 0, .. }) if response.error().is_some() => {
                self.close(connection)
            }
            Request::Produce(Produce { acks: 0, .. }) => {
                self.deliveries.push_back((connection, Delivery::Nothing))
            }
            _ => self.deliveries.push_back((connection, Delivery::Reply(response))),
        }
    }
}
