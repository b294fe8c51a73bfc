//! The path of a request: from its connection, past the rules, to the core and back.
//!
//! Like the core, this has no sockets and no clock.

use ktrial_wire::ErrorCode;

use super::connections::{Connections, Delivery, Mailbox, Peer};
use super::journal::Journal;
use super::listeners::Listeners;
use super::purgatory::Purgatory;
use super::requests::{InFlight, Requests, ResponseHandling, Withheld};
use super::tap::{Tap, Traffic};
use crate::core::api::{Produce, Request, Response};
use crate::core::env::Env;
use crate::core::log::LogEvent;
use crate::core::sasl::{Admission, Session};
use crate::core::timers::earliest;
use crate::core::types::{BrokerId, ConnectionId, ListenerId, Millis, Ticket, TopicPartition};
use crate::core::{Core, Output};
use crate::error::Result;
use crate::fault::{Moment, Rules};
use crate::history::{Arrival, Recorder};

/// Moves requests and responses between its parts, none of which knows of another.
#[derive(Debug)]
pub(super) struct Dispatcher {
    pub(super) connections: Connections,
    pub(super) listeners: Listeners,
    pub(super) requests: Requests,
    pub(super) purgatory: Purgatory,
    pub(super) rules: Rules,
    pub(super) core: Core,
    pub(super) recorder: Recorder,
    pub(super) tap: Tap,
    /// What the watchers have yet to be shown.
    pub(super) changed_partitions: Vec<TopicPartition>,
    journal: Option<Journal>,
}

impl Dispatcher {
    pub(super) fn new(core: Core, journal: Option<Journal>) -> Result<Self> {
        let mut dispatcher = Self {
            connections: Connections::default(),
            listeners: Listeners::default(),
            requests: Requests::default(),
            purgatory: Purgatory::default(),
            rules: Rules::default(),
            tap: Tap::default(),
            changed_partitions: Vec::new(),
            recorder: Recorder::new(&core.env),
            core,
            journal,
        };
        dispatcher.settle_durably()?;
        Ok(dispatcher)
    }

    /// Starts over with `core`, closing every connection. Nothing changes unless it can be stored.
    pub(super) fn reset(&mut self, mut core: Core) -> Result<()> {
        if let Some(journal) = &mut self.journal {
            journal.start_over(&mut core.env)?;
        }
        self.close_where(&|_| true);
        self.connections.heal_all();
        self.requests.clear();
        self.purgatory = Purgatory::default();
        self.rules.clear();
        self.recorder.restart(&core.env);
        self.core = core;
        self.settle();
        Ok(())
    }

    /// Loses what a restart would: connections, their requests, and what coordinators do not log.
    pub(super) fn restart_in_place(&mut self) {
        self.close_where(&|_| true);
        self.requests.clear();
        self.purgatory = Purgatory::default();
        self.core.restart_in_place();
        self.settle();
    }

    /// Closes every connection, and lets the next cluster have the data folder.
    pub(super) fn shut_down(&mut self, now: Millis) {
        self.close_where(&|_| true);
        if let Some(journal) = self.journal.take() {
            journal.close(now);
        }
    }

    /// Accepts a connection, unless the broker is stopped or has too many.
    pub(super) fn connect(
        &mut self,
        listener: ListenerId,
        broker: BrokerId,
        host: &str,
    ) -> Option<(ConnectionId, Mailbox)> {
        if !self.connections.have_room(host, &self.core.env.settings) {
            return None;
        }
        let env = &self.core.env;
        let open = || self.connections.open(listener, broker, host, Session::new(env.protocol));
        let opened = env.brokers.is_running(broker).then(open);
        opened.inspect(|(id, _)| self.connections.note_activity(*id, env))
    }

    /// As in Kafka, a request that the connection leaves behind still takes effect.
    pub(super) fn close(&mut self, connection: ConnectionId) {
        let Some(peer) = self.connections.close(connection) else { return };
        self.tap.report(|| Traffic::Closed { listener: peer.listener, connection: connection.0 });
        if self.core.fetches.cancel(peer.latest_request) {
            self.requests.take(peer.latest_request);
        }
    }

    pub(super) fn close_where(&mut self, select: &dyn Fn(&Peer) -> bool) {
        for connection in self.connections.matching(select) {
            self.close(connection);
        }
    }

