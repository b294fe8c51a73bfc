//! DescribeTransactions.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_transactions_response::{TopicData, TransactionState};
use ktrial_wire::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use super::serve::{Serve, check_txn_coordinator, text};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::log::Logs;

impl Serve for DescribeTransactionsRequest {
    type Response = DescribeTransactionsResponse;

    fn serve(
        &self,
        call: &Call,
        context: &mut Context<'_>,
    ) -> Option<DescribeTransactionsResponse> {
        Some(answer(self, |id| describe(context, call, id)))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeTransactionsResponse {
        answer(self, |_| Err(error))
    }

    fn error_codes(response: &DescribeTransactionsResponse) -> impl Iterator<Item = i16> {
        response.transaction_states.iter().map(|state| state.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.transactional_ids
            .iter()
            .fold(Subject::default(), |subject, id| subject.with_transactional_id(id))
    }
}

fn describe(context: &Context<'_>, call: &Call, id: &str) -> Result<TransactionState, ErrorCode> {
    call.check_access(ResourceType::TransactionalId, id)?;
    check_txn_coordinator(context.env, call, id)?;
    let txn = context.txns.get(id).ok_or(ErrorCode::TransactionalIdNotFound)?;
    let mut partitions: Vec<_> =
        context.txns.unmarked_partitions(id).into_iter().flatten().collect();
    partitions.retain(|partition| call.may_see(context.env, ResourceType::Topic, &partition.topic));
    let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|same_topic| {
        TopicData::default()
            .with_topic(text(&same_topic[0].topic))
            .with_partitions(same_topic.iter().map(|partition| partition.index).collect())
    });
    Ok(TransactionState::default()
        .with_transaction_state(txn.phase.name().into())
        .with_transaction_timeout_ms(txn.timeout_ms)
        .with_transaction_start_time_ms(txn.started_at)
        .with_producer_id(txn.producer.id.into())
        .with_producer_epoch(txn.producer.epoch)
        .with_topics(topics.collect()))
}

fn answer(
    request: &DescribeTransactionsRequest,
    describe: impl Fn(&str) -> Result<TransactionState, ErrorCode>,
) -> DescribeTransactionsResponse {
    let states = request.transactional_ids.iter().map(|id| {
        let state = describe(id)
            .unwrap_or_else(|error| TransactionState::default().with_error_code(error.code()));
        state.with_transactional_id(id.clone())
    });
    DescribeTransactionsResponse::default().with_transaction_states(states.collect())
}
