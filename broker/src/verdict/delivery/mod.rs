//! Checking a promise: pairing inputs with outputs, and finding those that are left over.

mod balance;
mod cause;
mod contents;
mod duplicate;
mod loss;
mod matching;
mod offsets;
mod surplus;

use serde::Serialize;

use super::advice;
use super::finding::RecordRef;
use super::kind::Kind;
use super::ledger::Ledger;
use super::promise::{Expected, Promise};
use super::report::{Draft, MAX_RECORDS, Report};
use crate::history::History;
use crate::text::{counted, listed, preview};
use balance::{Balance, Due, Terms};
use cause::{Cause, Evidence};
use contents::Pairing;
use matching::{LogRecord, Matching, SameIdentity};
use offsets::GroupOffsets;

/// A promise, and how many records it was checked on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// The promise, in words.
    pub promise: String,
    /// The committed records of the input, or those that the promise lists.
    pub inputs: usize,
    /// The committed records of the output.
    pub outputs: usize,
    /// The expected records that have no committed output yet, whether or not committed offsets
    /// have passed them. Input that Kafka removed before it was read is not counted.
    pub missing: usize,
}

/// Whether the application may still do more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Application {
    MayContinue,
    Finished,
}

pub(super) struct Delivery<'l, 'a> {
    promise: &'l Promise,
    evidence: Evidence<'l, 'a>,
    /// One for each identity, in their order.
    balances: Vec<Balance>,
    /// A topic on the way to the output that still has unread records.
    pending: Option<&'a str>,
}

/// The records of one identity that a finding is about.
struct Affected<'d, 'l, 'a> {
    identity: &'d [u8],
    same: &'d SameIdentity<'l, 'a>,
    count: usize,
}

impl<'l, 'a> Delivery<'l, 'a> {
    pub(super) fn of(
        history: &'a History,
        ledger: &'l Ledger<'a>,
        promise: &'l Promise,
        application: Application,
    ) -> Self {
        let offsets = GroupOffsets::of(ledger, promise);
        let matching = Matching::of(ledger, promise, &offsets);
        let pending = pending_topic(ledger, promise, &offsets);
        let terms = Terms {
            allows_repeats: promise.allows_repeats,
            due: match (application, pending) {
                (Application::Finished, _) => Due::All,
                (Application::MayContinue, None) => Due::Passed,
                (Application::MayContinue, Some(_)) => Due::None,
            },
            never_fetched: promise.input().is_none_or(|input| {
                ledger.logs_of(input).all(|log| ledger.logs[log].fetches.is_empty())
            }),
        };
        let balances =
            matching.by_identity.values().map(|same| Balance::of(ledger, same, terms)).collect();
        let evidence = Evidence { history, ledger, offsets, matching, output: &promise.output };
        Self { promise, evidence, balances, pending }
    }

    pub(super) fn tally(&self) -> Tally {
        let matching @ Matching { unidentified, .. } = &self.evidence.matching;
        let missing = self.sum(|balance| balance.missing) + unidentified.readable_inputs().count();
        Tally {
            promise: self.promise.to_string(),
            inputs: matching.sum(|same| same.inputs.len()) + unidentified.inputs.len(),
            outputs: matching.sum(|same| same.outputs.len()) + unidentified.outputs.len(),
            missing: missing.saturating_sub(unidentified.outputs.len()),
        }
    }

    /// Reports what breaks the promise, and says what keeps it from being known to hold.
    pub(super) fn check(&self, report: &mut Report<'a>) -> Vec<String> {
        let Promise { output, identity, .. } = self.promise;
        let matching @ Matching { unidentified, .. } = &self.evidence.matching;
        let Tally { inputs, outputs, .. } = self.tally();
        let mut doubts = Vec::new();
        if let lacking @ 1.. = unidentified.inputs.len() + unidentified.outputs.len() {
            let records = counted(lacking, "committed record");
            doubts.push(format!("{records} had no {identity}; match by something that all have"));
        }
        let matched = matching.sum(|same| if same.has_input() { same.outputs.len() } else { 0 });
        if inputs > 0 && outputs > 0 && matched == 0 {
            // The identity is likelier to be wrong than every record is.
            if doubts.is_empty() {
                doubts.push(format!(
                    "no record of {output} has the {identity} of an input; match by something that \
                     they share"
                ));
            }
            return doubts;
        }
        self.report_findings(report);
        doubts.extend((inputs == 0).then(|| no_input(self.promise)));
        doubts.extend(self.doubts(inputs));
        doubts
    }

