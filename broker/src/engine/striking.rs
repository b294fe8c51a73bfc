//! Carrying out fault rules.

use std::sync::Arc;

use ktrial_wire::ErrorCode;

use super::dispatcher::Dispatcher;
use super::requests::ResponseHandling;
use crate::core::api::Denial;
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

    /// Carries out the rule that strikes a request, or gives the request back if none does.
    pub(super) fn strike(
        &mut self,
        mut arrival: Box<Arrival>,
        moment: Moment,
    ) -> Option<Box<Arrival>> {
        debug_assert!(arrival.fault.is_none(), "at most one rule strikes a request");
        let env = &self.core.env;
        let fired = self.rules.fire(&arrival.call, &arrival.request, &env.logs, moment);
        self.tap.request(env, &arrival, moment, fired.as_ref().map(|fired| fired.id));
        let Some(fired) = fired else { return Some(arrival) };
        tracing::info!(rule = %fired.rule, client_id = &*arrival.call.client_id, "a fault fired");
        let rule = Arc::new(fired.rule.clone());
        arrival.fault = Some(rule.clone());
        if fired.action.intercepts() {
            self.recorder.intercepted(env, &arrival, fired.action);
        }
        match (fired.action, &arrival.request) {
            (Action::Error(error), _) => self.fail(arrival, &rule, error),
            (Action::ErrorAfterApply(error), request) => {
                let handling = ResponseHandling::failing(request, &rule, error, &env.logs);
                self.apply(arrival, handling);
            }
            (Action::DropRequest, _) => self.close(arrival.connection),
            (Action::DropResponse, _) => self.apply(arrival, ResponseHandling::Drop),
            (Action::Delay { ms }, _) => {
                self.requests.delay(arrival, env.now.saturating_add_unsigned(ms));
            }
            (Action::DelayResponse { ms }, _) => {
                self.apply(arrival, ResponseHandling::Withhold { ms: Some(ms) })
            }
            (Action::Throttle { ms }, _) => {
                let ms = ms.try_into().unwrap_or(i32::MAX);
                self.apply(arrival, ResponseHandling::Throttle { ms });
            }
            (Action::Hold, _) => {
                fired.holding.push(Held::Request(arrival.call.ticket));
                self.requests.keep(arrival, ResponseHandling::Send);
            }
            (Action::HoldResponse, _) => {
                fired.holding.push(Held::Response(arrival.call.ticket));
                self.apply(arrival, ResponseHandling::Withhold { ms: None });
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

    /// Answers with an error for what `rule` is aimed at, and applies only the rest.
    pub(super) fn fail(&mut self, mut arrival: Box<Arrival>, rule: &Rule, error: ErrorCode) {
        let Arrival { call, request, .. } = &mut *arrival;
        if rule.scope.is_everything() || request.api().fails_whole_with(error) {
            return self.refuse(arrival, error);
        }
        call.denial = Some(Denial { scope: rule.scope.clone(), error });
        let named = request.subject(&self.core.env.logs).partitions;
        let spares_some = named.iter().any(|&(topic, index)| !rule.scope.covers(topic, index));
        let handling =
            if spares_some { ResponseHandling::Send } else { ResponseHandling::SendRefusal };
        self.apply(arrival, handling);
    }
}
