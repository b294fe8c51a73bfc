//! Tracing a lost record back to its cause.

use ktrial_wire::Outcome;

use super::cause::{Cause, Evidence, offset_forgotten};
use super::contents::input_without_output;
use super::elections;
use super::matching::{Input, SameIdentity};
use super::sink;
use crate::history::{Event, RequestSummary};
use crate::verdict::advice;
use crate::verdict::finding::Blame;
use crate::verdict::ledger::{FailedWrite, OffsetCommit, StoredBatch, Transaction};

/// How many of the faults that follow a commit are shown, since one of them may have kept the
/// output from being stored.
const LATER_FAULTS_SHOWN: usize = 2;

/// The cause, if something that no application can prevent explains all `lost` records.
pub(super) fn excuse<'a>(
    evidence: &Evidence<'_, 'a>,
    same: &SameIdentity<'_, 'a>,
    lost: usize,
) -> Option<Cause<'a>> {
    let mut excuses = torn_outputs(evidence, same);
    let mut overtaken: Vec<_> = same
        .failed_outputs
        .iter()
        .filter_map(|(failed, content)| Some((content.whole, failed.sent, failed.overtaken_by?)))
        .collect();
    // Several attempts at one record excuse one loss.
    overtaken.sort_by_key(|(content, ..)| *content);
    overtaken.dedup_by_key(|(content, ..)| *content);
    excuses.extend(overtaken.into_iter().map(|(_, failed, later)| Cause {
        blame: Blame::Protocol,
        advice: advice::FIRST_BATCH_OVERTAKEN,
        events: vec![failed, later],
    }));
    for input in same.readable_inputs() {
        excuses.extend(torn_offsets(evidence, input));
        excuses.extend(
            skipped_by_reset(evidence, input).filter(|cause| cause.blame != Blame::Application),
        );
    }
    excuses.extend(elections::lost_outputs(same).filter(|cause| cause.blame != Blame::Application));
    let excuse = excuses.len().checked_sub(lost).and_then(|_| excuses.into_iter().next());
    excuse.or_else(|| elections::unclean_election(evidence, same))
}

/// The outputs that a late abort tore from a transaction which the application went on to commit.
fn torn_outputs<'a>(evidence: &Evidence<'_, 'a>, same: &SameIdentity<'_, 'a>) -> Vec<Cause<'a>> {
    let ledger = evidence.ledger;
    // Only the last attempt counts, unless each attempt may belong to a different input.
    let attempts =
        &same.aborted_outputs[same.aborted_outputs.len().saturating_sub(same.inputs.len())..];
    let torn = attempts.iter().filter(|output| {
        ledger.transaction_of(output.batch).is_some_and(|transaction| {
            let rest = transaction.next.map(|index| &ledger.transactions[index]);
            transaction.is_torn() && rest.and_then(Transaction::outcome) == Some(Outcome::Commit)
        })
    });
    torn.map(|output| Cause::late_request(evidence.story(output.batch))).collect()
}

/// A late commit ended a transaction that held an input's offset and not yet its output.
fn torn_offsets<'a>(evidence: &Evidence<'_, 'a>, input: &Input<'_, 'a>) -> Option<Cause<'a>> {
    let commit = evidence.offsets.first_past(input.batch?, input.offset)?;
    let transaction = &evidence.ledger.transactions[commit.transaction?];
    transaction
        .is_torn()
        .then(|| Cause::late_request([commit.sent].into_iter().chain(transaction.end()).collect()))
}

/// The group's offset was gone, and its consumer went to the end of the partition.
fn skipped_by_reset<'a>(evidence: &Evidence<'_, 'a>, input: &Input<'_, 'a>) -> Option<Cause<'a>> {
    evidence.forgotten_offsets().find_map(|(forgotten, commit)| {
        let skipped = match input.batch {
            Some(batch) if batch.log == commit.log && input.offset >= commit.offset => input.offset,
            Some(_) => return None,
            None => commit.offset,
        };
        let jump = evidence.ledger.logs[commit.log].jump_to_end(forgotten.told, skipped)?;
        Some(offset_forgotten(forgotten, commit, vec![jump]))
    })
}

/// What the history shows of one lost record.
struct Trail<'l, 'a> {
    /// The input's batch and offset. A record that the promise lists has none.
    input: Option<(&'l StoredBatch<'a>, i64)>,
    /// The last attempt to write its output.
    attempt: Option<Attempt<'l, 'a>>,
    /// The commit that passed the input. Without an input, the first after the attempt.
    commit: Option<&'l OffsetCommit<'a>>,
}

