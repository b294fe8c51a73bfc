//! Writing the markers of prepared transactions, which Kafka does after it has answered EndTxn.

use std::collections::BTreeSet;
use std::sync::Arc;

use ktrial_wire::{ErrorCode, Marker};

use super::{Phase, TxnCoordinator};
use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::core::types::TopicPartition;

/// How far the markers of one prepared transaction have got. A crash loses it, and starts over.
#[derive(Debug)]
pub(super) struct Progress {
    pub(super) unwritten: BTreeSet<TopicPartition>,
    /// Set while a fault holds the markers: how many may still be written.
    pub(super) allowance: Option<usize>,
}

impl TxnCoordinator {
    /// Lets only `allowance` more markers of a prepared transaction be written, or with `None`,
    /// all of them. Says whether the transaction is prepared.
    pub(crate) fn limit_markers(&mut self, id: &str, allowance: Option<usize>) -> bool {
        let Some(progress) = self.finishing.get_mut(id) else { return false };
        progress.allowance = allowance;
        self.unblocked.insert(id.into());
        true
    }

    /// Tries again the markers that were waiting for a partition to have a leader.
    pub(crate) fn retry_markers(&mut self) {
        self.unblocked.extend(self.finishing.keys().cloned());
    }

    /// Writes every marker that can be written, and completes the transactions that have no more.
    pub(crate) fn write_markers(&mut self, env: &mut Env) {
        while let Some(id) = self.unblocked.pop_first() {
            if let Err(error) = self.write_markers_of(env, &id) {
                // As in Kafka, only a new coordinator takes such a transaction up again.
                tracing::warn!(transactional_id = &*id, %error, "a transaction cannot be completed");
                self.finishing.remove(&id);
            }
        }
    }

    fn write_markers_of(&mut self, env: &mut Env, id: &Arc<str>) -> Result<(), ErrorCode> {
        let (Some(entry), Some(progress)) = (self.entries.get(id), self.finishing.get_mut(id))
        else {
            return Ok(());
        };
        let Phase::Prepare(outcome) = entry.txn.phase else { return Ok(()) };
        let marker = Marker {
            producer_id: entry.txn.producer.id,
            producer_epoch: entry.txn.producer.epoch,
            coordinator_epoch: env.shard(InternalTopic::Transactions, id)?.leadership.epoch(),
            outcome,
        };
        for partition in entry.txn.partitions.iter() {
            if progress.allowance == Some(0) || !progress.unwritten.contains(partition) {
                continue;
            }
            match env.logs.append_marker(partition, &marker, env.now) {
                Err(ErrorCode::NotLeaderOrFollower) => continue,
                // A deleted topic needs no marker.
                Ok(_) | Err(ErrorCode::UnknownTopicOrPartition) => {}
                Err(error) => return Err(error),
            }
            progress.unwritten.remove(partition);
            progress.allowance = progress.allowance.map(|allowance| allowance - 1);
        }
        if progress.unwritten.is_empty() && progress.allowance.is_none() {
            let complete = entry.complete(outcome, env.now);
            self.log(env, id, Some(complete))?;
        }
        Ok(())
    }
}
