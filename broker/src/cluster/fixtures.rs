//! Writing a test's input and reading its output, without a client.

use std::sync::Arc;
use std::vec;

use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{Attributes, BatchBuilder, Header, Outcome, partition_for_key};

use super::{Cluster, NewRecord, room};
use crate::core::Core;
use crate::core::env::Env;
use crate::core::log::{DecompressionBudget, Inspected, InternalTopic, Topic};
use crate::core::refusal::Refusal;
use crate::core::txn::TxnVersion;
use crate::core::types::{Producer, TopicPartition};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::verdict::record::Record;

/// How many records are written under one hold of the lock. The events that they cause wait in
/// memory until it is let go.
const RECORDS_AT_ONCE: usize = 4096;

/// Records that are yet to be written, each with its partition.
struct Placed {
    partitions: vec::IntoIter<TopicPartition>,
    records: vec::IntoIter<NewRecord>,
    /// The next sequence number in each partition, if they are in a transaction.
    sequences: SortedMap<i32, i32>,
}

/// A fixture's transaction that has not ended. If dropped, it stays open until it times out, after
/// `transaction.max.timeout.ms`.
#[derive(Debug)]
pub struct OpenTransaction {
    engine: Arc<Engine>,
    id: String,
    producer: Producer,
    /// The most that ending it can add to the journal.
    room_to_end: usize,
}

impl Cluster {
    /// Writes records outside any transaction, one to a batch. Fault rules do not strike fixtures.
    ///
    /// If a record is refused, such as for its size, those before it stay written.
    pub fn write(
        &self,
        topic: &str,
        records: impl IntoIterator<Item: Into<NewRecord>>,
    ) -> Result<()> {
        let records: Vec<_> = records.into_iter().map(Into::into).collect();
        let room = room::for_records(topic, &records);
        let rest = self.engine.change(
            |_| room,
            |core| {
                let mut placed = place(&core.env, topic, records)?;
                placed.append_some(&mut core.env, None).map(|()| placed)
            },
        )?;
        self.append_rest(topic, rest, |placed, core| placed.append_some(&mut core.env, None))
    }

    fn append_rest(
        &self,
        topic: &str,
        mut placed: Placed,
        append: impl Fn(&mut Placed, &mut Core) -> Result<()>,
    ) -> Result<()> {
        while let left @ 1.. = placed.records.len() {
            let next = &placed.records.as_slice()[..left.min(RECORDS_AT_ONCE)];
            let room = room::for_records(topic, next);
            self.engine.change(|_| room, |core| append(&mut placed, core))?;
        }
        Ok(())
    }

    /// Writes records in a transaction, and commits it.
    pub fn write_committed(
        &self,
        topic: &str,
        records: impl IntoIterator<Item: Into<NewRecord>>,
    ) -> Result<()> {
        self.write_open(topic, records)?.commit()
    }

    /// Writes records in a transaction, and aborts it.
    pub fn write_aborted(
        &self,
        topic: &str,
        records: impl IntoIterator<Item: Into<NewRecord>>,
    ) -> Result<()> {
        self.write_open(topic, records)?.abort()
    }

    /// Writes records in a transaction and leaves it open, which holds back read-committed consumers.
    pub fn write_open(
        &self,
        topic: &str,
        records: impl IntoIterator<Item: Into<NewRecord>>,
    ) -> Result<OpenTransaction> {
        self.begin(topic, records.into_iter().map(Into::into).collect(), None)
    }

    /// Writes transactions from one producer id, and commits those that come with `true`. Each leaves
    /// a marker in every partition, even if it has no records. This is not a stable API.
    #[doc(hidden)]
    pub fn write_transactions(
        &self,
        topic: &str,
        transactions: Vec<(Vec<NewRecord>, bool)>,
    ) -> Result<()> {
        let id = self.engine.change(|_| 0, |core| Ok(new_transactional_id(&mut core.env)))?;
        for (records, commits) in transactions {
            self.begin(topic, records, Some(&id))?.end(Outcome::from_committed(commits))?;
        }
        Ok(())
    }

    /// A transaction of a `series` has that transactional id, and takes in every partition.
    fn begin(
        &self,
        topic: &str,
        records: Vec<NewRecord>,
        series: Option<&str>,
    ) -> Result<OpenTransaction> {
        let most_partitions = if series.is_some() { usize::MAX } else { records.len() };
        let room_to_write = room::for_records(topic, &records);
        let room_to_end = |env: &Env| room::for_transaction(env, topic, most_partitions);
        let (transaction, rest) = self.engine.change(
            |env| room_to_write + 2 * room_to_end(env),
            |core| {
                let mut placed = place(&core.env, topic, records)?;
                let partitions: Vec<_> = match series {
                    Some(_) => writable(&core.env, topic)?
                        .partitions
                        .iter()
                        .map(|log| log.id.clone())
                        .collect(),
                    None => SortedSet::from_iter(placed.partitions.as_slice())
                        .into_iter()
                        .cloned()
                        .collect(),
                };
                let id = series.map_or_else(|| new_transactional_id(&mut core.env), str::to_owned);
                let producer = open(core, &id, &partitions)?;
                placed.append_or_abort(core, &id, producer)?;
                let (engine, room_to_end) = (self.engine.clone(), room_to_end(&core.env));
                Ok((OpenTransaction { engine, id, producer, room_to_end }, placed))
            },
        )?;
        let OpenTransaction { id, producer, .. } = &transaction;
        self.append_rest(topic, rest, |placed, core| placed.append_or_abort(core, id, *producer))?;
        Ok(transaction)
    }

