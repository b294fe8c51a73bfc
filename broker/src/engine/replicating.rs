//! Keeping responses until the replicas have caught up, as Kafka's purgatory does.

use super::dispatcher::Dispatcher;
use super::requests::InFlight;
use crate::core::api::Awaiting;
use crate::core::types::Ticket;

impl Dispatcher {
    /// The request goes into the history now, because this is when it took effect.
    pub(super) fn await_replicas(&mut self, request: InFlight, awaiting: Awaiting) {
        let InFlight { arrival, handling } = request;
        let ticket = arrival.call.ticket;
        self.recorder.awaiting_replicas(&self.core.env, &arrival, &awaiting);
        self.purgatory.deadlines.set(ticket, awaiting.deadline);
        self.purgatory.waiting.insert(ticket, (awaiting, self.recorder.latest()));
        self.requests.keep(arrival, handling);
    }

    /// Sends the responses whose time is up and, if replicas have changed, any others that can go.
    pub(super) fn end_waits_for_replicas(&mut self, have_replicas_changed: bool) {
        while let Some(ticket) = self.purgatory.deadlines.pop_due(self.core.env.now) {
            self.end_wait_if_over(ticket);
        }
        if have_replicas_changed {
            for ticket in Vec::from_iter(self.purgatory.waiting.keys().copied()) {
                self.end_wait_if_over(ticket);
            }
        }
    }

    fn end_wait_if_over(&mut self, ticket: Ticket) {
        let waiting = self.purgatory.waiting.get_mut(&ticket);
        if let (Some((awaiting, _)), Some(InFlight { arrival, .. })) =
            (waiting, self.requests.get_mut(ticket))
            && !awaiting.poll(&arrival.request, &arrival.call, &self.core.env)
        {
            return;
        }
        self.purgatory.deadlines.cancel(&ticket);
        if let (Some((awaiting, event)), Some(request)) =
            (self.purgatory.waiting.remove(&ticket), self.requests.take(ticket))
        {
            self.recorder.stopped_waiting(event, awaiting.failure);
            self.conclude(request, Box::new(awaiting.response), Some(event));
        }
    }
}
