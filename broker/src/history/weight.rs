//! What an event counts for against the history's limit.

use std::sync::Arc;

use super::event::{Event, EventKind, Exchange, RequestSummary, WriteOutcome};
use crate::fault::Operation;

/// About how much memory an event keeps alive.
pub(super) fn weight(kind: &EventKind) -> usize {
    const NAMED_PART: usize = 192;

    let parts = |count: usize| count * NAMED_PART;
    let owned = match kind {
        EventKind::Stored(_, batch) => batch.size(),
        EventKind::Operation(Operation::Note { text }) | EventKind::Restart(text) => text.len(),
        EventKind::RecordsRemoved(removal) => parts(1) + size_of_val(&*removal.compacted),
        EventKind::SecurityMismatch(..) => 0,
        EventKind::Truncated(_) | EventKind::TopicDeleted(_) | EventKind::Operation(_) => parts(1),
        EventKind::Exchange(Exchange { request, client, .. }) => {
            let asked = match request {
                RequestSummary::Produce { writes, .. } => {
                    let sizes = writes.iter().map(|write| {
                        write.partition.topic.len()
                            + match &write.outcome {
                                WriteOutcome::NotStored { sent: Some(sent), .. }
                                | WriteOutcome::Repeat { sent, .. } => sent.size(),
                                WriteOutcome::NotStored { .. } | WriteOutcome::Stored { .. } => 0,
                            }
                    });
                    parts(writes.len()) + sizes.sum::<usize>()
                }
                RequestSummary::AddToTransaction { partitions, .. } => {
                    partitions.iter().map(|partition| parts(1) + partition.topic.len()).sum()
                }
                RequestSummary::CommitOffsets(commit) => {
                    commit.group.len() + parts(commit.offsets.len())
                }
                RequestSummary::OffsetFetch(found) => {
                    let groups = found.chunk_by(|one, next| Arc::ptr_eq(&one.group, &next.group));
                    groups.map(|same| same[0].group.len() + parts(same.len())).sum()
                }
                RequestSummary::DeleteOffsets { groups } => {
                    groups.iter().map(|group| parts(1) + group.len()).sum()
                }
                RequestSummary::ListEndOffsets(ends) => parts(ends.len()),
                RequestSummary::Fetch { reads, .. } => parts(reads.len()),
                RequestSummary::InitProducerId { id: Some(name), .. }
                | RequestSummary::EndTxn { id: name, .. }
                | RequestSummary::Join { group: name, .. } => name.len(),
                RequestSummary::InitProducerId { .. }
                | RequestSummary::WriteMarkers { .. }
                | RequestSummary::Other => 0,
            };
            client.len() + asked
        }
    };
    size_of::<Event>() + owned
}
