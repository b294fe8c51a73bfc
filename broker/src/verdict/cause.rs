//! Tracing a broken promise back to the likely mistake.

use ktrial_wire::Outcome;

use super::delivery::{Namesakes, Progress, Sighting};
use super::ledger::{Entry, Ledger, Offset, Transaction};
use super::{Blame, Kind, advice};
use crate::fault::Operation;
use crate::history::{Ask, Event, History, What};

pub(super) struct Causes<'c, 'l, 'a> {
    pub(super) history: &'a History,
    pub(super) ledger: &'l Ledger<'a>,
    pub(super) progress: &'c Progress<'l, 'a>,
}

pub(super) struct Cause<'a> {
    pub(super) blame: Blame,
    pub(super) advice: &'static str,
    pub(super) events: Vec<&'a Event>,
}

impl Cause<'_> {
    pub(super) fn is_excuse(&self) -> bool {
        self.blame != Blame::Application
    }
}

impl<'l, 'a> Causes<'_, 'l, 'a> {
    pub(super) fn of(&self, kind: Kind, namesakes: &Namesakes<'l, 'a>) -> Cause<'a> {
        let Namesakes { inputs, uncommitted_inputs, outputs, aborted_outputs, .. } = namesakes;
        let entries = |records: &[Sighting<'l, 'a>]| -> Vec<_> {
            records.iter().filter_map(|record| record.entry).collect()
        };
        let input = inputs.get(outputs.len()).or(inputs.last()).or(uncommitted_inputs.first());
        let input = input.filter(|input| input.entry.is_some());
        let written = entries(if kind == Kind::Lost { aborted_outputs } else { outputs });
        let written = &written[written.len().saturating_sub(2)..];

        let mut events: Vec<_> = written.iter().flat_map(|entry| self.story(entry)).collect();
        let fetch = input.and_then(|input| self.first_fetch(input));
        events.extend(fetch);
        let advice = match kind {
            Kind::Lost => self.loss(input, written.last().copied(), &mut events),
            Kind::Duplicated => self.duplicate(input, written),
            Kind::AbortedInput if fetch.is_some_and(is_read_committed) => advice::UNFILTERED,
            Kind::AbortedInput => advice::READ_UNCOMMITTED,
            _ => advice::UNEXPECTED,
        };
        if kind == Kind::AbortedInput {
            events.extend(
                input.and_then(|input| input.entry).into_iter().flat_map(|e| self.story(e)),
            );
        }
        let (blame, advice) = if written.iter().any(|entry| self.met_late_request(entry)) {
            (Blame::Protocol, advice::LATE_REQUEST)
        } else if self.kafka_forgot(&events) {
            (Blame::Fault, advice::FORGOTTEN)
        } else {
            (Blame::Application, advice)
        };
        Cause { blame, advice, events }
    }

    fn loss(
        &self,
        input: Option<&Sighting<'l, 'a>>,
        aborted: Option<&Entry<'a>>,
        events: &mut Vec<&'a Event>,
    ) -> &'static str {
        let passing = match input {
            Some(input) => {
                self.progress.all().filter(|sent| passes(sent, input)).min_by_key(number)
            }
            // With no input to follow, the next best is the first commit after the abort or fault.
            None => {
                let fault = self.history.events.iter().find(|event| event.is_injected());
                let since = aborted.map(Entry::origin).or(fault.map(|event| &**event));
                events.extend(since);
                let later = |sent: &&Offset<'a>| since.is_none_or(|e| sent.sent.number > e.number);
                self.progress.all().filter(later).min_by_key(number).or(self.progress.all().last())
            }
        };
        let transaction = passing.and_then(|sent| sent.transaction);
        events.extend(passing.map(|sent| sent.sent));
        events.extend(transaction.and_then(|index| self.ledger.transactions[index].end()));
        if transaction.is_none() {
            // What kept the output from being stored comes after such a commit.
            let after = self.history.between(passing.map_or(0, |sent| sent.sent.number), u64::MAX);
            events.extend(after.iter().filter(|event| event.is_injected()).take(2).map(|e| &**e));
        }
        // An abort may discard the output before it is ever sent.
        let before = transaction.and_then(|index| self.ledger.transactions[index].previous);
        let abort = before.and_then(|index| self.ledger.transactions[index].ended);
        let abort = abort.filter(|(outcome, _)| *outcome == Outcome::Abort);
        events.extend(abort.map(|(_, event)| event));
        match (transaction, aborted) {
            (Some(_), None) if abort.is_none() => advice::SKIPPED,
            (Some(_), _) => advice::NO_REWIND,
            (None, Some(_)) if passing.is_none() => "",
            (None, Some(_)) => advice::OFFSETS_OUTSIDE,
            (None, None) if passing.is_some() => advice::COMMIT_FIRST,
            (None, None) => "",
        }
    }

    fn duplicate(&self, input: Option<&Sighting<'l, 'a>>, copies: &[&Entry<'a>]) -> &'static str {
        let transactions: Option<Vec<_>> =
            copies.iter().map(|entry| self.ledger.transaction_of(entry)).collect();
        let Some(transactions @ [first, ..]) = transactions.as_deref() else {
            return advice::OUTPUT_OUTSIDE;
        };
        let first_offsets = || self.offsets(first);
        let names_no_member = |txn: &&Transaction<'a>| {
            self.offsets(txn).any(|sent| !sent.commit.names_member && self.has_members(sent))
        };
        let in_partition = |input: &Sighting<'_, '_>| {
            let partition = input.entry.map(|entry| entry.partition);
            first_offsets().filter(move |sent| Some(sent.partition) == partition).last()
        };
        let behind = input.map(|input| in_partition(input).map(|sent| input.offset - sent.offset));
        if self.tried_to_abort(first) {
            advice::UNKNOWN_OUTCOME
        } else if first.offsets.is_empty() {
            if self.progress.all().any(|sent| sent.transaction.is_some()) {
                advice::OFFSETS_BEHIND
            } else {
                advice::OFFSETS_OUTSIDE
            }
        } else {
            match behind {
                Some(Some(0)) => advice::OFF_BY_ONE,
                Some(None | Some(1..)) => advice::OFFSETS_BEHIND,
                _ if transactions.iter().any(names_no_member) => advice::NO_MEMBER_DATA,
                _ => advice::READ_AGAIN,
            }
        }
    }

    /// The write, and the offsets and the end of its transaction.
    fn story(&self, entry: &Entry<'a>) -> impl Iterator<Item = &'a Event> + use<'a> {
        let transaction = self.ledger.transaction_of(entry);
        let offsets = transaction.and_then(|txn| self.offsets(txn).last()).map(|sent| sent.sent);
        [Some(entry.origin()), offsets, transaction.and_then(Transaction::end)]
            .into_iter()
            .flatten()
    }

    fn offsets(&self, transaction: &'l Transaction<'a>) -> impl Iterator<Item = &'l Offset<'a>> {
        transaction.offsets.iter().map(|&index| &self.ledger.offsets[index])
    }

    fn first_fetch(&self, input: &Sighting<'_, '_>) -> Option<&'a Event> {
        let partition = input.entry?.partition;
        let fetch = self.ledger.requests.iter().find(|request| match &request.exchange.ask {
            Ask::Fetch { reads, .. } => reads.iter().any(|read| {
                read.partition == *partition && (read.first..=read.last).contains(&input.offset)
            }),
            _ => false,
        });
        fetch.map(|request| request.event)
    }

    fn has_members(&self, sent: &Offset<'_>) -> bool {
        self.ledger.requests.iter().any(
            |request| matches!(&request.exchange.ask, Ask::Join { group } if *group == sent.commit.group),
        )
    }

    fn tried_to_abort(&self, committed: &Transaction<'a>) -> bool {
        self.ledger.requests.iter().any(|request| {
            matches!(request.exchange.ask, Ask::End { outcome: Outcome::Abort, .. })
                && request
                    .latest
                    .is_some_and(|txn| std::ptr::eq(&self.ledger.transactions[txn], committed))
        })
    }

    fn met_late_request(&self, entry: &Entry<'a>) -> bool {
        entry.stray
            || self.ledger.overtaken_by(entry).is_some()
            || self.ledger.transaction_of(entry).is_some_and(Transaction::is_torn)
    }

    fn kafka_forgot(&self, events: &[&Event]) -> bool {
        let numbers = || events.iter().map(|event| event.number);
        let span = self.history.between(numbers().min().unwrap_or(1), numbers().max().unwrap_or(0));
        span.iter().any(|event| {
            matches!(
                event.what,
                What::Operation(Operation::ExpireOffsets { .. } | Operation::ExpireProducer { .. })
            )
        })
    }
}

fn passes(sent: &Offset<'_>, input: &Sighting<'_, '_>) -> bool {
    input.entry.is_some_and(|entry| entry.partition == sent.partition) && sent.offset > input.offset
}

fn number(sent: &&Offset<'_>) -> u64 {
    sent.sent.number
}

fn is_read_committed(fetch: &Event) -> bool {
    fetch.exchange().is_some_and(|sent| matches!(sent.ask, Ask::Fetch { committed_only: true, .. }))
}
