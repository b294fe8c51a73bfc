//! Tracing output that no committed input accounts for.

use super::cause::{Cause, Evidence};
use super::matching::{LogRecord, SameIdentity};
use crate::history::Event;
use crate::verdict::advice;

/// How an uncommitted input reached the application.
pub(super) fn uncommitted_input<'a>(
    evidence: &Evidence<'_, 'a>,
    same: &SameIdentity<'_, 'a>,
) -> Cause<'a> {
    let Some(input) = same.uncommitted_inputs.first() else {
        return Cause::in_application(advice::NONE, Vec::new());
    };
    // Nothing says when a row reached its sink.
    let output = same.outputs.last();
    let in_time = |read: &&Event| output.is_none_or(|it| read.number < it.batch.stored.number);
    let reads =
        [input.batch.read_committed, input.batch.read_uncommitted].map(|read| read.filter(in_time));
    let advice = match reads {
        [Some(_), None] => advice::UNFILTERED,
        [None, Some(_)] => advice::READ_UNCOMMITTED,
        _ => advice::NONE,
    };
    let mut events = evidence.story(input.batch);
    events.extend(output.into_iter().flat_map(|output| evidence.story(output.batch)));
    events.extend(reads.into_iter().flatten());
    Cause::in_application(advice, events)
}

pub(super) fn unexpected<'a>(
    evidence: &Evidence<'_, 'a>,
    same: &SameIdentity<'_, 'a>,
) -> Cause<'a> {
    let events = same.outputs.first().map(|output| evidence.story(output.batch));
    Cause::in_application(advice::NONE, events.unwrap_or_default())
}

/// For a promise that lists its records: the output was right until a restart, and from then on
/// other records took the place of the expected ones.
pub(super) fn state_not_restored<'a>(
    evidence: &Evidence<'_, 'a>,
    allows_repeats: bool,
) -> Option<Cause<'a>> {
    let matching = &evidence.matching;
    let missing = matching.sum(|same| same.inputs.len().saturating_sub(same.outputs.len()));
    // Repeats are more often due to reading twice, unless there is just one for each that is missing.
    let repeats_count = !allows_repeats
        && missing == matching.sum(|same| same.outputs.len().saturating_sub(same.inputs.len()));
    let identities = || matching.by_identity.values();
    let written = |output: &&LogRecord<'_, '_>| output.batch.stored.number;
    let wrong = identities().filter(|same| same.inputs.is_empty() || repeats_count);
    let first_wrong =
        wrong.filter_map(|same| same.outputs.get(same.inputs.len())).min_by_key(written)?;
    let first = identities().filter_map(|same| same.outputs.first()).min_by_key(written)?;
    let restart = evidence.ledger.restart_between(first.batch.stored, first_wrong.batch.stored)?;
    let earlier = identities()
        .flat_map(|same| &same.outputs)
        .filter(|output| written(output) < restart.number);
    let mut events = evidence.story(earlier.max_by_key(written)?.batch);
    events.extend([restart, first_wrong.batch.origin()]);
    (missing > 0).then(|| Cause::in_application(advice::STATE_NOT_RESTORED, events))
}
