//! Collecting findings, and choosing the steps that explain each.

use ktrial_wire::sorted::SortedMap;

use super::advice;
use super::finding::{Blame, Finding, RecordRef};
use super::kind::{Kind, Severity};
use super::ledger::StoredBatch;
use crate::history::{Event, History};
use crate::text::preview;

const MAX_FINDINGS_OF_A_KIND: usize = 10;
pub(super) const MAX_RECORDS: usize = 20;
const MAX_FAULTS_SHOWN: usize = 5;

pub(super) struct Report<'a> {
    history: &'a History,
    findings: SortedMap<Kind, Vec<(String, Finding)>>,
}

/// A finding as a check states it.
pub(super) struct Draft<'a> {
    pub(super) blame: Blame,
    pub(super) summary: String,
    pub(super) records: Vec<RecordRef>,
    /// In any order. The faults between the first and the last are added.
    pub(super) events: Vec<&'a Event>,
    pub(super) advice: &'static str,
}

impl<'a> Report<'a> {
    pub(super) fn new(history: &'a History) -> Self {
        Self { history, findings: SortedMap::new() }
    }

    /// Adds a finding, or counts it with an earlier one of its kind about the same `subject`.
    pub(super) fn add(&mut self, kind: Kind, subject: &str, draft: impl FnOnce() -> Draft<'a>) {
        let found = self.findings.entry(kind).or_default();
        let overflow = found.len().checked_sub(1).filter(|_| found.len() >= MAX_FINDINGS_OF_A_KIND);
        let earlier = found.iter().position(|(known, _)| known == subject).or(overflow);
        if let Some((_, finding)) = earlier.and_then(|index| found.get_mut(index)) {
            finding.times += 1;
            return;
        }
        let Draft { blame, summary, mut records, events, advice } = draft();
        // Advice also rests on what did not happen, which the archive cannot tell.
        let dropped = self.history.dropped();
        let is_unexplained = events.iter().any(|event| event.number <= dropped)
            || (dropped > 0 && events.is_empty() && advice == advice::NONE);
        let advice = if is_unexplained && blame == Blame::Application {
            advice::STEPS_DROPPED
        } else {
            advice
        };
        records.truncate(MAX_RECORDS);
        let steps = with_faults(self.history, events).map(|event| self.history.step(event));
        let finding = Finding {
            records,
            steps: steps.collect(),
            advice: advice.to_owned(),
            ..Finding::new(kind, blame, &summary)
        };
        found.push((subject.to_owned(), finding));
    }

    /// Makes a warning of the finding of this kind about `subject`.
    pub(super) fn soften(&mut self, kind: Kind, subject: &str) {
        let found = self.findings.get_mut(&kind).into_iter().flatten();
        for (_, finding) in found.filter(|(known, _)| known == subject) {
            finding.severity = Severity::Warning;
        }
    }

    pub(super) fn into_findings(self) -> Vec<Finding> {
        self.findings.into_values().flatten().map(|(_, finding)| finding).collect()
    }
}

fn with_faults<'a>(
    history: &'a History,
    events: Vec<&'a Event>,
) -> impl Iterator<Item = &'a Event> {
    let mut steps: SortedMap<_, _> =
        events.into_iter().map(|event| (event.number, event)).collect();
    if let (Some(&first), Some(&last)) = (steps.keys().next(), steps.keys().next_back()) {
        let faults = history.between(first, last).iter().filter(|event| event.is_injected());
        steps.extend(faults.take(MAX_FAULTS_SHOWN).map(|event| (event.number, &**event)));
    }
    steps.into_values()
}

/// The first records of some batches, labelled with their keys.
pub(super) fn records_of<'a>(
    batches: impl IntoIterator<Item = &'a StoredBatch<'a>>,
) -> Vec<RecordRef> {
    let records = batches.into_iter().flat_map(|batch| {
        batch.records().into_iter().map(|record| RecordRef {
            topic: batch.partition.topic.to_string(),
            partition: batch.partition.index,
            offset: record.offset,
            label: preview(record.key.as_deref().unwrap_or_default()),
        })
    });
    records.take(MAX_RECORDS).collect()
}
