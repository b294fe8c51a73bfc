//! What a request is served with, and the one step that needs both a partition and a coordinator.

use ktrial_wire::ErrorCode;

use crate::core::env::Env;
use crate::core::fetch::WaitingFetches;
use crate::core::group::GroupCoordinator;
use crate::core::log::InternalTopic;
use crate::core::refusal::Refusal;
use crate::core::settings::Release;
use crate::core::txn::{TxnCoordinator, TxnVersion};
use crate::core::types::{Producer, TopicPartition};

/// The parts of the core that a request may read and change.
#[derive(Debug)]
pub(crate) struct Context<'a> {
    pub(super) env: &'a mut Env,
    pub(super) txns: &'a mut TxnCoordinator,
    pub(super) groups: &'a mut GroupCoordinator,
    pub(super) fetches: &'a mut WaitingFetches,
}

/// How much of the transaction protocol a client supports, going by its request's version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TxnSupport {
    /// Transaction version 1, from before the error TRANSACTION_ABORTABLE.
    V1WithoutAbortable,
    V1,
    V2,
}

impl TxnSupport {
    /// Each request gained TRANSACTION_ABORTABLE one version before it gained version 2.
    pub(super) fn of(version: i16, first_with_v2: i16) -> Self {
        match version - first_with_v2 {
            0.. => Self::V2,
            -1 => Self::V1,
            _ => Self::V1WithoutAbortable,
        }
    }
}

/// A batch that a producer wants to write in its transaction.
#[derive(Debug)]
pub(super) struct TxnWrite {
    pub(super) partition: TopicPartition,
    pub(super) first_sequence: i32,
}

impl Context<'_> {
    /// Asks a transaction's coordinator about its writes, as a partition's leader does before the
    /// first write there. Version 1 verifies that the client has added the partition, and version 2
    /// adds it. Gives an outcome for each write.
    pub(super) fn verify_writes(
        &mut self,
        id: &str,
        producer: Producer,
        writes: &[TxnWrite],
        support: TxnSupport,
    ) -> Vec<Result<(), Refusal>> {
        let env = &mut *self.env;
        let version_2 = support == TxnSupport::V2;
        if !version_2 && !env.settings.verify_partitions {
            return vec![Ok(()); writes.len()];
        }
        let mut needs = Vec::with_capacity(writes.len());
        let mut unverified = Vec::new();
        for TxnWrite { partition, first_sequence } in writes {
            // Kafka 3.9 lets a write of any epoch join a transaction that is open here.
            if env.settings.release == Release::V3_9
                && env
                    .logs
                    .partition(partition)
                    .is_ok_and(|log| log.producers.has_open_transaction(producer.id))
            {
                needs.push(Ok(false));
                continue;
            }
            let need = env.logs.needs_verification(
                partition,
                *first_sequence,
                producer,
                version_2,
                env.now,
            );
            if need == Ok(true) {
                unverified.push(partition.clone());
            }
            needs.push(need);
        }

        let mut granted = match id {
            "" => Err(ErrorCode::InvalidRequest),
            _ => env
                .coordinator(InternalTopic::Transactions, id)
                .and_then(|broker| env.check_coordinator(InternalTopic::Transactions, id, broker)),
        };
        if version_2 && granted.is_ok() && !unverified.is_empty() {
            granted = self.txns.add_partitions(env, id, producer, &unverified, TxnVersion::V2);
        }
        let outcomes = writes.iter().zip(needs).map(|(TxnWrite { partition, .. }, need)| {
            if !need? {
                return Ok(());
            }
            match granted.and_then(|()| self.txns.verify(env, id, producer, partition)) {
                Ok(()) => Ok(()),
                Err(ErrorCode::ProducerFenced) => Err(ErrorCode::InvalidProducerEpoch.into()),
                Err(ErrorCode::TransactionAbortable)
                    if support == TxnSupport::V1WithoutAbortable =>
                {
                    let message = format!("{partition} has not been added to the transaction");
                    Err(Refusal::new(ErrorCode::InvalidTxnState, message))
                }
                Err(error) => Err(error.into()),
            }
        });
        outcomes.collect()
    }
}