    fn report_findings(&self, report: &mut Report<'a>) {
        let evidence = &self.evidence;
        // A record without the identity may be the counterpart of any one that has it.
        let unidentified = &evidence.matching.unidentified;
        let spare_outputs = unidentified.outputs.len() + unidentified.open_outputs;

        let lost = self.affected(|_, balance| balance.lost);
        self.add(report, Kind::Lost, &lost, spare_outputs, || {
            self.trace(&lost, loss::excuse, loss::diagnose)
        });
        let repeated = self.affected(|_, balance| balance.duplicated);
        self.add(report, Kind::Duplicated, &repeated, 0, || {
            self.trace(&repeated, duplicate::excuse, duplicate::diagnose)
        });
        let dirty = self.affected(|_, balance| balance.from_uncommitted);
        self.add(report, Kind::AbortedInput, &dirty, 0, || {
            surplus::uncommitted_input(evidence, dirty[0].same)
        });
        let unexpected = self.affected(|_, balance| balance.unexpected);
        self.add(report, Kind::Unexpected, &unexpected, unidentified.inputs.len(), || {
            self.trace(&unexpected, |_, _, _| None, surplus::unexpected)
        });
        self.add(
            report,
            Kind::AmbiguousIdentity,
            &self.with_pairing(Pairing::Unverified),
            0,
            || Cause::in_application(advice::AMBIGUOUS, Vec::new()),
        );
    }

    /// Makes one finding of all the affected records, unless `spare` others could account for them.
    fn add(
        &self,
        report: &mut Report<'a>,
        kind: Kind,
        affected: &[Affected<'_, 'l, 'a>],
        spare: usize,
        cause: impl FnOnce() -> Cause<'a>,
    ) {
        let count = affected.iter().map(|one| one.count).sum::<usize>().saturating_sub(spare);
        if count == 0 {
            return;
        }
        let subject = self.promise.to_string();
        report.add(kind, &subject, || {
            let Cause { blame, advice, events } = cause();
            let records = affected.iter().flat_map(|one| self.references(one)).take(MAX_RECORDS);
            Draft {
                blame,
                summary: self.summary(kind, count),
                records: records.collect(),
                events,
                advice,
            }
        });
        let is_tolerated = match kind {
            Kind::Unexpected => self.promise.input().is_some(),
            Kind::AbortedInput => self.promise.allows_repeats,
            _ => false,
        };
        if is_tolerated {
            report.soften(kind, &subject);
        }
    }

    fn summary(&self, kind: Kind, count: usize) -> String {
        let Promise { output, identity, .. } = self.promise;
        let records = counted(count, "record");
        match kind {
            Kind::Lost => format!("{output} is missing {records}"),
            Kind::Duplicated => format!("{output} has {records} too many"),
            Kind::AbortedInput => format!("{output} has {records} from uncommitted input"),
            Kind::AmbiguousIdentity => format!(
                "the {identity} does not tell {records} apart, so a loss and a duplicate among \
                 them could cancel out"
            ),
            _ if self.promise.input().is_some() => {
                format!("{output} has {records} whose {identity} no input has")
            }
            _ => format!("{output} has {records} that it should not have"),
        }
    }

    /// One record that the application is to blame for outweighs any that it is not. Excuses are
    /// quick to check. A diagnosis reads the history, so only one is made.
    fn trace(
        &self,
        affected: &[Affected<'_, 'l, 'a>],
        excuse: fn(&Evidence<'l, 'a>, &SameIdentity<'l, 'a>, usize) -> Option<Cause<'a>>,
        diagnose: fn(&Evidence<'l, 'a>, &SameIdentity<'l, 'a>) -> Cause<'a>,
    ) -> Cause<'a> {
        let evidence = &self.evidence;
        let excuse = |one: &Affected<'_, 'l, 'a>| excuse(evidence, one.same, one.count);
        let chosen = affected.iter().find(|one| excuse(one).is_none()).unwrap_or(&affected[0]);
        let state = || match self.promise.expected {
            Expected::Records(_) => {
                surplus::state_not_restored(evidence, self.promise.allows_repeats)
            }
            Expected::Topic(_) => None,
        };
        excuse(chosen).or_else(state).unwrap_or_else(|| diagnose(evidence, chosen.same))
    }

    fn doubts(&self, inputs: usize) -> Vec<String> {
        let Promise { output, identity, .. } = self.promise;
        let matching = &self.evidence.matching;
        let input = self.promise.input().unwrap_or("the input");
        let mut doubts = Vec::new();
        if let open @ 1.. =
            matching.sum(|same| same.open_outputs) + matching.unidentified.open_outputs
        {
            doubts
                .push(format!("an open transaction holds {} of {output}", counted(open, "record")));
        }
        if let awaited @ 1.. = self.sum(|balance| balance.awaited) {
            let groups: Vec<_> =
                self.evidence.offsets.readers_of(input).map(|group| format!("{group:?}")).collect();
            let reason = match self.pending {
                Some(topic) => format!("committed offsets have not reached the end of {topic}"),
                None if groups.len() > 1 => format!(
                    "not all of the groups {} have passed them; name the one that the promise is about",
                    listed(groups),
                ),
                None => "committed offsets have not passed them".to_owned(),
            };
            doubts.push(format!(
                "{output} still lacks {awaited} of {}, and {reason}",
                counted(inputs, "record")
            ));
        }
        if let removed @ 1.. = self.sum(|balance| balance.removed) {
            doubts.push(format!(
                "{output} lacks {}, which Kafka removed from {input} before committed offsets had \
                 passed them",
                counted(removed, "record"),
            ));
        }
        if let deleted @ 1.. = self.sum(|balance| balance.deleted_outputs) {
            doubts.push(format!(
                "{output} was deleted, and with it the only output of {}",
                counted(deleted, "record")
            ));
        }
        if let Some(Affected { identity: shared, count, .. }) =
            self.with_pairing(Pairing::Suspect).first()
        {
            doubts.push(format!(
                "{count} inputs have the {identity} \"{}\", and their outputs are more alike than \
                 they are, so a loss and a duplicate may have cancelled out; match by something \
                 that tells records apart",
                preview(shared),
            ));
        }
        doubts
    }

    fn sum(&self, count: impl Fn(&Balance) -> usize) -> usize {
        self.balances.iter().map(count).sum()
    }

    /// The identities for which `count` counts any records, in the order of their inputs.
    fn affected(
        &self,
        count: impl Fn(&SameIdentity<'_, '_>, &Balance) -> usize,
    ) -> Vec<Affected<'_, 'l, 'a>> {
        let all = self.evidence.matching.by_identity.iter().zip(&self.balances);
        let all = all.map(|((identity, same), balance)| Affected {
            identity,
            same,
            count: count(same, balance),
        });
        let mut affected: Vec<_> = all.filter(|one| one.count > 0).collect();
        affected.sort_by_key(|one| {
            let input = one.same.inputs.first().map(|input| (input.offset, input.partition));
            (input, one.same.outputs.first().map(|output| output.batch.stored.number))
        });
        affected
    }

