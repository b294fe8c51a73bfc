//! Checking a promise: pairing inputs with outputs, and finding those that are left over.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::cause::Causes;
use super::ledger::{Entry, Fate, Ledger, Offset};
use super::report::{Case, Report};
use super::{Application, Kind, Promise, RecordRef, Tally};
use crate::core::types::TopicPartition;
use crate::history::{Ask, History};
use crate::text::{counted, preview};
use crate::verdict::promise::Expected;

/// One record, under a promise's identity.
#[derive(Clone, Copy)]
pub(super) struct Sighting<'l, 'a> {
    /// Its batch. A record that the promise itself lists has none.
    pub(super) entry: Option<&'l Entry<'a>>,
    pub(super) partition: i32,
    pub(super) offset: i64,
}

/// The records that share one identity.
#[derive(Default)]
pub(super) struct Namesakes<'l, 'a> {
    pub(super) inputs: Vec<Sighting<'l, 'a>>,
    pub(super) uncommitted_inputs: Vec<Sighting<'l, 'a>>,
    pub(super) outputs: Vec<Sighting<'l, 'a>>,
    pub(super) aborted_outputs: Vec<Sighting<'l, 'a>>,
    open_outputs: usize,
}

/// How far the groups that serve a promise have committed.
pub(super) struct Progress<'l, 'a> {
    /// For each partition and group, the offsets that took effect, oldest first.
    offsets: BTreeMap<&'a TopicPartition, BTreeMap<&'a str, Vec<&'l Offset<'a>>>>,
}

pub(super) struct Delivery<'l, 'a> {
    history: &'a History,
    ledger: &'l Ledger<'a>,
    promise: &'l Promise,
    progress: Progress<'l, 'a>,
    by_identity: BTreeMap<Bytes, Namesakes<'l, 'a>>,
    /// The committed records that have no identity.
    nameless: usize,
}

impl<'l, 'a> Delivery<'l, 'a> {
    pub(super) fn of(history: &'a History, ledger: &'l Ledger<'a>, promise: &'l Promise) -> Self {
        let progress = Progress::of(ledger, promise);
        let mut delivery =
            Self { history, ledger, promise, progress, by_identity: BTreeMap::new(), nameless: 0 };
        match &promise.expected {
            Expected::Topic(input) => delivery.sort(input, |namesakes, fate, input| match fate {
                Fate::Delivered => namesakes.inputs.push(input),
                Fate::Aborted | Fate::Open => namesakes.uncommitted_inputs.push(input),
            }),
            Expected::Records(records) => {
                for (partition, record) in records {
                    let listed =
                        Sighting { entry: None, partition: *partition, offset: record.offset };
                    match promise.identity.of(record) {
                        Some(name) => {
                            delivery.by_identity.entry(name).or_default().inputs.push(listed)
                        }
                        None => delivery.nameless += 1,
                    }
                }
            }
        }
        delivery.sort(&promise.output, |namesakes, fate, output| match fate {
            Fate::Delivered => namesakes.outputs.push(output),
            Fate::Aborted => namesakes.aborted_outputs.push(output),
            Fate::Open => namesakes.open_outputs += 1,
        });
        for namesakes in delivery.by_identity.values_mut() {
            namesakes.outputs.sort_by_key(|output| output.entry.map(|entry| entry.stored.number));
        }
        delivery
    }

    pub(super) fn tally(&self) -> Tally {
        Tally {
            promise: self.promise.to_string(),
            inputs: self.sum(|namesakes| namesakes.inputs.len()),
            outputs: self.sum(|namesakes| namesakes.outputs.len()),
            missing: self.sum(|those| those.inputs.len().saturating_sub(those.outputs.len())),
        }
    }

