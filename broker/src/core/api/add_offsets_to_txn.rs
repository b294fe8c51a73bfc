//! AddOffsetsToTxn: adds a group's partition of `__consumer_offsets` to a version 1 transaction.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::serve::{Serve, check_txn_coordinator, code_of, fenced_since};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::{InternalTopic, Logs};
use crate::core::txn::TxnVersion;
use crate::core::types::Producer;

impl Serve for AddOffsetsToTxnRequest {
    type Response = AddOffsetsToTxnResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<AddOffsetsToTxnResponse> {
        let id = self.transactional_id.as_str();
        let env = &mut *context.env;
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let added = check_txn_coordinator(env, call, id).and_then(|()| {
            let offsets = env.state_partition(InternalTopic::Offsets, &self.group_id)?.id.clone();
            context.txns.add_partitions(env, id, producer, &[offsets], TxnVersion::V1)
        });
        Some(
            AddOffsetsToTxnResponse::default()
                .with_error_code(code_of(&added.map_err(fenced_since(2, call)))),
        )
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> AddOffsetsToTxnResponse {
        AddOffsetsToTxnResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &AddOffsetsToTxnResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        Subject::default().with_transactional_id(&self.transactional_id).with_group(&self.group_id)
    }
}
