//! Tracing a duplicate back to its cause.

use ktrial_wire::Outcome;

use super::cause::{Cause, Evidence, offset_forgotten};
use super::contents::repeated_output;
use super::matching::{LogRecord, SameIdentity};
use super::sink;
use crate::history::{Event, RequestSummary};
use crate::verdict::advice;
use crate::verdict::finding::Blame;
use crate::verdict::ledger::{OffsetCommit, StoredBatch, Transaction};
use crate::verdict::resend::{self, Resend};

/// The cause, if something that no application can prevent explains all `surplus` records.
pub(super) fn excuse<'a>(
    evidence: &Evidence<'_, 'a>,
    same: &SameIdentity<'_, 'a>,
    surplus: usize,
) -> Option<Cause<'a>> {
    let mut excuses: Vec<_> = reread_after_reset(evidence, same)
        .filter(|(_, cause)| cause.blame != Blame::Application)
        .collect();
    for (index, output) in same.outputs.iter().enumerate() {
        let next = same.outputs.get(index + 1);
        let story = || {
            [output].into_iter().chain(next).flat_map(|copy| evidence.story(copy.batch)).collect()
        };
        if evidence.ledger.is_late(output.batch)
            || (next.is_some() && was_torn(evidence, output.batch))
        {
            excuses.push((1, Cause::late_request(story())));
        } else if next.is_some_and(|next| resend::has_same_numbers(output.batch, next.batch)) {
            let (blame, advice) = Resend::ProducerForgotten.cause();
            excuses.push((1, Cause { blame, advice, events: story() }));
        }
    }
    let excused: usize = excuses.iter().map(|(records, _)| records).sum();
    let excuse = excuses.into_iter().next().filter(|_| excused >= surplus);
    excuse.map(|(_, cause)| cause).or_else(|| super::elections::unclean_election(evidence, same))
}

/// Whether a late EndTxn parted a committed output from its offsets: by committing it early, or by
/// aborting the offsets that were sent ahead of it.
fn was_torn(evidence: &Evidence<'_, '_>, batch: &StoredBatch<'_>) -> bool {
    let Some(transaction) = evidence.ledger.transaction_of(batch) else { return false };
    let previous = transaction.previous.map(|index| &evidence.ledger.transactions[index]);
    let lost_offsets = previous.is_some_and(|previous| {
        previous.is_torn()
            && previous.outcome() == Some(Outcome::Abort)
            && !previous.offsets.is_empty()
    });
    transaction.is_torn() || (lost_offsets && transaction.offsets.is_empty())
}

/// Each time that the group's offset was gone, with how many repeats that explains.
fn reread_after_reset<'a>(
    evidence: &Evidence<'_, 'a>,
    same: &SameIdentity<'_, 'a>,
) -> impl Iterator<Item = (usize, Cause<'a>)> {
    let mut last_told = None;
    evidence.forgotten_offsets().filter_map(move |(forgotten, commit)| {
        let earlier = same
            .outputs
            .partition_point(|output| output.batch.stored.number < forgotten.told.number);
        let passed = same.inputs.iter().filter(|input| {
            input.batch.is_none_or(|batch| batch.log == commit.log && input.offset < commit.offset)
        });
        let repeats = passed.count().min(earlier).min(same.outputs.len() - earlier);
        // A listed record has no partition, so it would be counted for each that one answer names.
        let is_listed = same.inputs.iter().any(|input| input.batch.is_none());
        if repeats == 0
            || (is_listed
                && last_told.replace(forgotten.told.number) == Some(forgotten.told.number))
        {
            return None;
        }
        let copies = same.outputs[earlier - 1..=earlier].iter().map(|copy| copy.batch.origin());
        Some((repeats, offset_forgotten(forgotten, commit, copies.collect())))
    })
}

/// Two outputs of one identity.
struct Copies<'e, 'l, 'a> {
    evidence: &'e Evidence<'l, 'a>,
    /// The batch and offset of their input, if that is known.
    input: Option<(&'l StoredBatch<'a>, i64)>,
    first: &'e LogRecord<'l, 'a>,
    second: &'e LogRecord<'l, 'a>,
}

/// The application's mistake, as far as the history shows it.
pub(super) fn diagnose<'l, 'a>(
    evidence: &Evidence<'l, 'a>,
    same: &SameIdentity<'l, 'a>,
) -> Cause<'a> {
    if !same.rows.is_empty() {
        return sink::repeated(evidence, same);
    }
    let deleted =
        reread_after_reset(evidence, same).find(|(_, cause)| cause.blame == Blame::Application);
    if let Some((_, cause)) = deleted {
        return cause;
    }
    let (input, [first, second]) = match (repeated_output(same), &same.outputs[..]) {
        (Some((input, copies)), _) => (input.batch.map(|batch| (batch, input.offset)), copies),
        (None, [.., first, second]) => (None, [first, second]),
        (None, _) => return Cause::in_application(advice::NONE, Vec::new()),
    };
    let mut events = [evidence.story(first.batch), evidence.story(second.batch)].concat();
    events.extend(input.and_then(|(batch, _)| batch.first_read()));
    let advice = Copies { evidence, input, first, second }.advice(&mut events);
    Cause::in_application(advice, events)
}

