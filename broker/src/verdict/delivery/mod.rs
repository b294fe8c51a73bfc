//! Checking a promise: pairing inputs with outputs, and finding those that are left over.

mod balance;
mod cause;
mod contents;
mod doubts;
mod duplicate;
mod elections;
mod finals;
mod findings;
mod loss;
mod matching;
mod offsets;
mod order;
mod reader;
mod reading;
mod sink;
mod summary;
mod surplus;
mod values;

use serde::Serialize;

use super::Claims;
use super::identity::Identity;
use super::ledger::{Ledger, Visibility};
use super::promise::{Promise, Values};
use super::report::Report;
use crate::history::History;
use crate::text::counted;
use balance::{Balance, Due, Terms};
use cause::Evidence;
pub(super) use doubts::no_input;
use finals::FinalValues;
use matching::{Matching, SameIdentity};
pub(super) use offsets::AllOffsets;
use offsets::GroupOffsets;
use reader::Reader;

/// A promise, and how many records it was checked on. For final values, these are keys.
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
    due: Due,
    /// Set if the promise is about final values, or if its output may be an aggregate.
    finals: Option<FinalValues<'l, 'a>>,
}

impl<'l, 'a> Delivery<'l, 'a> {
    /// Fails with a doubt if the archive has kept too little for the promise.
    pub(super) fn of(
        history: &'a History,
        ledger: &'l Ledger<'a>,
        offsets: &'l AllOffsets<'l, 'a>,
        claims: &'l Claims,
        promise: &'l Promise,
        application: Application,
    ) -> Result<Self, String> {
        let reader = Reader::new(ledger, promise, &claims.sinks);
        if let Some(topic) = reader.unreadable_topic(claims) {
            return Err(format!(
                "Kafka has removed records of {topic} that the history has dropped too, and too \
                 little was kept of them to check {promise}; make the promise sooner, or raise \
                 ktrial.max.history.bytes"
            ));
        }
        let offsets = GroupOffsets::of(offsets, promise);
        let is_final = promise.values == Values::Final;
        let matching = match is_final {
            true => Matching::default(),
            false => Matching::of(reader, &offsets, claims),
        };
        let pending = pending_topic(ledger, promise, &offsets);
        let due = match (application, pending) {
            (Application::Finished, _) => Due::All,
            (Application::MayContinue, None) => Due::Passed,
            (Application::MayContinue, Some(_)) => Due::None,
        };
        let mut input_logs = promise.inputs.iter().flat_map(|input| ledger.logs_of(input));
        let terms = Terms {
            allows_repeats: promise.allows_repeats,
            due,
            never_fetched: input_logs.all(|log| ledger.logs[log].fetches.is_empty()),
        };
        let balances =
            matching.by_identity.values().map(|same| Balance::of(ledger, same, terms)).collect();
        // Any other identity was chosen to tell records apart, so each of them matters.
        let may_be_aggregate =
            promise.is_learned && [Identity::key(), Identity::value()].contains(&promise.identity);
        let finals = (is_final || may_be_aggregate).then(|| FinalValues::of(reader));
        let evidence = Evidence { history, ledger, offsets, matching, reader };
        Ok(Self { promise, evidence, balances, pending, due, finals })
    }

    pub(super) fn tally(&self) -> Tally {
        let promise = self.promise.to_string();
        if let Some(finals) = self.promised_finals() {
            let (inputs, outputs) = finals.keys();
            return Tally { promise, inputs, outputs, missing: finals.wrong_keys() };
        }
        let matching @ Matching { unidentified, .. } = &self.evidence.matching;
        let missing = self.sum(|balance| balance.missing) + unidentified.readable_inputs().count();
        Tally {
            promise,
            inputs: matching.sum(|same| same.inputs.len()) + unidentified.inputs.len(),
            outputs: matching.sum(SameIdentity::output_count) + unidentified.output_count(),
            missing: missing.saturating_sub(unidentified.output_count()),
        }
    }

    /// Reports what breaks the promise, and says what keeps it from being known to hold.
    pub(super) fn check(&self, report: &mut Report<'a>) -> Vec<String> {
        match self.promised_finals() {
            Some(finals) => self.check_finals(finals, report).into_iter().collect(),
            None => self.check_records(report),
        }
    }

    fn check_records(&self, report: &mut Report<'a>) -> Vec<String> {
        let (output, identity) = (self.promise.output_names(), &self.promise.identity);
        let matching @ Matching { unidentified, .. } = &self.evidence.matching;
        let Tally { inputs, outputs, .. } = self.tally();
        let mut doubts = Vec::new();
        if let lacking @ 1.. = unidentified.inputs.len() + unidentified.output_count() {
            let records = counted(lacking, "committed record");
            doubts.push(format!("{records} had no {identity}; match by something that all have"));
        }
        let is_known = |same: &SameIdentity<'_, '_>| same.has_input() || same.is_claimed;
        let matched = matching.sum(|same| if is_known(same) { same.output_count() } else { 0 });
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
        if self.is_merged_differently() {
            doubts.push(format!(
                "{output} differs from the run without faults only in values that later ones \
                 replaced; if it is an aggregate, give --final, and otherwise give --by a part that \
                 tells records apart"
            ));
            return doubts;
        }
        self.report_findings(report);
        values::check(&self.evidence, report);
        if self.promise.is_ordered {
            doubts.extend(order::check(&self.evidence, report));
        }
        doubts.extend((inputs == 0).then(|| no_input(self.promise)));
        doubts.extend(self.doubts(inputs));
        doubts
    }

    fn check_finals(
        &self,
        finals: &FinalValues<'l, 'a>,
        report: &mut Report<'a>,
    ) -> Option<String> {
        let (output, (listed, found)) = (self.promise.output_names(), finals.keys());
        let mut batches = self.evidence.reader.output_batches();
        if finals.keyless > 0 {
            Some(format!("{} of {output} had no key", counted(finals.keyless, "record")))
        } else if listed == 0 {
            Some(no_input(self.promise))
        } else if found > 0 && !finals.share_a_key() && !self.promise.is_learned {
            Some(format!("no record of {output} has a key that is expected"))
        } else if batches.any(|batch| batch.visibility() == Visibility::Open) {
            Some(format!("an open transaction holds records of {output}"))
        } else if let (Due::None, Some(topic), 1..) = (self.due, self.pending, finals.wrong_keys())
        {
            Some(format!(
                "{output} has yet to reach its final values, and committed offsets have not reached \
                 the end of {topic}"
            ))
        } else {
            finals.report(&self.evidence, report);
            None
        }
    }

    fn promised_finals(&self) -> Option<&FinalValues<'l, 'a>> {
        self.finals.as_ref().filter(|_| self.promise.values == Values::Final)
    }

    fn is_merged_differently(&self) -> bool {
        let differs = self.sum(|it| it.missing + it.duplicated + it.unexpected) > 0;
        let (reader, is_due) = (self.evidence.reader, self.due != Due::None);
        differs && self.finals.as_ref().is_some_and(|finals| finals.may_be_merged(reader, is_due))
    }

    fn sum(&self, count: impl Fn(&Balance) -> usize) -> usize {
        self.balances.iter().map(count).sum()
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
    if !promise.is_listed() || offsets.read_any_topic() {
        return offsets.unread_topic();
    }
    // A consumer without a group never says how far it has come.
    let fetched = ledger.logs.iter().filter(|log| !log.fetches.is_empty());
    fetched.map(|log| &*log.partition.topic).find(|topic| !promise.has_output(topic))
}
