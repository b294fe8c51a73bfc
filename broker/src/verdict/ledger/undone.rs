//! Finding what elections have taken back, so that the ledger has one record at each offset.

use ktrial_wire::sorted::SortedMap;

use crate::core::log::Truncation;
use crate::core::types::TopicPartition;
use crate::history::{Event, EventKind, History};

/// A truncation, and the event that tells of it.
#[derive(Clone, Copy)]
pub(crate) struct LostTail<'a> {
    pub(crate) event: &'a Event,
    pub(crate) truncation: &'a Truncation,
}

pub(super) fn lost_tails(history: &History) -> Vec<LostTail<'_>> {
    let tails = history.events.iter().filter_map(|event| match &event.kind {
        EventKind::Truncated(truncation) => Some(LostTail { event, truncation }),
        _ => None,
    });
    tails.collect()
}

/// The batches, markers and requests to coordinators that were cut off, by their events' numbers.
///
/// A request whose record had been committed is not among them. It had its effects, even if an
/// unclean election then made its coordinator forget it.
pub(super) fn undone(history: &History) -> SortedMap<u64, LostTail<'_>> {
    let mut undone = SortedMap::new();
    // What each log holds, with the last offset of each, in rising order.
    let mut logs: ByTopic<'_, Vec<(i64, &Event)>> = SortedMap::new();
    for event in &history.events {
        match &event.kind {
            EventKind::Stored(partition, batch) => {
                log_of(&mut logs, partition).push((batch.header().last_offset(), event));
            }
            EventKind::Exchange(exchange) => {
                let logged = exchange.wait.as_ref().and_then(|wait| wait.coordinator_log.as_ref());
                if let Some((partition, end_offset)) = logged {
                    log_of(&mut logs, partition).push((end_offset - 1, event));
                }
            }
            EventKind::Truncated(truncation) => {
                let log = log_of(&mut logs, &truncation.partition);
                while let Some((offset, cut)) = log.pop_if(|(last, _)| *last >= truncation.offset) {
                    if cut.exchange().is_none() || !truncation.lost_committed(offset) {
                        undone.insert(cut.number, LostTail { event, truncation });
                    }
                }
            }
            EventKind::TopicDeleted(name) => _ = logs.remove(&**name),
            _ => {}
        }
    }
    undone
}

/// A table of partitions, from which a whole topic is quick to remove.
pub(in crate::verdict) type ByTopic<'a, T> = SortedMap<&'a str, SortedMap<i32, T>>;

pub(in crate::verdict) fn log_of<'t, 'a, T: Default>(
    logs: &'t mut ByTopic<'a, T>,
    partition: &'a TopicPartition,
) -> &'t mut T {
    logs.entry(&partition.topic).or_default().entry(partition.index).or_default()
}
