//! The requests that have arrived and have not been answered.

use std::collections::BTreeMap;

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedMap;

use crate::core::api::{Api, Produce, Request, Response};
use crate::core::log::Logs;
use crate::core::timers::Timers;
use crate::core::types::{Millis, Ticket};
use crate::fault::Rule;
use crate::history::Arrival;

#[derive(Debug, Default)]
pub(super) struct Requests {
    in_flight: SortedMap<Ticket, InFlight>,
    withheld: SortedMap<Ticket, Withheld>,
    /// When each request that a rule has delayed is to be applied, or each response to be sent.
    delayed: Timers<Ticket>,
    /// How many requests of each kind have arrived.
    counts: BTreeMap<Api, u64>,
    last_ticket: u64,
}

#[derive(Debug)]
pub(super) struct InFlight {
    pub(super) arrival: Box<Arrival>,
    pub(super) handling: ResponseHandling,
}

/// A response that a rule keeps from the client for now.
#[derive(Debug)]
pub(super) struct Withheld {
    pub(super) arrival: Box<Arrival>,
    pub(super) response: Box<Response>,
    /// The number of the event that says that it has not been heard.
    pub(super) event: u64,
}

/// What to do with a request's response once there is one.
#[derive(Debug)]
pub(super) enum ResponseHandling {
    Send,
    /// Send it, knowing that it is an error for a request that was never applied.
    SendRefusal,
    /// Keep it for this long, or else until its rule lets it go.
    Withhold {
        ms: Option<u64>,
    },
    /// Send it with this throttle time, and mute the connection for as long.
    Throttle {
        ms: i32,
    },
    /// Close the connection in its place.
    Drop,
    ReplaceWith(ErrorCode),
    /// Fail these writes of a Produce, and let the others keep their results.
    FailWrites {
        error: ErrorCode,
        writes: Produce,
    },
}

impl ResponseHandling {
    /// Puts `error` in the place of the results that `rule` is aimed at.
    pub(super) fn failing(request: &Request, rule: &Rule, error: ErrorCode, logs: &Logs) -> Self {
        let Request::Produce(produce) = request else { return Self::ReplaceWith(error) };
        let writes =
            produce.only(|write| rule.scope.covers(write.topic(logs), Some(write.partition)));
        Self::FailWrites { error, writes }
    }
}

impl Requests {
    pub(super) fn next_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket(self.last_ticket)
    }

    /// Counts a request, and gives its place among those of its kind.
    pub(super) fn count(&mut self, api: Api) -> u64 {
        let count = self.counts.entry(api).or_default();
        *count += 1;
        *count
    }

    pub(super) fn counts(&self) -> &BTreeMap<Api, u64> {
        &self.counts
    }

    pub(super) fn keep(&mut self, arrival: Box<Arrival>, handling: ResponseHandling) {
        let earlier = self.in_flight.insert(arrival.call.ticket, InFlight { arrival, handling });
        debug_assert!(earlier.is_none(), "a request is in flight only once");
    }

    pub(super) fn delay(&mut self, arrival: Box<Arrival>, until: Millis) {
        self.delayed.set(arrival.call.ticket, until);
        self.keep(arrival, ResponseHandling::Send);
    }

    pub(super) fn take(&mut self, ticket: Ticket) -> Option<InFlight> {
        self.in_flight.remove(&ticket)
    }

    pub(super) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut InFlight> {
        self.in_flight.get_mut(&ticket)
    }

    pub(super) fn withhold(&mut self, withheld: Withheld, until: Option<Millis>) {
        if let Some(until) = until {
            self.delayed.set(withheld.arrival.call.ticket, until);
        }
        self.withheld.insert(withheld.arrival.call.ticket, withheld);
    }

    pub(super) fn is_withheld(&self, ticket: Ticket) -> bool {
        self.withheld.contains_key(&ticket)
    }

    pub(super) fn take_withheld(&mut self, ticket: Ticket) -> Option<Withheld> {
        self.withheld.remove(&ticket)
    }

    pub(super) fn next_deadline(&self) -> Option<Millis> {
        self.delayed.next_deadline()
    }

    /// A request or response whose delay is over.
    pub(super) fn pop_due(&mut self, now: Millis) -> Option<Ticket> {
        self.delayed.pop_due(now)
    }

    /// Forgets every request. No ticket is given out twice, so none can reach a later request.
    pub(super) fn clear(&mut self) {
        *self = Self { last_ticket: self.last_ticket, ..Self::default() };
    }
}