    fn with_pairing(&self, pairing: Pairing) -> Vec<Affected<'_, 'l, 'a>> {
        self.affected(
            |same, balance| if balance.pairing == Some(pairing) { same.inputs.len() } else { 0 },
        )
    }

    fn references<'d>(
        &'d self,
        affected: &'d Affected<'_, 'l, 'a>,
    ) -> impl Iterator<Item = RecordRef> {
        let SameIdentity { inputs, uncommitted_inputs, outputs, .. } = affected.same;
        let place = |record: &'d LogRecord<'l, 'a>| {
            (&*record.batch.partition.topic, record.batch.partition.index, record.offset)
        };
        // A listed record's place is that of another run, so it is shown only for want of any other.
        let inputs = inputs.iter().filter(|input| input.batch.is_some() || outputs.is_empty());
        let topic = self.promise.input().unwrap_or(&self.promise.output);
        let inputs = inputs.map(move |input| (topic, input.partition, input.offset));
        let places =
            uncommitted_inputs.iter().map(place).chain(inputs).chain(outputs.iter().map(place));
        places.map(|(topic, partition, offset)| RecordRef {
            topic: topic.to_owned(),
            partition,
            offset,
            label: preview(affected.identity),
        })
    }
}

/// A topic with records that the application has yet to read, and that may yet become output.
///
/// With a named input, that is a topic between two stages, such as Kafka Streams makes to
/// repartition. With listed records, it is any topic that the application reads.
fn pending_topic<'a>(
    ledger: &Ledger<'a>,
    promise: &Promise,
    offsets: &GroupOffsets<'_, 'a>,
) -> Option<&'a str> {
    match promise.input() {
        Some(input) => offsets
            .topics()
            .filter(|&topic| topic != input)
            .find(|topic| offsets.unread_in(topic).any(|batch| batch.sent.is_some())),
        None if offsets.topics().next().is_some() => {
            offsets.topics().find(|topic| offsets.unread_in(topic).next().is_some())
        }
        // A consumer without a group never says how far it has come.
        None => {
            let fetched = ledger.logs.iter().filter(|log| !log.fetches.is_empty());
            fetched.map(|log| &*log.partition.topic).find(|&topic| topic != promise.output)
        }
    }
}

pub(super) fn no_input(promise: &Promise) -> String {
    match &promise.expected {
        Expected::Topic(input) => format!("{input} has no committed record"),
        Expected::Records(_) => "the promise lists no record".to_owned(),
    }
}
