//! The transaction state machine. Deciding changes nothing: it gives the next state, to be logged.

use std::sync::Arc;

use ktrial_wire::{ErrorCode, Outcome};

use super::state::{Phase, Txn, TxnMetadata, TxnVersion, Unlogged};
use crate::core::ids::Ids;
use crate::core::types::{Millis, Producer, TopicPartition};

/// `Ok(None)` grants a request that changes nothing, such as a retry.
pub(super) type Decision = Result<Option<TxnMetadata>, ErrorCode>;

impl TxnMetadata {
    /// The state of a transactional id that is initialised for the first time.
    pub(super) fn first(producer_id: i64, timeout_ms: i32, now: Millis) -> Self {
        let txn = Txn {
            producer: Producer { id: producer_id, epoch: 0 },
            timeout_ms,
            phase: Phase::Empty,
            partitions: Arc::default(),
            started_at: -1,
            updated_at: now,
            version: TxnVersion::V1,
        };
        Self { txn, unlogged: Unlogged { previous_id: Some(producer_id), ..Unlogged::default() } }
    }

    /// Whether a producer that asks for a bump (KIP-360) names the current id or the one before.
    pub(super) fn recognises(&self, claimed: Producer) -> bool {
        claimed.id == self.txn.producer.id
            || (Some(claimed.id) == self.unlogged.previous_id && claimed.is_exhausted())
    }

    /// Starts a new epoch between transactions.
    pub(super) fn initialise(
        &self,
        claimed_epoch: Option<i16>,
        timeout_ms: i32,
        now: Millis,
        ids: &mut Ids,
    ) -> Result<Self, ErrorCode> {
        let current = self.txn.producer;
        let mut next = self.enter(Phase::Empty, now);
        next.txn.timeout_ms = timeout_ms;
        next.txn.started_at = -1;
        if claimed_epoch.is_none_or(|epoch| epoch == current.epoch) {
            next.unlogged.previous_epoch = claimed_epoch;
            next.txn.producer = match current.is_exhausted() {
                true => Producer { id: ids.producer_id(), epoch: 0 },
                false => current.bumped(),
            };
        } else if current.is_exhausted() {
            // Kafka tries to bump before it compares the epochs, and fails on that.
            return Err(ErrorCode::UnknownServerError);
        } else if claimed_epoch != self.unlogged.previous_epoch {
            return Err(ErrorCode::ProducerFenced);
        }
        Ok(next)
    }

    /// Whether `producer` may work on its transaction now.
    pub(super) fn check_writer(&self, producer: Producer) -> Result<(), ErrorCode> {
        self.check_owner(producer)?;
        match self.txn.phase {
            Phase::Prepare(_) => Err(ErrorCode::ConcurrentTransactions),
            _ => Ok(()),
        }
    }

    fn check_owner(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer.id != self.txn.producer.id {
            Err(ErrorCode::InvalidProducerIdMapping)
        } else if producer.epoch != self.txn.producer.epoch {
            Err(ErrorCode::ProducerFenced)
        } else {
            Ok(())
        }
    }

    pub(super) fn add_partitions(
        &self,
        producer: Producer,
        partitions: &[TopicPartition],
        version: TxnVersion,
        now: Millis,
    ) -> Decision {
        self.check_writer(producer)?;
        let ongoing = self.txn.phase == Phase::Ongoing;
        if ongoing && partitions.iter().all(|partition| self.txn.partitions.contains(partition)) {
            return Ok(None);
        }
        let mut next = self.enter(Phase::Ongoing, now);
        Arc::make_mut(&mut next.txn.partitions).extend(partitions.iter().cloned());
        next.txn.version = version;
        if !ongoing {
            next.txn.started_at = now;
        }
        Ok(Some(next))
    }

    pub(super) fn end_v1(&self, producer: Producer, outcome: Outcome, now: Millis) -> Decision {
        self.check_owner(producer)?;
        match self.txn.phase {
            Phase::Ongoing => Ok(Some(self.prepare(outcome, TxnVersion::V1, now))),
            _ => self.repeat_end(outcome),
        }
    }

    pub(super) fn end_v2(
        &self,
        producer: Producer,
        outcome: Outcome,
        now: Millis,
        ids: &mut Ids,
    ) -> Decision {
        let current = self.txn.producer;
        let id_was_replaced = Some(producer.id) == self.unlogged.previous_id
            && producer.epoch == i16::MAX - 1
            && current.epoch == 0;
        let epoch_was_bumped = producer.epoch.checked_add(1) == Some(current.epoch);
        if producer.id != current.id && !id_was_replaced {
            return Err(ErrorCode::InvalidProducerIdMapping);
        }
        match self.txn.phase {
            Phase::Prepare(_) if epoch_was_bumped => self.repeat_end(outcome),
            Phase::Complete(_) if epoch_was_bumped || id_was_replaced => self.repeat_end(outcome),
            Phase::Prepare(_) => Err(ErrorCode::ProducerFenced),
            _ if producer.epoch != current.epoch => Err(ErrorCode::ProducerFenced),
            Phase::Empty | Phase::Complete(_) if outcome == Outcome::Commit => {
                Err(ErrorCode::InvalidTxnState)
            }
            // An abort needs no open transaction: the client cannot know if its write opened one.
            phase => {
                let mut next = self.prepare(outcome, TxnVersion::V2, now);
                next.unlogged.next_id = current.is_exhausted().then(|| ids.producer_id());
                if phase != Phase::Ongoing {
                    next.txn.started_at = now;
                }
                Ok(Some(next))
            }
        }
    }

    /// Answers an EndTxn that comes when no transaction is open. Its first reply may have been lost.
    fn repeat_end(&self, outcome: Outcome) -> Decision {
        match self.txn.phase {
            Phase::Complete(ended) if ended == outcome => Ok(None),
            Phase::Prepare(ending) if ending == outcome => Err(ErrorCode::ConcurrentTransactions),
            _ => Err(ErrorCode::InvalidTxnState),
        }
    }

    /// Aborts the open transaction and raises the epoch, so that its producer is refused from now on.
    pub(super) fn fence(&self, cluster_version: TxnVersion, now: Millis) -> Self {
        let mut next = self.prepare(Outcome::Abort, cluster_version, now);
        if cluster_version == TxnVersion::V1 {
            next.txn.producer = self.txn.producer.bumped();
            next.unlogged.previous_epoch = None;
        }
        next
    }

    fn prepare(&self, outcome: Outcome, version: TxnVersion, now: Millis) -> Self {
        let mut next = self.enter(Phase::Prepare(outcome), now);
        next.txn.version = version;
        if version == TxnVersion::V2 {
            next.txn.producer = self.txn.producer.bumped();
            next.unlogged.previous_epoch = Some(self.txn.producer.epoch);
        }
        next
    }

    /// Completes a prepared transaction, once its last marker is written.
    pub(super) fn complete(&self, outcome: Outcome, now: Millis) -> Self {
        let mut next = self.enter(Phase::Complete(outcome), now);
        next.txn.partitions = Arc::default();
        next.txn.producer = self.next_producer();
        next.unlogged.next_id = None;
        next
    }

    /// The producer of the next transaction.
    pub(super) fn next_producer(&self) -> Producer {
        self.unlogged.next_id.map_or(self.txn.producer, |id| Producer { id, epoch: 0 })
    }

    fn enter(&self, phase: Phase, now: Millis) -> Self {
        Self {
            txn: Txn { phase, updated_at: now, ..self.txn.clone() },
            unlogged: Unlogged { previous_id: Some(self.txn.producer.id), ..self.unlogged },
        }
    }
}
