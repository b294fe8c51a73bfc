//! The findings about records that are left over once inputs and outputs have been paired.

use super::balance::Balance;
use super::cause::{Cause, Evidence};
use super::contents::Pairing;
use super::matching::{LogRecord, SameIdentity};
use super::{Delivery, duplicate, elections, loss, surplus};
use crate::text::{counted, preview};
use crate::verdict::advice;
use crate::verdict::finding::RecordRef;
use crate::verdict::kind::Kind;
use crate::verdict::report::{Draft, MAX_RECORDS, Report};

/// The records of one identity that a finding is about.
pub(super) struct Affected<'d, 'l, 'a> {
    pub(super) identity: &'d [u8],
    same: &'d SameIdentity<'l, 'a>,
    pub(super) count: usize,
}

impl<'l, 'a> Delivery<'l, 'a> {
    pub(super) fn report_findings(&self, report: &mut Report<'a>) {
        let evidence = &self.evidence;
        // A record without the identity may be the counterpart of any one that has it.
        let unidentified = &evidence.matching.unidentified;
        let spare_outputs = unidentified.output_count() + unidentified.open_outputs;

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
            let excuse = |evidence: &Evidence<'l, 'a>, _: &_, _| elections::lost_input(evidence);
            self.trace(&unexpected, excuse, surplus::unexpected)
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
            Kind::Unexpected => !self.promise.is_listed(),
            Kind::AbortedInput => self.promise.allows_repeats,
            _ => false,
        };
        if is_tolerated {
            report.soften(kind, &subject);
        }
    }

    fn summary(&self, kind: Kind, count: usize) -> String {
        let (output, identity) = (self.promise.output_names(), &self.promise.identity);
        let records = counted(count, "record");
        match kind {
            Kind::Lost => format!("{output} is missing {records}"),
            Kind::Duplicated => format!("{output} has {records} too many"),
            Kind::AbortedInput => format!("{output} has {records} from uncommitted input"),
            Kind::AmbiguousIdentity => format!(
                "the {identity} does not tell {records} apart, so a loss and a duplicate among \
                 them could cancel out"
            ),
            _ if !self.promise.is_listed() => {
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
        let state = || match self.promise.is_listed() && !evidence.reader.has_sink() {
            true => surplus::state_not_restored(evidence, self.promise.allows_repeats),
            false => None,
        };
        excuse(chosen).or_else(state).unwrap_or_else(|| diagnose(evidence, chosen.same))
    }

    /// The identities for which `count` counts any records, in the order of their inputs.
    pub(super) fn affected(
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

    pub(super) fn with_pairing(&self, pairing: Pairing) -> Vec<Affected<'_, 'l, 'a>> {
        self.affected(
            |same, balance| if balance.pairing == Some(pairing) { same.inputs.len() } else { 0 },
        )
    }

    fn references<'d>(
        &'d self,
        affected: &'d Affected<'_, 'l, 'a>,
    ) -> impl Iterator<Item = RecordRef> {
        let SameIdentity { inputs, uncommitted_inputs, outputs, rows, .. } = affected.same;
        let place = |record: &'d LogRecord<'l, 'a>| {
            (&*record.batch.partition.topic, record.batch.partition.index, record.offset)
        };
        // A listed record's place is that of another run, so it is shown only for want of any other.
        let inputs = inputs
            .iter()
            .filter(|input| input.batch.is_some() || affected.same.output_count() == 0);
        let inputs = inputs.map(|input| (input.topic, input.partition, input.offset));
        let places =
            uncommitted_inputs.iter().map(place).chain(inputs).chain(outputs.iter().map(place));
        let rows = rows.iter().map(|row| (row.sink, RecordRef::NO_PARTITION, row.number));
        places.chain(rows).map(|(topic, partition, offset)| RecordRef {
            topic: topic.to_owned(),
            partition,
            offset,
            label: preview(affected.identity),
        })
    }
}