    /// Reports what breaks the promise, and says what keeps it from being known to hold.
    pub(super) fn check(
        &self,
        report: &mut Report<'a>,
        application: Application,
    ) -> Option<String> {
        let Promise { output, identity, allows_repeats, expected, .. } = self.promise;
        let listed = matches!(expected, Expected::Records(_));
        let Tally { inputs, outputs, .. } = self.tally();
        let with_input = |namesakes: &Namesakes<'_, '_>| {
            !namesakes.inputs.is_empty() || !namesakes.uncommitted_inputs.is_empty()
        };
        let paired = self.sum(|those| if with_input(those) { those.outputs.len() } else { 0 });
        if self.nameless > 0 {
            let records = counted(self.nameless, "committed record");
            return Some(format!("{records} had no {identity}; match by something that all have"));
        }
        if inputs > 0 && outputs > 0 && paired == 0 {
            return Some(format!(
                "no record of {output} has the {identity} of an input; match by something that \
                 they share"
            ));
        }

        let unread = self.unread_input();
        let missing = |namesakes: &Namesakes<'l, 'a>| {
            let due = match listed {
                _ if application == Application::Finished => namesakes.inputs.len(),
                true if unread > 0 => 0,
                true => namesakes.inputs.len(),
                false => namesakes.inputs.iter().filter(|i| self.progress.has_passed(i)).count(),
            };
            due.saturating_sub(namesakes.outputs.len() + namesakes.open_outputs)
        };
        self.report(report, Kind::Lost, missing);
        self.report(report, Kind::Duplicated, |those| match those.inputs.len() {
            inputs @ 1.. if !allows_repeats => those.outputs.len().saturating_sub(inputs),
            _ => 0,
        });
        self.report(report, Kind::AbortedInput, |those| {
            if those.inputs.is_empty() && with_input(those) { those.outputs.len() } else { 0 }
        });
        self.report(report, Kind::Unexpected, |those| {
            if with_input(those) { 0 } else { those.outputs.len() }
        });
        if !listed {
            report.soften(Kind::Unexpected, &self.promise.to_string());
        }

        let awaited = self
            .sum(|those| those.inputs.len().saturating_sub(those.outputs.len() + missing(those)));
        let open = self.sum(|namesakes| namesakes.open_outputs);
        match () {
            _ if inputs == 0 => Some(no_input(self.promise)),
            _ if open > 0 => {
                Some(format!("an open transaction holds {} of {output}", counted(open, "record")))
            }
            _ if awaited > 0 => Some(format!(
                "{output} still lacks {awaited} of {}, and committed offsets have not passed them",
                counted(inputs, "record"),
            )),
            _ => None,
        }
    }

    /// Makes one finding of all the identities for which `surplus` counts any records.
    fn report(
        &self,
        report: &mut Report<'a>,
        kind: Kind,
        surplus: impl Fn(&Namesakes<'l, 'a>) -> usize,
    ) {
        let mut affected: Vec<_> =
            self.by_identity.iter().filter(|(_, namesakes)| surplus(namesakes) > 0).collect();
        affected.sort_by_key(|(_, those)| those.inputs.first().map(|at| (at.offset, at.partition)));
        let causes =
            Causes { history: self.history, ledger: self.ledger, progress: &self.progress };
        let causes = affected.iter().map(|(_, namesakes)| causes.of(kind, namesakes));
        // One record that the application is to blame for outweighs any that it is not.
        let Some(cause) = causes.take(MAX_CAUSES_SOUGHT).min_by_key(|cause| cause.is_excuse())
        else {
            return;
        };
        let (count, output) = (counted(self.sum(surplus), "record"), &self.promise.output);
        report.add(kind, &self.promise.to_string(), || Case {
            blame: cause.blame,
            summary: match kind {
                Kind::Lost => format!("{output} is missing {count}"),
                Kind::Duplicated => format!("{output} has {count} too many"),
                Kind::AbortedInput => format!("{output} has {count} from uncommitted input"),
                _ => format!("{output} has {count} that it should not have"),
            },
            records: affected
                .iter()
                .flat_map(|(name, those)| self.references(name, those))
                .collect(),
            events: cause.events,
            advice: cause.advice,
        });
    }