    /// Takes a connection's next request. Exactly one delivery follows, now or later.
    pub(super) fn submit(
        &mut self,
        connection: ConnectionId,
        client_id: &str,
        version: i16,
        request: Request,
    ) {
        if self.connections.cut_off_clients().contains(client_id) {
            return self.close(connection);
        }
        let refusal = match self.admit(connection, request.api()) {
            Admission::Serve => None,
            Admission::Refuse(error) => Some(error),
            Admission::Close => return self.close(connection),
        };
        let ticket = self.requests.next_ticket();
        let Some(call) = self.connections.begin_call(connection, ticket, client_id, version) else {
            return;
        };
        self.connections.note_activity(connection, &self.core.env);
        let nth = self.requests.count(request.api());
        // It is large and is handed on many times, as its response will be, so both are boxed.
        let arrival = Box::new(Arrival { connection, call, request, nth, fault: None });
        if let Some(error) = refusal.or_else(|| self.reason_to_refuse(&arrival.request)) {
            self.refuse(arrival, error);
        } else if let Some(spared) = self.strike(arrival, Moment::Arrival) {
            self.apply(spared, ResponseHandling::Send);
        }
        self.settle();
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        earliest([
            self.core.next_deadline(),
            self.requests.next_deadline(),
            self.purgatory.next_deadline(),
            self.connections.next_deadline(),
        ])
    }

    /// Runs every timer up to `now`, each at its own time.
    pub(super) fn advance_to(&mut self, now: Millis) {
        while let Some(deadline) = self.next_deadline().filter(|&deadline| deadline <= now) {
            self.core.env.now = self.core.env.now.max(deadline);
            self.core.fire_due();
            self.connections.unmute_due(deadline);
            while let Some(idle) = self.connections.pop_idle(deadline) {
                self.close(idle);
            }
            match self.requests.pop_due(deadline) {
                Some(ticket) if self.requests.is_withheld(ticket) => self.send_late(ticket),
                Some(ticket) => self.apply_late(ticket),
                None => {}
            }
            self.settle();
        }
        self.core.env.now = self.core.env.now.max(now);
    }

    /// Lets the core finish its background work, journals the changes, and only then answers.
    pub(super) fn settle(&mut self) {
        self.core.settle();
        if let Some(journal) = &mut self.journal {
            journal.save(&mut self.core.env);
        }
        let have_replicas_changed = self.core.log_events().any(|event| {
            matches!(event, LogEvent::ReplicasChanged(_) | LogEvent::TopicDeleted { .. })
        });
        while let Some(output) = self.core.next_output() {
            match output {
                Output::Reply(ticket, response) => self.answer(ticket, response),
                Output::Log(event) => {
                    let is_new = |id: &&TopicPartition| self.changed_partitions.last() != Some(id);
                    self.changed_partitions.extend(event.partition().filter(is_new).cloned());
                    self.recorder.follow_log(&self.core.env, event);
                }
            }
        }
        self.end_waits_for_replicas(have_replicas_changed);
    }

    /// Like [`settle`](Self::settle), for a caller that must know that its change is stored.
    pub(super) fn settle_durably(&mut self) -> Result<()> {
        self.settle();
        if self.is_journal_behind() { self.check_journal() } else { Ok(()) }
    }

    /// Fails unless the disk has room for a change of at most this many bytes.
    pub(super) fn check_room(&mut self, bytes: impl FnOnce(&Env) -> usize) -> Result<()> {
        if self.is_journal_behind() {
            // There may be room on the disk by now.
            self.settle();
        }
        self.journal.as_mut().map_or(Ok(()), |journal| journal.check_room(bytes(&self.core.env)))
    }

    /// Fails if the last attempt to write to the data folder did.
    pub(super) fn check_journal(&self) -> Result<()> {
        self.journal.as_ref().map_or(Ok(()), Journal::check)
    }

    fn is_journal_behind(&self) -> bool {
        self.journal.as_ref().is_some_and(Journal::is_behind)
    }

    pub(super) fn apply(&mut self, arrival: Box<Arrival>, handling: ResponseHandling) {
        self.serve(&arrival);
        self.requests.keep(arrival, handling);
    }

    /// Applies a request that was held or delayed, unless its broker has stopped since.
    pub(super) fn apply_late(&mut self, ticket: Ticket) {
        if let Some(InFlight { arrival, handling }) = self.requests.take(ticket)
            && self.core.env.brokers.is_running(arrival.call.broker)
        {
            debug_assert!(arrival.fault.is_some(), "only a rule makes a request late");
            self.apply(arrival, handling);
        }
    }

    /// Answers a request with an error, and does not apply it.
    pub(super) fn refuse(&mut self, arrival: Box<Arrival>, error: ErrorCode) {
        let Arrival { call, request, .. } = &*arrival;
        self.core.reply(call.ticket, request.refuse(call.version, error));
        self.requests.keep(arrival, ResponseHandling::SendRefusal);
    }

