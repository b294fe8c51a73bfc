//! Writing the markers of prepared transactions, which Kafka does after it has answered EndTxn.

use std::sync::Arc;

use ktrial_wire::{ErrorCode, Marker};

use super::state::{PendingMarkers, Phase};
use super::{TxnCoordinator, is_replicated};
use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::core::types::{Millis, TopicPartition};

impl TxnCoordinator {
    /// Lets only `allowance` more markers of a prepared transaction be written, or with `None`,
    /// all of them. Says whether the transaction is prepared.
    pub(crate) fn limit_markers(&mut self, id: &str, allowance: Option<usize>) -> bool {
        let Some(pending) = self.pending_markers.get_mut(id) else { return false };
        pending.allowance = allowance;
        self.unblocked.insert(id.into());
        true
    }

    /// Tries again whatever was waiting for a partition's leader or replicas.
    pub(crate) fn retry_blocked(&mut self, now: Millis) {
        self.unblocked.extend(self.pending_markers.keys().cloned());
        while let Some(id) = self.overdue.pop_first() {
            self.deadlines.set(id, now);
        }
    }

    /// Writes every marker that can be written, and completes the transactions that have no more.
    pub(crate) fn write_markers(&mut self, env: &mut Env) {
        while let Some(id) = self.unblocked.pop_first() {
            if let Err(error) = self.write_markers_of(env, &id)
                && error != ErrorCode::CoordinatorNotAvailable
            {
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
        if !is_replicated(env, id, metadata) {
            return Ok(());
        }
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
            if pending.unwritten.contains(partition) && pending.deliver(env, partition, &marker)? {
                pending.unwritten.remove(partition);
            }
        }
        if pending.unwritten.is_empty() && pending.allowance.is_none() {
            let complete = metadata.complete(outcome, env.now);
            self.log(env, id, Some(complete))?;
        }
        Ok(())
    }
}

impl PendingMarkers {
    /// Writes a partition's marker if that is due, and says whether its replicas have it.
    fn deliver(
        &mut self,
        env: &mut Env,
        partition: &TopicPartition,
        marker: &Marker,
    ) -> Result<bool, ErrorCode> {
        // A new leader may lack the marker, so it is sent another.
        if let Some(&(offset, epoch)) = self.unreplicated.get(partition)
            && let Ok(log) = env.logs.partition(partition)
            && log.leadership.epoch() == epoch
        {
            return Ok(log.high_watermark() > offset);
        }
        if self.allowance == Some(0) {
            return Ok(false);
        }
        let offset = match env.logs.append_marker(partition, marker, env.now) {
            Ok(offset) => Some(offset),
            Err(ErrorCode::NotLeaderOrFollower | ErrorCode::NotEnoughReplicas) => return Ok(false),
            // A deleted topic needs no marker.
            Err(ErrorCode::UnknownTopicOrPartition) => None,
            Err(error) => return Err(error),
        };
        self.allowance = self.allowance.map(|allowance| allowance - 1);
        if let Some(offset) = offset.filter(|_| env.logs.has_unreplicated())
            && let log = env.logs.partition(partition)?
            && log.high_watermark() <= offset
        {
            self.unreplicated.insert(partition.clone(), (offset, log.leadership.epoch()));
            return Ok(false);
        }
        Ok(true)
    }
}
