//! Letting go of what a rule holds.

use std::sync::Arc;

use ktrial_wire::ErrorCode;

use super::dispatcher::Dispatcher;
use super::requests::{InFlight, ResponseHandling, Withheld};
use crate::core::types::Ticket;
use crate::error::Result;
use crate::fault::{Action, Held, Rule, known_error};

impl Dispatcher {
    /// Lets go of what a rule holds, in the order it came, and says how many things that was.
    pub(super) fn release(&mut self, rule: u64) -> Result<usize> {
        self.let_go(rule, Self::apply_late, Self::send_late)
    }

    /// Like [`release`](Self::release), as if the rule had answered with this error all along.
    pub(super) fn release_with_error(&mut self, rule: u64, name: &str) -> Result<usize> {
        let error = known_error(name)?;
        let holder = self.rules.status(rule)?.rule;
        let instead = |action| Arc::new(Rule { action, ..holder.clone() });
        let unapplied = instead(Action::Error(name.to_owned()));
        let applied = instead(Action::ErrorAfterApply(name.to_owned()));
        self.let_go(
            rule,
            |this, ticket| this.fail_request(ticket, &unapplied, error),
            |this, ticket| this.fail_response(ticket, &applied, error),
        )
    }

    /// The requests and responses that the rule holds are lost. Its markers are owed, and written.
    pub(super) fn remove_rule(&mut self, rule: u64) -> Result<()> {
        self.let_go(rule, Self::lose_request, Self::lose_response)?;
        self.rules.remove(rule);
        Ok(())
    }

    fn let_go(
        &mut self,
        rule: u64,
        request: impl Fn(&mut Self, Ticket),
        response: impl Fn(&mut Self, Ticket),
    ) -> Result<usize> {
        let holding = self.rules.take_held(rule)?;
        for held in &holding {
            match held {
                Held::Request(ticket) => request(self, *ticket),
                Held::Response(ticket) => response(self, *ticket),
                Held::Markers(id) => _ = self.core.txns.limit_markers(id, None),
            }
            self.settle();
        }
        Ok(holding.len())
    }

    /// A response that does not exist yet, such as a waiting JoinGroup's, is sent once it does.
    pub(super) fn send_late(&mut self, ticket: Ticket) {
        if let Some(Withheld { arrival, response, event }) = self.requests.take_withheld(ticket) {
            if self.connections.is_open(arrival.connection) {
                self.recorder.heard_late(event);
            }
            self.respond(&arrival, response, ResponseHandling::Send);
        } else if let Some(waiting) = self.requests.get_mut(ticket) {
            waiting.handling = ResponseHandling::Send;
        }
    }

    fn fail_request(&mut self, ticket: Ticket, rule: &Arc<Rule>, error: ErrorCode) {
        if let Some(InFlight { mut arrival, .. }) = self.requests.take(ticket)
            && self.core.env.brokers.is_running(arrival.call.broker)
        {
            arrival.fault = Some(rule.clone());
            self.recorder.intercepted(&self.core.env, &arrival, Action::Error(error));
            self.fail(arrival, rule, error);
        }
    }

    fn fail_response(&mut self, ticket: Ticket, rule: &Arc<Rule>, error: ErrorCode) {
        let logs = &self.core.env.logs;
        if let Some(Withheld { arrival, response, event }) = self.requests.take_withheld(ticket) {
            let handling = ResponseHandling::failing(&arrival.request, rule, error, logs);
            if self.connections.is_open(arrival.connection) {
                self.recorder.struck_instead(event, rule.clone());
            }
            self.respond(&arrival, response, handling);
        } else if let Some(InFlight { arrival, handling }) = self.requests.get_mut(ticket) {
            *handling = ResponseHandling::failing(&arrival.request, rule, error, logs);
            arrival.fault = Some(rule.clone());
        }
    }

    fn lose_request(&mut self, ticket: Ticket) {
        if let Some(lost) = self.requests.take(ticket) {
            self.close(lost.arrival.connection);
        }
    }

    fn lose_response(&mut self, ticket: Ticket) {
        if let Some(lost) = self.requests.take_withheld(ticket) {
            self.close(lost.arrival.connection);
        } else if let Some(waiting) = self.requests.get_mut(ticket) {
            waiting.handling = ResponseHandling::Drop;
            let connection = waiting.arrival.connection;
            self.close(connection);
        }
    }
}