    fn reason_to_refuse(&mut self, request: &Request) -> Option<ErrorCode> {
        if self.storage_error(request).is_some() {
            // There may be room on the disk by now.
            self.settle();
        }
        let excessive =
            || request.is_excessive(&self.core.env.logs).then_some(ErrorCode::PolicyViolation);
        self.storage_error(request).or_else(excessive)
    }

    /// The error for a request whose answer would tell of something that a restart could undo.
    fn storage_error(&self, request: &Request) -> Option<ErrorCode> {
        self.is_journal_behind().then(|| request.api().error_without_storage())?
    }

    fn answer(&mut self, ticket: Ticket, response: Box<Response>) {
        let Some(InFlight { mut arrival, handling }) = self.requests.take(ticket) else {
            return;
        };
        let found_batches = matches!(&*response, Response::Fetch(reply) if reply.has_batches());
        if found_batches && arrival.fault.is_none() {
            // A fetch changes nothing, so a rule can strike it now as if it had only just arrived.
            let Some(spared) = self.strike(arrival, Moment::FetchFoundBatches) else { return };
            arrival = spared;
        }
        let awaiting = match handling {
            ResponseHandling::SendRefusal => None,
            _ => arrival.request.awaiting(&arrival.call, &response, &self.core.env),
        };
        match awaiting {
            Some(awaiting) => self.await_replicas(InFlight { arrival, handling }, awaiting),
            None => self.conclude(InFlight { arrival, handling }, response, None),
        }
    }

    /// Does with a final response what its handling says. If the request is in the history
    /// already, `recorded` is the number of that event.
    pub(super) fn conclude(
        &mut self,
        request: InFlight,
        mut response: Box<Response>,
        recorded: Option<u64>,
    ) {
        let InFlight { arrival, mut handling } = request;
        if let Some(error) = self.storage_error(&arrival.request) {
            handling = ResponseHandling::ReplaceWith(error);
        }
        if let ResponseHandling::Throttle { ms } = handling {
            response.throttle(ms);
            let until = self.core.env.now.saturating_add(ms.into());
            self.connections.mute(arrival.connection, until);
        }
        if !matches!(handling, ResponseHandling::SendRefusal) {
            let heard =
                matches!(handling, ResponseHandling::Send | ResponseHandling::Throttle { .. })
                    && self.connections.is_open(arrival.connection);
            match recorded {
                None => self.recorder.answered(&self.core.env, &arrival, &response, heard),
                Some(event) if heard => self.recorder.heard_late(event),
                Some(_) => {}
            }
        }
        if let ResponseHandling::Withhold { ms } = handling {
            let until = ms.map(|ms| self.core.env.now.saturating_add_unsigned(ms));
            let event = recorded.unwrap_or(self.recorder.latest());
            return self.requests.withhold(Withheld { arrival, response, event }, until);
        }
        self.respond(&arrival, response, handling);
    }

    pub(super) fn respond(
        &mut self,
        arrival: &Arrival,
        response: Box<Response>,
        handling: ResponseHandling,
    ) {
        let Some(mut response) = handled(arrival, response, handling) else {
            return self.close(arrival.connection);
        };
        let unanswered = matches!(arrival.request, Request::Produce(Produce { acks: 0, .. }));
        if unanswered && response.error().is_some() {
            // Closing the connection is the only way to tell such a producer of an error.
            self.close(arrival.connection);
        } else if let Some(peer) = self.connections.get_mut(arrival.connection) {
            let survives = peer.session.survives(&response);
            self.listeners.readdress(arrival.call.listener, &mut response);
            self.tap.response(arrival, &response);
            let delivery = if unanswered { Delivery::Nothing } else { Delivery::Reply(response) };
            self.connections.deliver(arrival.connection, delivery);
            if !survives {
                self.close(arrival.connection);
            }
            self.connections.note_activity(arrival.connection, &self.core.env);
        }
    }
}

/// What the client gets in the end, if anything.
fn handled(
    arrival: &Arrival,
    mut response: Box<Response>,
    handling: ResponseHandling,
) -> Option<Box<Response>> {
    match handling {
        ResponseHandling::Send
        | ResponseHandling::SendRefusal
        | ResponseHandling::Throttle { .. } => {}
        ResponseHandling::Drop | ResponseHandling::Withhold { .. } => return None,
        ResponseHandling::ReplaceWith(error) => {
            *response = arrival.request.refuse(arrival.call.version, error);
        }
        ResponseHandling::FailWrites { error, writes } => {
            debug_assert!(matches!(*response, Response::Produce(_)), "only a Produce has writes");
            if let Response::Produce(results) = &mut *response {
                writes.refuse_in(results, error);
            }
        }
    }
    Some(response)
}
