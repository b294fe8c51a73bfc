//! The transaction coordinator: it decides, logs the decision, and then applies it.

mod decide;
mod markers;
mod record;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ktrial_wire::{DecodeError, ErrorCode, Outcome, Record};

use markers::Progress;
use state::{Entry, Unlogged};
pub(crate) use state::{Phase, Txn, TxnVersion};

use crate::core::env::Env;
use crate::core::log::{InternalTopic, Partition};
use crate::core::timers::Timers;
use crate::core::types::{Millis, Producer, TopicPartition};

/// The coordinator of every transactional id. Callers check that the right broker was asked.
#[derive(Debug, Default)]
pub(crate) struct TxnCoordinator {
    entries: BTreeMap<Arc<str>, Entry>,
    /// For each id, a time no later than its [`Txn::deadline`].
    deadlines: Timers<Arc<str>>,
    finishing: BTreeMap<Arc<str>, Progress>,
    /// Those of `finishing` that may be able to move on.
    unblocked: BTreeSet<Arc<str>>,
}

impl TxnCoordinator {
    pub(crate) fn get(&self, id: &str) -> Option<&Txn> {
        self.entries.get(id).map(|entry| &entry.txn)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Txn)> {
        self.entries.iter().map(|(id, entry)| (&**id, &entry.txn))
    }

    /// The partitions of an id's transaction that have no marker yet.
    pub(crate) fn unmarked_partitions(&self, id: &str) -> Option<&BTreeSet<TopicPartition>> {
        let finishing = self.finishing.get(id).map(|progress| &progress.unwritten);
        finishing.or_else(|| Some(&self.get(id)?.partitions))
    }

    /// Gives a transactional id to a new producer, or a new epoch to the `claimed` one.
    pub(crate) fn initialise(
        &mut self,
        env: &mut Env,
        id: &str,
        timeout_ms: i32,
        claimed: Option<Producer>,
    ) -> Result<Producer, ErrorCode> {
        let next = match self.entries.get(id) {
            None => Entry::first(env.ids.producer_id(), timeout_ms, env.now),
            Some(entry) if claimed.is_some_and(|claimed| !entry.recognises(claimed)) => {
                return Err(ErrorCode::ProducerFenced);
            }
            Some(entry) if matches!(entry.txn.phase, Phase::Empty | Phase::Complete(_)) => entry
                .initialise(
                    claimed.map(|claimed| claimed.epoch),
                    timeout_ms,
                    env.now,
                    &mut env.ids,
                )?,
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
        (id, producer): (&str, Producer),
        partitions: &[TopicPartition],
        version: TxnVersion,
    ) -> Result<(), ErrorCode> {
        match self.entry(id)?.add_partitions(producer, partitions, version, env.now)? {
            Some(next) => self.log(env, id, Some(next)),
            None => Ok(()),
        }
    }

    /// Whether `producer` has added `partition` to its open transaction.
    pub(crate) fn verify(
        &self,
        (id, producer): (&str, Producer),
        partition: &TopicPartition,
    ) -> Result<(), ErrorCode> {
        let entry = self.entry(id)?;
        entry.check_writer(producer)?;
        match entry.txn.partitions.contains(partition) {
            true => Ok(()),
            false => Err(ErrorCode::TransactionAbortable),
        }
    }

    /// Logs a transaction's outcome, and gives the producer of the next transaction.
    pub(crate) fn end(
        &mut self,
        env: &mut Env,
        (id, producer): (&str, Producer),
        outcome: Outcome,
        version: TxnVersion,
    ) -> Result<Producer, ErrorCode> {
        let entry = self.entry(id)?;
        let next = match version {
            TxnVersion::V1 => entry.end_v1(producer, outcome, env.now)?,
            TxnVersion::V2 => entry.end_v2(producer, outcome, env.now, &mut env.ids)?,
        };
        if next.is_some() {
            self.log(env, id, next)?;
        }
        Ok(self.entry(id)?.next_producer())
    }

    /// Aborts an id's open transaction and fences its producer. Says whether one was open.
    pub(crate) fn abort_open(&mut self, env: &mut Env, id: &str) -> Result<bool, ErrorCode> {
        let entry = self.entry(id)?;
        let open = entry.txn.phase == Phase::Ongoing;
        if open {
            let version =
                if env.settings.transaction_version >= 2 { TxnVersion::V2 } else { TxnVersion::V1 };
            self.log(env, id, Some(entry.fence(version, env.now)))?;
        }
        Ok(open)
    }

    /// Forgets an id that is between transactions. Says whether it was.
    pub(crate) fn expire_idle(&mut self, env: &mut Env, id: &str) -> Result<bool, ErrorCode> {
        let idle = matches!(self.entry(id)?.txn.phase, Phase::Empty | Phase::Complete(_));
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
            }
        }
    }

    /// Drops all that is known of one partition's ids, and replays it if it has a leader.
    pub(crate) fn reload(&mut self, env: &Env, shard: &TopicPartition) {
        let in_shard =
            |id: &&Arc<str>| env.shard_index(InternalTopic::Transactions, id) == shard.index;
        for id in self.entries.keys().filter(in_shard).cloned().collect::<Vec<_>>() {
            self.apply(env, &id, None);
        }
        let led = |log: &&Partition| log.leadership.leader().is_some();
        for record in env
            .logs
            .partition(shard)
            .iter()
            .copied()
            .filter(led)
            .flat_map(|log| log.committed_records(0))
        {
            match decode(record) {
                Ok((id, txn)) => {
                    self.apply(
                        env,
                        &id,
                        txn.map(|txn| Entry { txn, unlogged: Unlogged::default() }),
                    );
                }
                Err(error) => tracing::warn!(%shard, %error, "skipping an unreadable record"),
            }
        }
    }

    fn entry(&self, id: &str) -> Result<&Entry, ErrorCode> {
        self.entries.get(id).ok_or(ErrorCode::InvalidProducerIdMapping)
    }

    fn log(&mut self, env: &mut Env, id: &str, entry: Option<Entry>) -> Result<(), ErrorCode> {
        let flexible = env.settings.transaction_version >= 1;
        let value = entry.as_ref().map(|entry| record::encode_value(&entry.txn, flexible));
        let shard = env.shard(InternalTopic::Transactions, id)?.id.clone();
        env.append_records(&shard, [(record::encode_key(id), value)], None)?;
        self.apply(env, id, entry);
        Ok(())
    }

    /// The one place where state changes, for requests and for recovery alike.
    fn apply(&mut self, env: &Env, id: &str, entry: Option<Entry>) {
        self.finishing.remove(id);
        let Some(entry) = entry else {
            self.deadlines.cancel(id);
            self.entries.remove(id);
            return;
        };
        let id = self.entries.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone());
        if let Some(deadline) = entry.txn.deadline(&env.settings) {
            self.deadlines.set_no_later_than(&id, deadline);
        }
        if let Phase::Prepare(_) = entry.txn.phase {
            let unwritten = BTreeSet::clone(&entry.txn.partitions);
            self.finishing.insert(id.clone(), Progress { unwritten, allowance: None });
            self.unblocked.insert(id.clone());
        }
        self.entries.insert(id, entry);
    }
}

fn decode(record: Record) -> Result<(String, Option<Txn>), DecodeError> {
    let id = record::decode_key(record.key.unwrap_or_default())?;
    Ok((id, record.value.map(record::decode_value).transpose()?))
}
