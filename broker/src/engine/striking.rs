//! Carrying out fault rules.

use std::sync::Arc;

use super::dispatcher::Dispatcher;
use super::requests::ResponseHandling;
use crate::core::api::Request;
use crate::error::{Error, Result};
use crate::fault::{Action, Held, Moment, Rule};
use crate::history::Arrival;

impl Dispatcher {
    pub(super) fn add_rule(&mut self, rule: Rule) -> Result<u64> {
        if let Some(broker) = rule.broker.filter(|&id| self.core.env.brokers.get(id).is_none()) {
            let problem = format!("there is no broker {broker}; they are numbered from 1");
            return Err(Error::field("broker", problem));
        }
        self.rules.add(rule)
    }

    /// Applies what a rule holds, in the order it came, and says how many things that was.
    pub(super) fn release(&mut self, rule: u64) -> Result<usize> {
        let holding = self.rules.take_held(rule)?;
        for held in &holding {
            match held {
                Held::Request(ticket) => self.apply_late(*ticket),
                Held::Markers(id) => _ = self.core.txns.limit_markers(id, None),
            }
            self.settle();
        }
        Ok(holding.len())
    }

    /// The requests that the rule holds are lost. Its markers are written, as they are owed.
    pub(super) fn remove_rule(&mut self, rule: u64) -> Result<()> {
        for held in self.rules.take_held(rule)? {
            match held {
                Held::Markers(id) => _ = self.core.txns.limit_markers(&id, None),
                Held::Request(ticket) => {
                    if let Some(lost) = self.requests.take(ticket) {
                        self.close(lost.arrival.connection);
                    }
                }
            }
        }
        self.rules.remove(rule);
        self.settle();
        Ok(())
    }

    /// Carries out the rule that strikes a request, or gives the request back if none does.
    pub(super) fn strike(&mut self, mut arrival: Arrival, moment: Moment) -> Option<Arrival> {
        debug_assert!(arrival.fault.is_none(), "at most one rule strikes a request");
        let env = &self.core.env;
        let Some(fired) = self.rules.fire(&arrival.call, &arrival.request, &env.logs, moment)
        else {
            return Some(arrival);
        };
        tracing::info!(rule = %fired.rule, client_id = &*arrival.call.client_id, "a fault fired");
        arrival.fault = Some(Arc::new(fired.rule.clone()));
        if fired.action.intercepts() {
            self.recorder.intercepted(env, &arrival);
        }
        match (fired.action, &mut arrival.request) {
            (Action::Error(error) | Action::ErrorAfterApply(error), Request::Produce(produce)) => {
                let mut spared = produce.clone();
                let writes = spared.split_off(|write| {
                    fired.rule.matches_partition(write.topic(&env.logs), Some(write.partition))
                });
                if fired.action == Action::Error(error) {
                    *produce = spared;
                }
                self.apply(arrival, ResponseHandling::FailWrites { error, writes });
            }
            (Action::Error(error), _) => self.refuse(arrival, error),
            (Action::ErrorAfterApply(error), _) => {
                self.apply(arrival, ResponseHandling::ReplaceWith(error));
            }
            (Action::DropRequest, _) => self.close(arrival.connection),
            (Action::DropResponse, _) => self.apply(arrival, ResponseHandling::Drop),
            (Action::Delay { ms }, _) => {
                self.requests.delay(arrival, env.now.saturating_add_unsigned(ms));
            }
            (Action::Hold, _) => {
                fired.holding.push(Held::Request(arrival.call.ticket));
                self.requests.keep(arrival, ResponseHandling::Send);
            }
            (Action::HoldMarkers { after }, request) => {
                let id: Arc<str> = request.subject(&env.logs).transactional_ids.concat().into();
                self.core.serve(&arrival.call, request);
                if self.core.txns.limit_markers(&id, Some(after)) {
                    fired.holding.push(Held::Markers(id));
                }
                self.requests.keep(arrival, ResponseHandling::Send);
            }
        }
        None
    }
}
