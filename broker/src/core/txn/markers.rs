//! Writing the markers of prepared transactions, which Kafka does after it has answered EndTxn.

use std::sync::Arc;

use ktrial_wire::{ErrorCode, Marker};

use super::TxnCoordinator;
use super::state::Phase;
use crate::core::env::Env;
use crate::core::log::InternalTopic;

impl TxnCoordinator {
    /// Lets only `allowance` more markers of a prepared transaction be written, or with `None`,
    /// all of them. Says whether the transaction is prepared.
    pub(crate) fn limit_markers(&mut self, id: &str, allowance: Option<usize>) -> bool {
        let Some(pending) = self.pending_markers.get_mut(id) else { return false };
        pending.allowance = allowance;
        self.unblocked.insert(id.into());
        true
    }

    /// Tries again the markers that were waiting for a partition to have a leader.
    pub(crate) fn retry_markers(&mut self) {
        self.unblocked.extend(self.pending_markers.keys().cloned());
    }

    /// Writes every marker that can be written, and completes the transactions that have no more.
    pub(crate) fn write_markers(&mut self, env: &mut Env) {
        while let Some(id) = self.unblocked.pop_first() {
            if let Err(error) = self.write_markers_of(env, &id) {
                // As in Kafka, only a new coordinator takes such a transaction up again.
                tracing::warn!(transactional_id = &*id, %error, "a transaction cannot be completed");
                self.pending_markers.remove(&id);
            }
        }
    }

    fn write_markers_of(&mut self, env: &mut Env, id: &Arc<str>) -> Result<(), ErrorCode> {
        let (Some(metadata), Some(pending)) =
            (self.metadata.get(id), self.pending_markers.get_mut(id))
        else {
            return Ok(());
        };
        let Phase::Prepare(outcome) = metadata.txn.phase else { return Ok(()) };
        let marker = Marker {
            producer_id: metadata.txn.producer.id,
            producer_epoch: metadata.txn.producer.epoch,
            coordinator_epoch: env
                .state_partition(InternalTopic::Transactions, id)?
                .leadership
                .epoch(),
            outcome,
        };
        for partition in metadata.txn.partitions.iter() {
            if pending.allowance == Some(0) || !pending.unwritten.contains(partition) {
                continue;
            }
            match env.logs.append_marker(partition, &marker, env.now) {
                Err(ErrorCode::NotLeaderOrFollower) => continue,
                // A deleted topic needs no marker.
                Ok(_) | Err(ErrorCode::UnknownTopicOrPartition) => {}
                Err(error) => return Err(error),
            }
            pending.unwritten.remove(partition);
            pending.allowance = pending.allowance.map(|allowance| allowance - 1);
        }
        if pending.unwritten.is_empty() && pending.allowance.is_none() {
            let complete = metadata.complete(outcome, env.now);
            self.log(env, id, Some(complete))?;
        }
        Ok(())
    }
}