#[derive(Clone, Copy)]
enum Attempt<'l, 'a> {
    Aborted(&'l StoredBatch<'a>),
    Failed(&'l FailedWrite<'a>),
}

impl<'a> Attempt<'_, 'a> {
    fn event(self) -> &'a Event {
        match self {
            Self::Aborted(batch) => batch.origin(),
            Self::Failed(failed) => failed.sent,
        }
    }

    fn failed_without_acks(self) -> bool {
        let Self::Failed(failed) = self else { return false };
        let request = failed.sent.exchange().map(|exchange| &exchange.request);
        matches!(request, Some(RequestSummary::Produce { acks: 0, .. }))
    }
}

/// The application's mistake, as far as the history shows it.
pub(super) fn diagnose<'l, 'a>(
    evidence: &Evidence<'l, 'a>,
    same: &SameIdentity<'l, 'a>,
) -> Cause<'a> {
    if let Some(cause) = elections::lost_outputs(same).next() {
        return cause;
    }
    let Some(input) = input_without_output(same) else {
        let outputs = same.outputs.iter().rev().take(2);
        return Cause::in_application(
            advice::NONE,
            outputs.flat_map(|output| evidence.story(output.batch)).collect(),
        );
    };
    if let Some(cause) =
        skipped_by_reset(evidence, input).or_else(|| started_at_end(evidence, input))
    {
        return cause;
    }
    let trail = Trail::of(evidence, same, input);
    let mut events = trail.events(evidence);
    let advice = match trail.attempt {
        None if evidence.reader.has_sink() => sink::missing(evidence, input, &mut events),
        _ => trail.advice(evidence, &mut events),
    };
    Cause::in_application(advice, events)
}

/// The group had no offset yet, and its consumer went to the end of the partition.
fn started_at_end<'a>(evidence: &Evidence<'_, 'a>, input: &Input<'_, 'a>) -> Option<Cause<'a>> {
    let batch = input.batch?;
    let log = &evidence.ledger.logs[batch.log];
    let serves = |group: &str| {
        evidence.offsets.readers_of(&batch.partition.topic).any(|reader| reader == group)
    };
    let without_offset =
        log.offsets_told.iter().filter(|(_, told)| told.offset < 0 && serves(&told.group));
    let mut jumps = without_offset
        .filter_map(|&(told, _)| Some(vec![told, log.jump_to_end(told, input.offset)?]));
    Some(Cause::in_application(advice::STARTED_AT_END, jumps.next()?))
}

impl<'l, 'a> Trail<'l, 'a> {
    fn of(evidence: &Evidence<'l, 'a>, same: &SameIdentity<'l, 'a>, input: &Input<'l, 'a>) -> Self {
        let is_its_output = |value| same.inputs.len() == 1 || value == input.content.value;
        let aborted =
            same.aborted_outputs.iter().rfind(|output| is_its_output(output.content.value));
        let failed = same.failed_outputs.iter().rfind(|(_, content)| is_its_output(content.value));
        let attempts = [
            aborted.map(|output| Attempt::Aborted(output.batch)),
            failed.map(|(failed, _)| Attempt::Failed(failed)),
        ];
        let attempt = attempts.into_iter().flatten().max_by_key(|attempt| attempt.event().number);
        let commit = match (input.batch, attempt) {
            (Some(batch), _) => evidence.offsets.first_past(batch, input.offset),
            (None, Some(attempt)) => {
                let later =
                    evidence.offsets.all().filter(|sent| sent.sent.number > attempt.event().number);
                later.min_by_key(|sent| sent.sent.number)
            }
            (None, None) => None,
        };
        Self { input: input.batch.map(|batch| (batch, input.offset)), attempt, commit }
    }