    /// What a read-committed consumer would get from the topic now, by partition and then offset.
    pub fn committed_records(&self, topic: &str) -> Result<Vec<Record>> {
        self.engine.read(|view| {
            let records = view.topic(topic)?.partitions.iter().flat_map(|partition| {
                partition.committed_records(0).map(|record| Record::new(partition.id.index, record))
            });
            Ok(records.collect())
        })
    }
}

impl OpenTransaction {
    /// The transactional id, which the cluster made up.
    pub fn transactional_id(&self) -> &str {
        &self.id
    }

    /// Commits the transaction. Fails if it has timed out.
    pub fn commit(self) -> Result<()> {
        self.end(Outcome::Commit)
    }

    /// Aborts the transaction. Fails if it has timed out.
    pub fn abort(self) -> Result<()> {
        self.end(Outcome::Abort)
    }

    fn end(self, outcome: Outcome) -> Result<()> {
        self.engine.change(
            |_| self.room_to_end,
            |Core { env, txns, .. }| {
                txns.end(env, &self.id, self.producer, outcome, TxnVersion::V1)
                    .map_err(Refusal::from)?;
                Ok(())
            },
        )
    }
}

fn writable<'a>(env: &'a Env, topic: &str) -> Result<&'a Topic> {
    if InternalTopic::named(topic).is_some() {
        return Err(Error::refused(format!("only the broker writes to {topic}")));
    }
    env.logs.topic(topic).map_err(|_| Error::not_found("topic", topic))
}

fn place(env: &Env, topic: &str, records: Vec<NewRecord>) -> Result<Placed> {
    let topic = writable(env, topic)?;
    let count = topic.partitions.len() as i32;
    let place = |(turn, record): (i32, &NewRecord)| {
        let by_key = record.key.as_deref().map(|key| partition_for_key(key, count));
        let index = record.partition.or(by_key).unwrap_or(turn);
        let missing = |_| Error::not_found("partition", format!("{}-{index}", topic.name));
        Ok(topic.partition(index).map_err(missing)?.id.clone())
    };
    let partitions: Vec<_> = (0..count).cycle().zip(&records).map(place).collect::<Result<_>>()?;
    Ok(Placed {
        partitions: partitions.into_iter(),
        records: records.into_iter(),
        sequences: SortedMap::new(),
    })
}

fn new_transactional_id(env: &mut Env) -> String {
    format!("ktrial-fixture-{}", &env.ids.uuid().simple().to_string()[..8])
}

fn open(core: &mut Core, id: &str, partitions: &[TopicPartition]) -> Result<Producer> {
    let Core { env, txns, .. } = core;
    let timeout_ms = env.settings.transaction_max_timeout_ms;
    let producer = txns.initialise(env, id, timeout_ms, None).map_err(Refusal::from)?;
    txns.add_partitions(env, id, producer, partitions, TxnVersion::V1).map_err(Refusal::from)?;
    Ok(producer)
}

impl Placed {
    fn append_or_abort(&mut self, core: &mut Core, id: &str, producer: Producer) -> Result<()> {
        let Core { env, txns, .. } = core;
        self.append_some(env, Some(producer)).inspect_err(|_| _ = txns.abort_open(env, id))
    }

    fn append_some(&mut self, env: &mut Env, transaction: Option<Producer>) -> Result<()> {
        let Self { partitions, records, sequences } = self;
        for (partition, record) in partitions.zip(records).take(RECORDS_AT_ONCE) {
            let header = |(name, value): (String, Option<Vec<u8>>)| Header {
                key: name.into(),
                value: value.map(Into::into),
            };
            let headers: Vec<_> = record.headers.into_iter().map(header).collect();
            let mut builder = BatchBuilder::new();
            builder.push(
                record.timestamp.unwrap_or(env.now),
                record.key.as_deref(),
                record.value.as_deref(),
                &headers,
            );
            let batch = builder.finish(|header| {
                if let Some(producer) = transaction {
                    header.attributes.set(Attributes::TRANSACTIONAL, true);
                    (header.producer_id, header.producer_epoch) = (producer.id, producer.epoch);
                    let next_sequence = sequences.entry(partition.index).or_insert(0);
                    header.base_sequence = *next_sequence;
                    *next_sequence += 1;
                }
            });
            let batch = Inspected::of(batch, &mut DecompressionBudget::new(usize::MAX));
            env.logs.produce(&partition, batch, env.now).map_err(|rejection| rejection.refusal)?;
        }
        Ok(())
    }
}
