//! The transaction coordinator: it decides, logs the decision, and then applies it.

mod decide;
mod markers;
mod record;
mod state;

use std::sync::Arc;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{DecodeError, ErrorCode, Outcome, Record};

use state::{PendingMarkers, TxnMetadata, Unlogged};
pub(crate) use state::{Phase, Txn, TxnVersion};

use crate::core::env::Env;
use crate::core::log::{InternalTopic, stored_records};
use crate::core::timers::Timers;
use crate::core::types::{Millis, Producer, TopicPartition};

/// The coordinator of every transactional id. Callers check that the right broker was asked.
#[derive(Debug, Default)]
pub(crate) struct TxnCoordinator {
    metadata: SortedMap<Arc<str>, TxnMetadata>,
    /// For each id, a time no later than its [`Txn::deadline`].
    deadlines: Timers<Arc<str>>,
    pending_markers: SortedMap<Arc<str>, PendingMarkers>,
    /// Those of `pending_markers` that may be able to move on.
    unblocked: SortedSet<Arc<str>>,
    /// The ids whose deadlines passed while too few replicas of their log were in sync.
    overdue: SortedSet<Arc<str>>,
}

impl TxnCoordinator {
    pub(crate) fn get(&self, id: &str) -> Option<&Txn> {
        self.metadata.get(id).map(|metadata| &metadata.txn)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Txn)> {
        self.metadata.iter().map(|(id, metadata)| (&**id, &metadata.txn))
    }

    /// The partitions of an id's transaction that have no marker yet.
    pub(crate) fn unmarked_partitions(&self, id: &str) -> Option<&SortedSet<TopicPartition>> {
        let unwritten = self.pending_markers.get(id).map(|pending| &pending.unwritten);
        unwritten.or_else(|| Some(&self.get(id)?.partitions))
    }

    /// Gives a transactional id to a new producer, or a new epoch to the `claimed` one.
    pub(crate) fn initialise(
        &mut self,
        env: &mut Env,
        id: &str,
        timeout_ms: i32,
        claimed: Option<Producer>,
    ) -> Result<Producer, ErrorCode> {
        let next = match self.metadata.get(id) {
            None => TxnMetadata::first(env.ids.producer_id(), timeout_ms, env.now),
            Some(metadata) if claimed.is_some_and(|claimed| !metadata.recognises(claimed)) => {
                return Err(ErrorCode::ProducerFenced);
            }
            Some(metadata) if metadata.txn.phase.is_idle() => {
                let claimed_epoch = claimed.map(|claimed| claimed.epoch);
                metadata.initialise(claimed_epoch, timeout_ms, env.now, &mut env.ids)?
            }
            // The caller retries, and succeeds once the predecessor's markers are written.
            Some(_) => {
                self.abort_open(env, id)?;
                return Err(ErrorCode::ConcurrentTransactions);
            }
        };
        let producer = next.txn.producer;
        self.log(env, id, Some(next))?;
        Ok(producer)
    }

    pub(crate) fn add_partitions(
        &mut self,
        env: &mut Env,
        id: &str,
        producer: Producer,
        partitions: &[TopicPartition],
        version: TxnVersion,
    ) -> Result<(), ErrorCode> {
        match self.metadata(id)?.add_partitions(producer, partitions, version, env.now)? {
            Some(next) => self.log(env, id, Some(next)),
            None => Ok(()),
        }
    }

    /// Whether `producer` has added `partition` to its open transaction.
    pub(crate) fn verify(
        &self,
        env: &Env,
        id: &str,
        producer: Producer,
        partition: &TopicPartition,
    ) -> Result<(), ErrorCode> {
        let metadata = self.metadata(id)?;
        metadata.check_writer(producer)?;
        // A write would be left hanging if an election made the coordinator forget its partition.
        if !is_replicated(env, id, metadata) {
            return Err(ErrorCode::ConcurrentTransactions);
        }
        match metadata.txn.partitions.contains(partition) {
            true => Ok(()),
            false => Err(ErrorCode::TransactionAbortable),
        }
    }

    /// Logs a transaction's outcome, and gives the producer of the next transaction.
    pub(crate) fn end(
        &mut self,
        env: &mut Env,
        id: &str,
        producer: Producer,
        outcome: Outcome,
        version: TxnVersion,
    ) -> Result<Producer, ErrorCode> {
        let metadata = self.metadata(id)?;
        let next = match version {
            TxnVersion::V1 => metadata.end_v1(producer, outcome, env.now)?,
            TxnVersion::V2 => metadata.end_v2(producer, outcome, env.now, &mut env.ids)?,
        };
        if next.is_some() {
            self.log(env, id, next)?;
        }
        Ok(self.metadata(id)?.next_producer())
    }

    /// Aborts an id's open transaction and fences its producer. Says whether one was open.
    pub(crate) fn abort_open(&mut self, env: &mut Env, id: &str) -> Result<bool, ErrorCode> {
        let metadata = self.metadata(id)?;
        let open = metadata.txn.phase == Phase::Ongoing;
        if open {
            let version =
                if env.settings.transaction_version >= 2 { TxnVersion::V2 } else { TxnVersion::V1 };
            self.log(env, id, Some(metadata.fence(version, env.now)))?;
        }
        Ok(open)
    }