    fn events(&self, evidence: &Evidence<'l, 'a>) -> Vec<&'a Event> {
        let mut events = match self.attempt {
            Some(Attempt::Aborted(batch)) => evidence.story(batch),
            Some(Attempt::Failed(failed)) => vec![failed.sent],
            None => Vec::new(),
        };
        events.extend(self.input.and_then(|(batch, _)| batch.first_read()));
        events.extend(self.commit.map(|commit| commit.sent));
        match self.commit.and_then(|commit| commit.transaction) {
            Some(index) => events.extend(evidence.ledger.transactions[index].end()),
            None => {
                let since = events.iter().map(|event| event.number + 1).max().unwrap_or(0);
                let faults = evidence
                    .history
                    .between(since, u64::MAX)
                    .iter()
                    .filter(|event| event.is_injected());
                events.extend(faults.take(LATER_FAULTS_SHOWN).map(|event| &**event));
            }
        }
        events
    }

    /// Adds to `events` whatever else the advice rests on.
    fn advice(&self, evidence: &Evidence<'l, 'a>, events: &mut Vec<&'a Event>) -> &'static str {
        if self.attempt.is_some_and(Attempt::failed_without_acks) {
            return advice::UNANSWERED_SEND;
        }
        let was_refused =
            matches!(self.attempt, Some(Attempt::Failed(failed)) if failed.is_final());
        let Some(commit) = self.commit else {
            return if was_refused { advice::FAILED_SEND } else { advice::NONE };
        };
        let attempted = self.attempt.map(Attempt::event);
        if attempted.is_some_and(|attempt| {
            attempt.number > commit.sent.number && !self.shares_transaction(commit)
        }) {
            return advice::COMMIT_FIRST;
        }
        let Some(since) = attempted.or(self.input.and_then(|(batch, _)| batch.first_read())) else {
            let others_were_read = self
                .input
                .is_some_and(|(batch, _)| !evidence.ledger.logs[batch.log].fetches.is_empty());
            return if others_were_read { advice::NEVER_FETCHED } else { advice::NONE };
        };
        if let Some(reread) = self.reread(evidence, since, commit.sent) {
            let is_own = self.input.is_some_and(|(batch, _)| !evidence.is_shared(batch.log));
            if attempted.is_some() {
                events.push(reread);
                return if is_own { advice::REMEMBERED } else { advice::NONE };
            }
        } else if commit.transaction.is_some()
            && let Some(abort) = self.abort(evidence, since, commit.sent)
        {
            events.push(abort);
            let may_have_rewound =
                self.input.is_none() && evidence.ledger.resumed_between(since, commit.sent);
            return if may_have_rewound { advice::NONE } else { advice::NO_REWIND };
        }
        match (self.attempt, commit.transaction) {
            _ if was_refused => advice::FAILED_SEND,
            (Some(Attempt::Aborted(_)), None) => advice::OFFSETS_OUTSIDE,
            (Some(Attempt::Failed(_)), None) => advice::COMMIT_FIRST,
            (None, None) => match commit_ahead_of_output(evidence) {
                Some(example) => {
                    events.extend(example);
                    advice::COMMIT_FIRST
                }
                None => advice::NONE,
            },
            (_, Some(_)) => advice::NONE,
        }
    }

    /// Whether the attempt was a failed write within the commit's own transaction.
    fn shares_transaction(&self, commit: &OffsetCommit<'_>) -> bool {
        commit.transaction.is_some() && matches!(self.attempt, Some(Attempt::Failed(_)))
    }

    /// A fetch between two events that brought the input again.
    fn reread(
        &self,
        evidence: &Evidence<'l, 'a>,
        after: &Event,
        before: &Event,
    ) -> Option<&'a Event> {
        let Some((batch, offset)) = self.input else { return evidence.any_reread(after, before) };
        let mut fetches = evidence.ledger.logs[batch.log].fetches_of(offset);
        fetches.find(|fetch| (after.number + 1..before.number).contains(&fetch.number))
    }

    /// The abort that undid the attempt, or else one that was asked for between two events.
    fn abort(
        &self,
        evidence: &Evidence<'l, 'a>,
        after: &Event,
        before: &Event,
    ) -> Option<&'a Event> {
        if let Some(Attempt::Aborted(batch)) = self.attempt {
            return evidence.ledger.transaction_of(batch)?.end();
        }
        let is_abort = |event: &&'a Event| {
            let request = event.exchange().map(|exchange| &exchange.request);
            matches!(request, Some(RequestSummary::EndTxn { outcome: Outcome::Abort, .. }))
        };
        evidence
            .history
            .between(after.number, before.number)
            .iter()
            .map(|event| &**event)
            .rfind(is_abort)
    }
}

/// A commit, and the later write of an output for an input that it had passed. One such case shows
/// that the application does not wait for its output.
fn commit_ahead_of_output<'a>(evidence: &Evidence<'_, 'a>) -> Option<[&'a Event; 2]> {
    evidence.matching.by_identity.values().find_map(|same| {
        let ([input], [output, ..]) = (&same.inputs[..], &same.outputs[..]) else { return None };
        let commit = evidence.offsets.first_past(input.batch?, input.offset)?;
        let written = output.batch.sent?;
        (commit.transaction.is_none() && commit.sent.number < written.number)
            .then_some([commit.sent, written])
    })
}
