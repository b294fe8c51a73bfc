//! Tracing a duplicate or a loss in a sink. The history has none of its writes, only the reads and
//! the commits around them.

use super::cause::{Cause, Evidence};
use super::matching::{Input, SameIdentity};
use crate::history::Event;
use crate::verdict::advice;

const FETCHES_SHOWN: usize = 3;

pub(super) fn repeated<'a>(evidence: &Evidence<'_, 'a>, same: &SameIdentity<'_, 'a>) -> Cause<'a> {
    let (was_read_again, events) = match same.inputs[..] {
        [Input { batch: Some(batch), offset, .. }] => {
            let fetches = evidence.ledger.logs[batch.log].fetches_of(offset);
            let fetches: Vec<_> = fetches.take(FETCHES_SHOWN).collect();
            (fetches.len() > 1 && !evidence.is_shared(batch.log), fetches)
        }
        // Nothing ties the rows to one input, so no fetch is known to be theirs.
        _ => (false, Vec::from_iter(evidence.first_reread(0..u64::MAX))),
    };
    let advice = if was_read_again { advice::REPEATED_IN_SINK } else { advice::NONE };
    Cause::in_application(advice, events)
}

/// Adds to `events` whatever else the advice rests on.
pub(super) fn missing<'a>(
    evidence: &Evidence<'_, 'a>,
    input: &Input<'_, 'a>,
    events: &mut Vec<&'a Event>,
) -> &'static str {
    let Some(batch) = input.batch else { return advice::NONE };
    let Some(fetched) = evidence.ledger.logs[batch.log].fetches_of(input.offset).last() else {
        return advice::NONE;
    };
    let restart = evidence.ledger.restart_after(fetched);
    events.extend(restart);
    // Without a restart the application had every chance to write it, and may have chosen not to.
    match (evidence.offsets.first_past(batch, input.offset), restart) {
        (Some(_), Some(_)) => advice::COMMITTED_AHEAD_OF_SINK,
        (None, Some(_)) => advice::RESUMED_AHEAD_OF_SINK,
        (_, None) => advice::NONE,
    }
}
