//! Keeping only the latest record of each key, without upsetting transactions or producers.

use bytes::Bytes;
use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{Attributes, Batch, BatchBuilder, Compression, Record};

use super::partition::{Compacted, Partition};
use super::stored::stored_records;
use crate::core::timers::earliest;
use crate::core::types::Millis;

/// Compacts the batches below `end`. A tombstone, or a marker whose transaction has no batch left,
/// stays until `horizon`, so that a slow reader still meets it.
pub(super) fn compact(log: &Partition, end: i64, now: Millis, horizon: Millis) -> Compacted {
    let mut latest: SortedMap<Bytes, i64> = SortedMap::new();
    let mut deliverable = SortedSet::new();
    for batch in log.deliverable_batches(0..end) {
        deliverable.insert(batch.header().base_offset);
        for record in stored_records(batch) {
            if let Some(key) = record.key {
                latest.insert(key, record.offset);
            }
        }
    }

    let mut compacted = Compacted::default();
    let mut in_transaction = SortedSet::new();
    for batch in log.batches().take_while(|batch| batch.header().last_offset() < end) {
        let header = batch.header();
        let stamped = header.attributes.has(Attributes::DELETE_HORIZON);
        let expired = stamped && header.base_timestamp <= now;
        let mut kept = stored_records(batch);
        let awaits_horizon = if header.attributes.has(Attributes::CONTROL) {
            let spent = !in_transaction.remove(&header.producer_id);
            if spent {
                compacted.spent_markers.insert(header.base_offset);
            }
            kept.retain(|_| !(spent && expired));
            spent && !kept.is_empty()
        } else {
            if header.is_in_transaction() {
                in_transaction.insert(header.producer_id);
            }
            kept.retain(|record| {
                deliverable.contains(&header.base_offset)
                    && record.key.as_ref().and_then(|key| latest.get(key)) == Some(&record.offset)
                    && !(record.value.is_none() && expired)
            });
            kept.iter().any(|record| record.value.is_none())
        };
        // An empty batch still tells a producer's last sequence number, or a reader where to go on.
        if kept.is_empty() && !log.producers.depends_on(header) && header.last_offset() + 1 < end {
            continue;
        }
        // A batch keeps its horizon even after its tombstones have gone.
        let horizon = match stamped {
            true => Some(header.base_timestamp).filter(|_| !kept.is_empty()),
            false => awaits_horizon.then_some(horizon),
        };
        compacted.next_horizon =
            earliest([compacted.next_horizon, horizon.filter(|_| awaits_horizon)]);
        let unchanged = kept.len() == header.record_count as usize && (stamped || !awaits_horizon);
        compacted.batches.push(if unchanged {
            batch.clone()
        } else {
            rebuild(batch, &kept, horizon)
        });
    }
    compacted
}

/// Kafka keeps the horizon in the place of the batch's first timestamp.
fn rebuild(batch: &Batch, kept: &[Record], horizon: Option<Millis>) -> Batch {
    let old = *batch.header();
    let mut builder = horizon.map_or_else(BatchBuilder::new, BatchBuilder::with_base_timestamp);
    for Record { offset, timestamp, key, value, headers } in kept {
        let delta = (offset - old.base_offset) as i32;
        builder.push_at(delta, *timestamp, key.as_deref(), value.as_deref(), headers);
    }
    let codec = old.attributes.compression().ok().filter(|_| !kept.is_empty());
    let rebuilt = builder.compress(codec.unwrap_or(Compression::None), |header| {
        let max_timestamp = if kept.is_empty() { old.max_timestamp } else { header.max_timestamp };
        let (base_timestamp, record_count) = (header.base_timestamp, header.record_count);
        *header = ktrial_wire::BatchHeader { base_timestamp, max_timestamp, record_count, ..old };
        header.attributes.set(Attributes::DELETE_HORIZON, horizon.is_some());
    });
    rebuilt.unwrap_or_else(|_| batch.clone())
}
