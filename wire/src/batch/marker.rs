//! The control batches that end transactions.

use bytes::Buf;

use super::{Attributes, Batch, BatchBuilder};

/// How a transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    /// Its records are to be skipped.
    Abort = 0,
    /// Its records are to be delivered.
    Commit = 1,
}

impl Outcome {
    /// The outcome that a request's `committed` flag asks for.
    pub fn from_committed(committed: bool) -> Self {
        if committed { Self::Commit } else { Self::Abort }
    }
}

/// The end of a producer's transaction in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    /// Whose transaction ends.
    pub producer_id: i64,
    /// The producer's epoch. Earlier epochs are fenced from here on.
    pub producer_epoch: i16,
    /// The epoch of the coordinator that decided. Earlier coordinators are fenced from here on.
    pub coordinator_epoch: i32,
    /// What it decided.
    pub outcome: Outcome,
}

impl Marker {
    /// The control batch that holds this marker.
    pub fn to_batch(&self, timestamp: i64) -> Batch {
        // Both key and value start with a two-byte version, which is 0.
        let key = [0, 0, 0, self.outcome as u8];
        let [e0, e1, e2, e3] = self.coordinator_epoch.to_be_bytes();
        let mut builder = BatchBuilder::new();
        builder.push(timestamp, Some(&key), Some(&[0, 0, e0, e1, e2, e3]), &[]);
        builder.finish(|header| {
            header.attributes.set(Attributes::TRANSACTIONAL, true);
            header.attributes.set(Attributes::CONTROL, true);
            header.producer_id = self.producer_id;
            header.producer_epoch = self.producer_epoch;
        })
    }

    /// The marker in `batch`. Data, other control records and emptied markers give `None`.
    pub fn from_batch(batch: &Batch) -> Option<Self> {
        const MAX_CONTROL_LEN: usize = 1024;

        let header = batch.header();
        if !header.attributes.has(Attributes::CONTROL) {
            return None;
        }
        let payload = batch.payload(MAX_CONTROL_LEN).ok()?;
        let record = payload.iter().next()?.ok()?;
        let outcome = match record.key?.get(2..)?.try_get_i16().ok()? {
            0 => Outcome::Abort,
            1 => Outcome::Commit,
            _ => return None,
        };
        Some(Self {
            producer_id: header.producer_id,
            producer_epoch: header.producer_epoch,
            coordinator_epoch: record.value?.get(2..)?.try_get_i32().ok()?,
            outcome,
        })
    }
}
