//! The most that a fixture can add to the journal. It is refused unless the disk has that much room,
//! because a change cannot be taken back once it has been made in memory.

use ktrial_wire::Batch;

use super::NewRecord;
use crate::core::env::Env;
use crate::engine::journal::Journal;

/// A commit, or the records that a transaction's coordinator logs, apart from their partitions.
const PER_STEP: usize = 2048;
/// The lengths and deltas in a record, or all of a marker's record.
const PER_RECORD: usize = 40;
const PER_HEADER: usize = 10;

pub(super) fn for_records(topic: &str, records: &[NewRecord]) -> usize {
    let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
    let for_record = |record: &NewRecord| {
        let headers = record.headers.iter();
        let headers = headers.map(|(name, value)| PER_HEADER + name.len() + length(value));
        for_batch(topic, length(&record.key) + length(&record.value) + headers.sum::<usize>())
    };
    PER_STEP + records.iter().map(for_record).sum::<usize>()
}

/// For beginning or ending a transaction that writes to at most this many partitions of a topic.
pub(super) fn for_transaction(env: &Env, topic: &str, partitions: usize) -> usize {
    let all = env.logs.topic(topic).map_or(0, |topic| topic.partitions.len());
    PER_STEP + partitions.min(all) * for_batch(topic, 0)
}

/// The replicas of a new partition take no more than a batch with this much for each broker.
pub(super) fn for_partitions(env: &Env, topic: &str, partitions: usize) -> usize {
    const PER_REPLICA: usize = 32;
    let each = for_batch(topic, env.brokers.all().len() * PER_REPLICA);
    PER_STEP + partitions.min(env.settings.max_partitions) * each
}

fn for_batch(topic: &str, content: usize) -> usize {
    Journal::room_for_batch(topic, Batch::HEADER_LEN + PER_RECORD + content)
}
