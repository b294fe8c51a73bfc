//! Records as a consumer delivers them, and their decoding from a fetch.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bytes::Bytes;
use ktrial_wire::messages::fetch_response::AbortedTransaction;
use ktrial_wire::{Attributes, Batch, BatchError, Marker, Outcome};

use super::epochs::Epochs;
use crate::{Error, TopicPartition};

/// No batch may decompress to more than this.
const MAX_BATCH_LEN: usize = 256 << 20;
/// Decoding stops after this many messages or bytes, and the rest of the fetch is fetched again.
const ENOUGH_MESSAGES: usize = 1 << 18;
const ENOUGH_BYTES: usize = 64 << 20;

/// A record that was read. Its bytes share the memory of the fetch that brought it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    partition: TopicPartition,
    record: ktrial_wire::Record,
}

impl Message {
    /// The partition that it came from.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Its offset. Commit one more than this once it has been processed.
    pub fn offset(&self) -> i64 {
        self.record.offset
    }

    /// Its timestamp, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> i64 {
        self.record.timestamp
    }

    /// Its key, unless that is null.
    pub fn key(&self) -> Option<&Bytes> {
        self.record.key.as_ref()
    }

    /// Its value, unless it is a tombstone.
    pub fn value(&self) -> Option<&Bytes> {
        self.record.value.as_ref()
    }

    /// Its headers' names and values, in order. Bytes of a name that are not UTF-8 are replaced.
    pub fn headers(&self) -> impl Iterator<Item = (Cow<'_, str>, Option<&Bytes>)> {
        self.record
            .headers
            .iter()
            .map(|header| (String::from_utf8_lossy(&header.key), header.value.as_ref()))
    }

    /// The value of its last header with this name, unless there is none or that value is null.
    pub fn header(&self, name: &str) -> Option<&Bytes> {
        self.record.headers.iter().rfind(|header| header.key == name)?.value.as_ref()
    }
}

/// What one fetch brought from one partition.
#[derive(Debug)]
pub(super) struct Fetched {
    pub(super) messages: Vec<Message>,
    /// Past any markers and aborted records that follow the messages.
    pub(super) next_offset: i64,
    pub(super) epochs: Epochs,
}

/// Decodes the records from `offset` on, leaving out markers and the `aborted` transactions.
pub(super) fn decode(
    partition: &TopicPartition,
    offset: i64,
    mut records: Bytes,
    aborted: Vec<AbortedTransaction>,
) -> Result<Fetched, Error> {
    let mut fetched =
        Fetched { messages: Vec::new(), next_offset: offset, epochs: Epochs::default() };
    let mut filter = AbortFilter::new(aborted);
    let mut bytes = 0;
    while fetched.messages.len() < ENOUGH_MESSAGES && bytes < ENOUGH_BYTES {
        match fetched.take_batch(partition, &mut records, &mut filter) {
            Ok(Some(size)) => bytes += size,
            Ok(None) => break,
            // The sound batches come first. The next fetch starts at the damaged one, and reports it.
            Err(_) if fetched.next_offset > offset => break,
            Err(error) => return Err(Error::protocol(format!("{partition} at {offset}: {error}"))),
        }
    }
    Ok(fetched)
}

impl Fetched {
    /// Gives the size of the keys and values taken, or `None` if no whole batch was left.
    fn take_batch(
        &mut self,
        partition: &TopicPartition,
        bytes: &mut Bytes,
        filter: &mut AbortFilter,
    ) -> Result<Option<usize>, BatchError> {
        let Some(batch) = Batch::take(bytes)? else { return Ok(None) };
        batch.verify()?;
        let mut size = 0;
        if filter.admits(&batch) {
            let records = batch.records(MAX_BATCH_LEN)?;
            self.messages.reserve(records.len());
            // A batch comes whole, even when the fetch started in the middle of it.
            for record in records.into_iter().filter(|record| record.offset >= self.next_offset) {
                size += record.key.iter().chain(&record.value).map(Bytes::len).sum::<usize>();
                self.messages.push(Message { partition: partition.clone(), record });
            }
        }
        // A gap that compaction left counts as the later epoch, which cannot have ended before it.
        self.epochs.enter(self.next_offset, batch.header().leader_epoch);
        self.next_offset = self.next_offset.max(batch.header().last_offset().saturating_add(1));
        Ok(Some(size))
    }
}

/// Follows which producers are inside an aborted transaction as batches go by.
struct AbortFilter {
    /// Latest first.
    upcoming: Vec<AbortedTransaction>,
    aborting: BTreeSet<i64>,
}

impl AbortFilter {
    fn new(mut aborted: Vec<AbortedTransaction>) -> Self {
        aborted.sort_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
        Self { upcoming: aborted, aborting: BTreeSet::new() }
    }

    fn admits(&mut self, batch: &Batch) -> bool {
        let header = batch.header();
        while let Some(begun) = self.upcoming.pop_if(|txn| txn.first_offset <= header.last_offset())
        {
            self.aborting.insert(begun.producer_id.0);
        }
        if header.attributes.has(Attributes::CONTROL) {
            if Marker::from_batch(batch).is_some_and(|marker| marker.outcome == Outcome::Abort) {
                self.aborting.remove(&header.producer_id);
            }
            return false;
        }
        !(header.is_in_transaction() && self.aborting.contains(&header.producer_id))
    }
}

#[cfg(test)]
mod tests {
    use ktrial_wire::BatchBuilder;

    use super::*;

    fn batch(base_offset: i64, count: usize) -> Vec<u8> {
        let mut records = BatchBuilder::new();
        for _ in 0..count {
            records.push(0, None, Some(b"value"), &[]);
        }
        records.finish(|header| header.base_offset = base_offset).to_bytes().to_vec()
    }

    fn offsets(from: i64, bytes: Vec<u8>) -> Result<(Vec<i64>, i64), Error> {
        let fetched = decode(&TopicPartition::new("orders", 0), from, bytes.into(), Vec::new())?;
        Ok((fetched.messages.iter().map(Message::offset).collect(), fetched.next_offset))
    }

    #[test]
    fn a_fetch_may_start_inside_one_batch_and_end_inside_another() {
        let mut bytes = [batch(0, 3), batch(3, 2)].concat();
        bytes.pop();
        assert_eq!(offsets(1, bytes), Ok((vec![1, 2], 3)));
    }

    #[test]
    fn a_damaged_batch_is_reported_once_those_before_it_are_delivered() {
        let mut damaged = batch(2, 2);
        *damaged.last_mut().unwrap() ^= 1;
        assert_eq!(offsets(0, [batch(0, 2), damaged.clone()].concat()), Ok((vec![0, 1], 2)));
        assert!(offsets(2, damaged).unwrap_err().to_string().contains("orders/0 at 2"));
    }
}