impl<'l, 'a> Copies<'_, 'l, 'a> {
    /// Adds to `events` whatever else the advice rests on.
    fn advice(&self, events: &mut Vec<&'a Event>) -> &'static str {
        let ledger = self.evidence.ledger;
        let (first, second) = (self.first.batch, self.second.batch);
        let is_same_record = self.first.content.whole == self.second.content.whole;
        if first.sent.is_none() || first.stored.number == second.stored.number {
            return advice::NONE;
        }
        let reread = self.reread();
        events.extend(reread);
        let Some(transaction) = ledger.transaction_of(first) else {
            let same_timestamp = self.first.timestamp == self.second.timestamp;
            let resend = Resend::of(ledger, first, second, same_timestamp)
                .filter(|_| is_same_record && !first.was_heard());
            return match resend {
                Some(resend) if reread.is_none() => resend.cause().1,
                _ if reread.is_some() => advice::OUTPUT_OUTSIDE,
                _ => advice::NONE,
            };
        };
        if first.transaction == second.transaction {
            return advice::NONE;
        }
        let resumed =
            transaction.end().is_some_and(|end| ledger.resumed_between(end, second.stored));
        if transaction.confirmed.is_none() && !resumed && was_committed_by_client(transaction) {
            return advice::UNKNOWN_OUTCOME;
        }
        if transaction.offsets.is_empty() {
            return if reread.is_some() { advice::OFFSETS_OUTSIDE } else { advice::NONE };
        }
        let Some((batch, offset)) = self.input else { return advice::NONE };
        match ledger.offsets_of(transaction).filter(|sent| sent.log == batch.log).last() {
            Some(sent) if sent.offset > offset => self.after_commit(sent, reread, events),
            Some(sent) if sent.offset == offset && !self.holds_later_output(batch, offset) => {
                advice::OFF_BY_ONE
            }
            _ => advice::OFFSETS_BEHIND,
        }
    }

    /// For a first copy that was committed together with an offset past its input.
    fn after_commit(
        &self,
        commit: &OffsetCommit<'a>,
        reread: Option<&Event>,
        events: &mut Vec<&'a Event>,
    ) -> &'static str {
        let Some(visible) = commit.visible_from else { return advice::NONE };
        let (log, second) = (&self.evidence.ledger.logs[commit.log], self.second.batch.stored);
        let told = log.offsets_told.iter().rfind(|(event, told)| {
            told.group == commit.commit.group && event.number < second.number
        });
        let stale =
            told.filter(|(_, told)| self.input.is_some_and(|(_, offset)| told.offset <= offset));
        let was_read_after = reread.is_some_and(|reread| reread.number > visible.number);
        match stale {
            Some(&(event, _)) if (commit.sent.number..visible.number).contains(&event.number) => {
                events.push(event);
                advice::UNSTABLE_OFFSETS
            }
            Some(&(event, _)) if event.number > visible.number => {
                events.push(event);
                advice::NONE
            }
            _ if !was_read_after && self.zombie_committed() => advice::NO_MEMBER_DATA,
            _ if was_read_after && !self.evidence.is_shared(commit.log) => advice::READ_AGAIN,
            _ => advice::NONE,
        }
    }

    /// The last fetch that brought the input again before the second copy was written.
    fn reread(&self) -> Option<&'a Event> {
        let (first, second) = (self.first.batch.stored, self.second.batch.stored);
        let Some((batch, offset)) = self.input else {
            // After a commit, what is fetched again need not be what the first copy came from.
            let reread = self.evidence.any_reread(first, second)?;
            let between = first.number..reread.number;
            let committed =
                self.evidence.offsets.all().any(|sent| between.contains(&sent.sent.number));
            return (!committed).then_some(reread);
        };
        let fetches = self.evidence.ledger.logs[batch.log].fetches_of(offset);
        fetches.take_while(|fetch| fetch.number < second.number).skip(1).last()
    }

    /// Whether the first copy's transaction also holds the output of a later input.
    fn holds_later_output(&self, batch: &StoredBatch<'_>, offset: i64) -> bool {
        self.evidence.matching.by_identity.values().any(|same| {
            let is_later = same.inputs.iter().all(|input| {
                input.batch.is_some_and(|other| other.log == batch.log) && input.offset > offset
            });
            let outputs = || same.outputs.iter().map(|output| output.batch.transaction);
            !same.inputs.is_empty()
                && is_later
                && outputs().any(|other| other == self.first.batch.transaction)
        })
    }

    /// Whether two producers wrote the copies, and the later commit could not be fenced.
    fn zombie_committed(&self) -> bool {
        let ledger = self.evidence.ledger;
        let transactions = [self.first, self.second].map(|copy| ledger.transaction_of(copy.batch));
        let [Some(one), Some(other)] = transactions else { return false };
        let ended_at = |transaction: &Transaction<'_>| transaction.end().map(|end| end.number);
        let later = if ended_at(one) > ended_at(other) { one } else { other };
        let has_members = |sent: &OffsetCommit<'_>| {
            ledger.requests.iter().any(|request| {
                matches!(&request.exchange.request, RequestSummary::Join { group, .. } if *group == sent.commit.group)
            })
        };
        one.producer.id != other.producer.id
            && ledger
                .offsets_of(later)
                .find(|sent| !sent.commit.names_member)
                .is_some_and(has_members)
    }
}

fn was_committed_by_client(transaction: &Transaction<'_>) -> bool {
    transaction.end().is_some_and(|end| end.exchange().is_some())
}