    fn references(&self, name: &[u8], namesakes: &Namesakes<'l, 'a>) -> Vec<RecordRef> {
        let Namesakes { inputs, uncommitted_inputs, outputs, .. } = namesakes;
        let inputs = if inputs.is_empty() { uncommitted_inputs } else { inputs };
        // A listed record's place is that of another run, so it is shown only for want of any other.
        let inputs = inputs.iter().filter(|input| input.entry.is_some() || outputs.is_empty());
        let reference = |record: &Sighting<'_, '_>| RecordRef {
            topic: record.entry.map_or(&*self.promise.output, |e| &e.partition.topic).to_owned(),
            partition: record.partition,
            offset: record.offset,
            label: preview(name),
        };
        inputs.chain(outputs).map(reference).collect()
    }

    /// How many committed records have not been passed, in the other topics that were fetched.
    fn unread_input(&self) -> usize {
        let mut topics = BTreeSet::new();
        for request in &self.ledger.requests {
            if let Ask::Fetch { reads, .. } = &request.exchange.ask {
                topics.extend(reads.iter().map(|read| &*read.partition.topic));
            }
        }
        topics.remove(&*self.promise.output);
        let entries = topics.into_iter().flat_map(|topic| self.ledger.topic(topic));
        let unread = entries.filter(|entry| {
            let offset = entry.batch.header().last_offset();
            let last = Sighting { entry: Some(entry), partition: entry.partition.index, offset };
            entry.fate() == Fate::Delivered && !self.progress.has_passed(&last)
        });
        unread.count()
    }

    fn sort(&mut self, topic: &str, file: impl Fn(&mut Namesakes<'l, 'a>, Fate, Sighting<'l, 'a>)) {
        for entry in self.ledger.topic(topic) {
            for record in entry.records() {
                let (partition, offset) = (entry.partition.index, record.offset);
                match self.promise.identity.of(&record) {
                    Some(name) => {
                        let sighting = Sighting { entry: Some(entry), partition, offset };
                        file(self.by_identity.entry(name).or_default(), entry.fate(), sighting);
                    }
                    None => self.nameless += usize::from(entry.fate() == Fate::Delivered),
                }
            }
        }
    }

    fn sum(&self, count: impl Fn(&Namesakes<'l, 'a>) -> usize) -> usize {
        self.by_identity.values().map(count).sum()
    }
}

pub(super) fn no_input(promise: &Promise) -> String {
    match &promise.expected {
        Expected::Topic(input) => format!("{input} has no committed record"),
        Expected::Records(_) => "the promise lists no record".to_owned(),
    }
}

/// Tracing a cause reads the history, so it is not done for every record of a large failure.
const MAX_CAUSES_SOUGHT: usize = 100;

impl<'l, 'a> Progress<'l, 'a> {
    fn of(ledger: &'l Ledger<'a>, promise: &Promise) -> Self {
        let mut groups: BTreeSet<&str> = promise.group.as_deref().into_iter().collect();
        if groups.is_empty() {
            let writers: BTreeSet<_> =
                ledger.topic(&promise.output).filter_map(|entry| entry.transaction).collect();
            let offsets = writers.into_iter().flat_map(|txn| &ledger.transactions[txn].offsets);
            groups.extend(offsets.map(|&index| &*ledger.offsets[index].commit.group));
        }
        let mut offsets = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for offset in ledger.committed_offsets() {
            let group = &*offset.commit.group;
            if groups.is_empty() || groups.contains(group) {
                offsets.entry(offset.partition).or_default().entry(group).or_default().push(offset);
            }
        }
        // Where several groups read a topic, one that has yet to commit a partition has passed
        // nothing in it.
        let readers: BTreeSet<_> = offsets
            .iter()
            .flat_map(|(id, groups)| groups.keys().map(|&group| (&*id.topic, group)))
            .collect();
        for (partition, groups) in &mut offsets {
            for (_, group) in readers.iter().filter(|(topic, _)| **topic == *partition.topic) {
                groups.entry(group).or_default();
            }
        }
        Self { offsets }
    }

    /// Whether every group that reads the record's topic is now past it.
    fn has_passed(&self, input: &Sighting<'_, '_>) -> bool {
        let groups = input.entry.and_then(|entry| self.offsets.get(entry.partition));
        groups.is_some_and(|groups| {
            groups.values().all(|sent| sent.last().is_some_and(|last| last.offset > input.offset))
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &'l Offset<'a>> {
        self.offsets.values().flat_map(BTreeMap::values).flatten().copied()
    }
}
