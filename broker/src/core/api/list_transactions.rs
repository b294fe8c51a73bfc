//! ListTransactions: the transactional ids that one broker coordinates.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::list_transactions_response::TransactionState;
use ktrial_wire::messages::{ListTransactionsRequest, ListTransactionsResponse};
use ktrial_wire::sorted::SortedSet;

use super::Call;
use super::serve::{Serve, check_txn_coordinator, text};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::log::InternalTopic;
use crate::core::re2;
use crate::core::txn::{Phase, Txn};

/// States that Kafka knows by name, but never leaves a transaction in.
const FLEETING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

impl Serve for ListTransactionsRequest {
    type Response = ListTransactionsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<ListTransactionsResponse> {
        if let Err(error) = context.env.check_all_loaded(InternalTopic::Transactions, call.broker) {
            return Some(self.refuse(call.version, error));
        }
        let pattern =
            self.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
        let Ok(pattern) = pattern.map(re2::compile).transpose() else {
            return Some(self.refuse(call.version, ErrorCode::InvalidRegularExpression));
        };
        let states: SortedSet<_> = self.state_filters.iter().map(|state| state.as_str()).collect();
        let producer_ids: SortedSet<_> = self.producer_id_filters.iter().map(|id| id.0).collect();
        let wanted = |(id, txn): &(&str, &Txn)| {
            check_txn_coordinator(context.env, call, id).is_ok()
                && (states.is_empty() || states.contains(txn.phase.name()))
                && call.may_see(context.env, ResourceType::TransactionalId, id)
                && (producer_ids.is_empty() || producer_ids.contains(&txn.producer.id))
                && (self.duration_filter < 0
                    || context.env.now.saturating_sub(txn.started_at) > self.duration_filter)
                && pattern.as_ref().is_none_or(|pattern| pattern.is_match(id))
        };
        let listed = context.txns.iter().filter(wanted).map(|(id, txn)| {
            TransactionState::default()
                .with_transactional_id(text(id))
                .with_producer_id(txn.producer.id.into())
                .with_transaction_state(txn.phase.name().into())
        });
        let is_known =
            |state| Phase::ALL.map(Phase::name).contains(state) || FLEETING_STATES.contains(state);
        let unknown = states.iter().filter(|state| !is_known(state)).map(|state| text(state));
        let response =
            ListTransactionsResponse::default().with_transaction_states(listed.collect());
        Some(response.with_unknown_state_filters(unknown.collect()))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> ListTransactionsResponse {
        ListTransactionsResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &ListTransactionsResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}
