//! What tracing a loss and tracing a duplicate have in common.

use std::ops::Range;

use super::matching::Matching;
use super::offsets::GroupOffsets;
use super::reader::Reader;
use crate::history::{Event, History};
use crate::verdict::advice;
use crate::verdict::finding::Blame;
use crate::verdict::ledger::{
    ForgottenOffset, Ledger, LogIndex, OffsetCommit, StoredBatch, Transaction,
};

/// Who is to blame for a record, and the evidence.
pub(super) struct Cause<'a> {
    pub(super) blame: Blame,
    pub(super) advice: &'static str,
    pub(super) events: Vec<&'a Event>,
}

/// All that is known about one promise.
pub(super) struct Evidence<'l, 'a> {
    pub(super) history: &'a History,
    pub(super) ledger: &'l Ledger<'a>,
    pub(super) offsets: GroupOffsets<'l, 'a>,
    pub(super) matching: Matching<'l, 'a>,
    pub(super) reader: Reader<'l, 'a>,
}

impl<'a> Cause<'a> {
    pub(super) fn in_application(advice: &'static str, events: Vec<&'a Event>) -> Self {
        Self { blame: Blame::Application, advice, events }
    }

    pub(super) fn late_request(events: Vec<&'a Event>) -> Self {
        Self { blame: Blame::Protocol, advice: advice::LATE_REQUEST, events }
    }
}

impl<'l, 'a> Evidence<'l, 'a> {
    /// A write, and the offsets and the end of its transaction.
    pub(super) fn story(&self, batch: &StoredBatch<'a>) -> Vec<&'a Event> {
        let transaction = self.ledger.transaction_of(batch);
        let offsets =
            transaction.and_then(|transaction| self.ledger.offsets_of(transaction).last());
        let end = transaction.and_then(Transaction::end);
        [batch.origin()].into_iter().chain(offsets.map(|sent| sent.sent)).chain(end).collect()
    }

    /// The times that the promise's groups found an offset gone, each with its last commit.
    pub(super) fn forgotten_offsets(
        &self,
    ) -> impl Iterator<Item = (&'l ForgottenOffset<'a>, &'l OffsetCommit<'a>)> {
        let ledger = self.ledger;
        let all = ledger
            .forgotten_offsets
            .iter()
            .map(|forgotten| (forgotten, &ledger.offsets[forgotten.commit]));
        all.filter(|(_, commit)| self.offsets.includes(commit))
    }

    /// Whether a fetch of a log may have been another application's, which would prove nothing.
    pub(super) fn is_shared(&self, log: LogIndex) -> bool {
        let mut groups = self.ledger.logs[log].offsets_told.iter().map(|(_, told)| &told.group);
        groups.next().is_some_and(|first| groups.any(|group| group != first))
    }

    /// The first fetch between two events that went back to records which had been fetched before,
    /// in any topic but the output.
    pub(super) fn any_reread(&self, after: &Event, before: &Event) -> Option<&'a Event> {
        self.first_reread(after.number..before.number)
    }

    /// The same, among the events with these numbers.
    pub(super) fn first_reread(&self, numbers: Range<u64>) -> Option<&'a Event> {
        let promise = self.reader.promise;
        let logs = self.ledger.logs.iter().filter(|log| !promise.has_output(&log.partition.topic));
        let rereads = logs.filter_map(|log| {
            let mut highest = -1;
            log.fetches.iter().find_map(|&(event, read)| {
                let goes_back = read.position <= highest;
                highest = read.last.max(highest);
                (goes_back && numbers.contains(&event.number)).then_some(event)
            })
        });
        rereads.min_by_key(|event| event.number)
    }
}

/// The cause of whatever followed from a group's offset being gone.
pub(super) fn offset_forgotten<'a>(
    forgotten: &ForgottenOffset<'a>,
    commit: &OffsetCommit<'a>,
    mut events: Vec<&'a Event>,
) -> Cause<'a> {
    events.extend([commit.sent, forgotten.told].into_iter().chain(forgotten.deletion));
    let (blame, advice) = advice::for_forgotten(forgotten);
    Cause { blame, advice, events }
}
