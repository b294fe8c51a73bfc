//! InitProducerId: a producer id for idempotence, or the takeover of a transactional id.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::serve::{Serve, check_txn_coordinator, code_of, fenced_since};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::Logs;
use crate::core::types::Producer;

impl Serve for InitProducerIdRequest {
    type Response = InitProducerIdResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<InitProducerIdResponse> {
        Some(answer(initialise(self, call, context).map_err(fenced_since(4, call))))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> InitProducerIdResponse {
        answer(Err(error))
    }

    fn error_codes(response: &InitProducerIdResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.transactional_id
            .iter()
            .fold(Subject::default(), |subject, id| subject.with_transactional_id(id))
    }
}

fn initialise(
    request: &InitProducerIdRequest,
    call: &Call,
    context: &mut Context<'_>,
) -> Result<Producer, ErrorCode> {
    let claimed = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    let Some(id) = &request.transactional_id else {
        return Ok(Producer { id: context.env.ids.producer_id(), epoch: 0 });
    };
    let timeout_ms = request.transaction_timeout_ms;
    if !id.is_empty()
        && !(1..=context.env.settings.transaction_max_timeout_ms).contains(&timeout_ms)
    {
        return Err(ErrorCode::InvalidTransactionTimeout);
    }
    check_txn_coordinator(context.env, call, id)?;
    context.txns.initialise(context.env, id, timeout_ms, claimed)
}

fn answer(granted: Result<Producer, ErrorCode>) -> InitProducerIdResponse {
    let producer = granted.unwrap_or(Producer::NONE);
    InitProducerIdResponse::default()
        .with_error_code(code_of(&granted))
        .with_producer_id(producer.id.into())
        .with_producer_epoch(producer.epoch)
}
