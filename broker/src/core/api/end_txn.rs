//! EndTxn. It is answered once the outcome is logged; the markers follow.

use std::iter::once;

use ktrial_wire::messages::{EndTxnRequest, EndTxnResponse};
use ktrial_wire::{ErrorCode, Outcome};

use super::serve::{Serve, check_txn_coordinator, fenced_since};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::Logs;
use crate::core::txn::TxnVersion;
use crate::core::types::Producer;

impl Serve for EndTxnRequest {
    type Response = EndTxnResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<EndTxnResponse> {
        let id = self.transactional_id.as_str();
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let outcome = Outcome::from_committed(self.committed);
        let version = if call.version >= 5 { TxnVersion::V2 } else { TxnVersion::V1 };
        let ended = check_txn_coordinator(context.env, call, id)
            .and_then(|()| context.txns.end(context.env, id, producer, outcome, version));
        Some(match ended.map_err(fenced_since(2, call)) {
            Ok(next) => EndTxnResponse::default()
                .with_producer_id(next.id.into())
                .with_producer_epoch(next.epoch),
            Err(error) => self.refuse(call.version, error),
        })
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> EndTxnResponse {
        EndTxnResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &EndTxnResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        Subject::default().with_transactional_id(&self.transactional_id)
    }
}