    /// Forgets an id that is between transactions. Says whether it was.
    pub(crate) fn expire_idle(&mut self, env: &mut Env, id: &str) -> Result<bool, ErrorCode> {
        let idle = self.metadata(id)?.txn.phase.is_idle();
        if idle {
            self.log(env, id, None)?;
        }
        Ok(idle)
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.next_deadline()
    }

    pub(crate) fn fire_due(&mut self, env: &mut Env) {
        while let Some(id) = self.deadlines.pop_due(env.now) {
            let deadline = self.get(&id).and_then(|txn| txn.deadline(&env.settings));
            if let Some(later) = deadline.filter(|&deadline| deadline > env.now) {
                self.deadlines.set(id, later);
            } else if self.abort_open(env, &id) == Ok(true) {
                tracing::info!(transactional_id = &*id, "a transaction timed out");
            } else if self.expire_idle(env, &id) == Ok(true) {
                tracing::info!(transactional_id = &*id, "a transactional id expired");
            } else if deadline.is_some() {
                self.overdue.insert(id);
            }
        }
    }

    /// Drops all that is known of one partition's ids, and replays it if it has a leader.
    pub(crate) fn reload(&mut self, env: &Env, partition: &TopicPartition) {
        let is_held =
            |id: &&Arc<str>| env.partition_for(InternalTopic::Transactions, id) == partition.index;
        let held: Vec<_> = self.metadata.keys().filter(is_held).cloned().collect();
        for id in held {
            self.apply(env, &id, None);
        }
        let Ok(log) = env.logs.partition(partition) else { return };
        if log.leadership.leader().is_none() {
            return;
        }
        // A coordinator loads all that it has, whether or not its followers have that too.
        let unlogged = Unlogged { logged_to: log.end_offset(), ..Unlogged::default() };
        for record in log.deliverable_batches(0..log.end_offset()).flat_map(stored_records) {
            match decode(record) {
                Ok((id, txn)) => {
                    self.apply(env, &id, txn.map(|txn| TxnMetadata { txn, unlogged }));
                }
                // As in Kafka, an administrator's client may write anything to this topic.
                Err(error) => tracing::warn!(%partition, %error, "skipping an unreadable record"),
            }
        }
    }

    fn metadata(&self, id: &str) -> Result<&TxnMetadata, ErrorCode> {
        self.metadata.get(id).ok_or(ErrorCode::InvalidProducerIdMapping)
    }

    fn log(
        &mut self,
        env: &mut Env,
        id: &str,
        mut metadata: Option<TxnMetadata>,
    ) -> Result<(), ErrorCode> {
        let next = metadata.as_ref().map(|metadata| &metadata.txn);
        debug_assert!(
            self.get(id).is_none_or(|txn| txn.may_become(next)),
            "transactional id {id} cannot go from {:?} to {next:?}",
            self.get(id)
        );
        let flexible = env.settings.transaction_version >= 1;
        let value = next.map(|txn| record::encode_value(txn, flexible));
        let partition = env.writable_state_partition(InternalTopic::Transactions, id)?.id.clone();
        let offset = env.append_records(&partition, [(record::encode_key(id), value)], None)?;
        if let Some(metadata) = &mut metadata {
            metadata.unlogged.logged_to = offset + 1;
        }
        self.apply(env, id, metadata);
        Ok(())
    }

    /// The one place where state changes, for requests and for recovery alike.
    fn apply(&mut self, env: &Env, id: &str, metadata: Option<TxnMetadata>) {
        self.pending_markers.remove(id);
        let Some(metadata) = metadata else {
            self.deadlines.cancel(id);
            self.metadata.remove(id);
            return;
        };
        let id = self.metadata.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone());
        if let Some(deadline) = metadata.txn.deadline(&env.settings) {
            self.deadlines.set_no_later_than(&id, deadline);
        }
        if let Phase::Prepare(_) = metadata.txn.phase {
            let unwritten = SortedSet::clone(&metadata.txn.partitions);
            let pending =
                PendingMarkers { unwritten, unreplicated: SortedMap::new(), allowance: None };
            self.pending_markers.insert(id.clone(), pending);
            self.unblocked.insert(id.clone());
        }
        self.metadata.insert(id, metadata);
    }
}

/// Whether no clean election can take back an id's state.
fn is_replicated(env: &Env, id: &str, metadata: &TxnMetadata) -> bool {
    !env.logs.has_unreplicated()
        || env
            .state_partition(InternalTopic::Transactions, id)
            .is_ok_and(|log| log.high_watermark() >= metadata.unlogged.logged_to)
}

fn decode(record: Record) -> Result<(String, Option<Txn>), DecodeError> {
    let id = record::decode_key(record.key.unwrap_or_default())?;
    Ok((id, record.value.map(record::decode_value).transpose()?))
}
