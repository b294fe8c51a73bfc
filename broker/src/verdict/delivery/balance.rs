//! Setting the outputs of one identity against its inputs.

use super::contents::{self, Pairing};
use super::matching::{InputState, LogRecord, SameIdentity};
use crate::history::Event;
use crate::verdict::ledger::{Ledger, StoredBatch};

/// What holds for every identity of a promise.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) allows_repeats: bool,
    pub(super) due: Due,
    /// Whether no client ever fetched the input, so that its records must have come another way.
    pub(super) never_fetched: bool,
}

/// Which inputs should have their outputs by now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Due {
    /// The application has records of its own still to read, on the way to the output.
    None,
    Passed,
    /// The application has finished.
    All,
}

/// Numbers of records.
#[derive(Clone, Copy, Default)]
pub(super) struct Balance {
    pub(super) lost: usize,
    pub(super) duplicated: usize,
    pub(super) from_uncommitted: usize,
    pub(super) unexpected: usize,
    /// The inputs whose output may yet come.
    pub(super) awaited: usize,
    /// The inputs that were taken from the application before it had finished with them.
    pub(super) removed: usize,
    /// The inputs whose only output was deleted with its topic.
    pub(super) deleted_outputs: usize,
    /// See [`Tally::missing`](crate::verdict::Tally::missing).
    pub(super) missing: usize,
    /// Set where the numbers alone are right.
    pub(super) pairing: Option<Pairing>,
}

impl Balance {
    pub(super) fn of(ledger: &Ledger<'_>, same: &SameIdentity<'_, '_>, terms: Terms) -> Self {
        if same.inputs.is_empty() {
            return match same.has_input() {
                true => Self { from_uncommitted: same.output_count(), ..Self::default() },
                false if same.is_claimed => Self::default(),
                false => Self { unexpected: same.output_count(), ..Self::default() },
            };
        }
        let [passed, waiting, blocked, deleted_unread] = [
            InputState::Passed,
            InputState::Waiting,
            InputState::Blocked,
            InputState::DeletedUnread,
        ]
        .map(|state| same.count_inputs(state));
        let owed = passed + waiting + blocked;
        let readable = same.readable_inputs().count();
        let due = match terms.due {
            Due::None => 0,
            Due::Passed => passed,
            Due::All => passed + waiting,
        };

        let deleted = deleted_outputs(ledger, same);
        let allowed = if terms.never_fetched { same.inputs.len() } else { readable.max(1) };
        let surplus = match terms.allows_repeats {
            true => 0,
            false => (same.output_count() - deleted).saturating_sub(allowed),
        };
        let uncommitted = same.uncommitted_inputs.iter();
        let fetched = uncommitted.filter(|input| input.batch.read_uncommitted.is_some()).count();
        let from_uncommitted = contents::copies_of_uncommitted(same).max(surplus.min(fetched));
        let outputs = same.output_count() - from_uncommitted;
        let lost = due.saturating_sub(outputs + same.open_outputs);
        let adds_up = outputs >= readable && surplus + from_uncommitted + deleted == 0;
        Self {
            lost,
            duplicated: surplus.saturating_sub(from_uncommitted),
            from_uncommitted,
            unexpected: 0,
            awaited: owed.saturating_sub(outputs + same.open_outputs + lost),
            removed: (readable + deleted_unread).saturating_sub(outputs.max(owed)),
            deleted_outputs: deleted.min(owed.saturating_sub(outputs.saturating_sub(deleted))),
            missing: readable.saturating_sub(outputs).max(contents::uncopied(same)),
            pairing: adds_up.then(|| contents::pairing(same)),
        }
    }
}

/// How many outputs were deleted with their topic while their inputs stayed. To write those again
/// is no duplicate. Outputs whose inputs were deleted too are a closed account, and count as usual.
fn deleted_outputs(ledger: &Ledger<'_>, same: &SameIdentity<'_, '_>) -> usize {
    let deletion =
        |batch: &StoredBatch<'_>| ledger.logs[batch.log].deleted.map(|event| event.number);
    let together = |one: &LogRecord<'_, '_>, next: &LogRecord<'_, '_>| {
        deletion(one.batch) == deletion(next.batch)
    };
    let mut deleted_inputs = same.inputs.iter().filter_map(|input| deletion(input.batch?)).count();
    let mut deleted = 0;
    for outputs in same.outputs.chunk_by(together) {
        let Some(Event { number: deleted_at, .. }) = ledger.logs[outputs[0].batch.log].deleted
        else {
            continue;
        };
        let closed = deleted_inputs.min(outputs.len());
        deleted_inputs -= closed;
        let stayed = same.inputs.iter().filter(|input| {
            input
                .batch
                .is_none_or(|batch| deletion(batch).is_none() && batch.stored.number < *deleted_at)
        });
        deleted += stayed.count().min(outputs.len() - closed);
    }
    deleted
}
