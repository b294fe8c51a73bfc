//! Whether outputs first appear in the order of their inputs.

use ktrial_wire::sorted::SortedMap;

use super::cause::{Cause, Evidence};
use super::matching::{Input, SameIdentity};
use super::{contents, loss};
use crate::text::{counted, preview};
use crate::verdict::advice;
use crate::verdict::finding::RecordRef;
use crate::verdict::kind::Kind;
use crate::verdict::ledger::{LogIndex, StoredBatch, Visibility};
use crate::verdict::report::{Draft, Report};

/// A partition, a sink or a list. A topic that is made again has other logs.
type Lane<'l> = (&'l str, i32, Option<LogIndex>);

/// The first output of one input in one partition or sink.
struct Appearance<'e, 'l, 'a> {
    identity: &'e [u8],
    same: &'e SameIdentity<'l, 'a>,
    input: &'e Input<'l, 'a>,
    output: Output<'l, 'a>,
}

#[derive(Clone, Copy)]
struct Output<'l, 'a> {
    lane: Lane<'l>,
    offset: i64,
    batch: Option<&'l StoredBatch<'a>>,
    value: u64,
}

/// Reports outputs that are out of order, and says if some could not be checked.
pub(super) fn check<'a>(evidence: &Evidence<'_, 'a>, report: &mut Report<'a>) -> Option<String> {
    let promise = evidence.reader.promise;
    let (mut appearances, unpaired) = appearances(evidence);
    appearances.sort_by_key(|it| (it.lanes(), it.output.offset));
    let mut overtaken = Vec::new();
    for lane in appearances.chunk_by(|one, next| one.lanes() == next.lanes()) {
        let mut furthest = &lane[0];
        for appearance in lane {
            match appearance.input.offset < furthest.input.offset {
                true => overtaken.push((furthest, appearance)),
                false => furthest = appearance,
            }
        }
    }
    let to_blame = overtaken.iter().find(|(_, late)| excuse(evidence, late).is_none());
    if let Some(&(early, late)) = to_blame.or(overtaken.first()) {
        report.add(Kind::OutOfOrder, &promise.to_string(), || {
            let Cause { blame, advice, events } =
                excuse(evidence, late).unwrap_or_else(|| diagnose(evidence, early, late));
            let summary = format!(
                "{} has {} out of order: \"{}\" first appears behind \"{}\"",
                late.output.lane.0,
                counted(overtaken.len(), "record"),
                preview(late.identity),
                preview(early.identity),
            );
            let records = [late.references(), early.references()].concat();
            Draft { blame, summary, records, events, advice }
        });
    }
    (unpaired > 0).then(|| {
        format!(
            "the order of {} is unknown, because the {} does not tell their inputs apart; match by \
             something that does",
            counted(unpaired, "output"),
            promise.identity,
        )
    })
}

/// Also counts the outputs whose input is not known.
fn appearances<'e, 'l, 'a>(evidence: &'e Evidence<'l, 'a>) -> (Vec<Appearance<'e, 'l, 'a>>, usize) {
    // An open transaction may yet put an earlier copy ahead of whatever follows it.
    let mut first_open = SortedMap::new();
    for batch in evidence.reader.output_batches().filter(|it| it.visibility() == Visibility::Open) {
        first_open.entry(batch.log).or_insert(batch.batch.header().base_offset);
    }
    let is_stable = |output: &Output<'_, '_>| {
        output.lane.2.and_then(|log| first_open.get(&log)).is_none_or(|&open| output.offset < open)
    };
    let (mut appearances, mut unpaired) = (Vec::new(), 0);
    for (identity, same) in evidence.matching.by_identity.iter() {
        if same.inputs.len() > 1 && !contents::are_copied(same) {
            unpaired += same.output_count();
            continue;
        }
        let mut by_value = SortedMap::new();
        for input in &same.inputs {
            by_value.entry(input.content.value).or_insert(input);
        }
        let mut first = SortedMap::new();
        for output in outputs(same).filter(is_stable) {
            let input = match &same.inputs[..] {
                [only] => Some(only),
                _ => by_value.get(&output.value).copied(),
            };
            if let Some(input) = input {
                let appearance = Appearance { identity, same, input, output };
                first.entry((input.content.value, output.lane)).or_insert(appearance);
            }
        }
        appearances.extend(first.into_values());
    }
    (appearances, unpaired)
}

fn outputs<'l, 'a>(same: &SameIdentity<'l, 'a>) -> impl Iterator<Item = Output<'l, 'a>> {
    let records = same.outputs.iter().map(|it| Output {
        lane: (&it.batch.partition.topic, it.batch.partition.index, Some(it.batch.log)),
        offset: it.offset,
        batch: Some(it.batch),
        value: it.content.value,
    });
    records.chain(same.rows.iter().map(|row| Output {
        lane: (row.sink, RecordRef::NO_PARTITION, None),
        offset: row.number,
        batch: None,
        value: row.content.value,
    }))
}

/// What would excuse the loss of the record's first attempt also excuses its coming late.
fn excuse<'a>(evidence: &Evidence<'_, 'a>, late: &Appearance<'_, '_, 'a>) -> Option<Cause<'a>> {
    match late.output.batch.filter(|batch| evidence.ledger.is_late(batch)) {
        Some(batch) => Some(Cause::late_request(evidence.story(batch))),
        // To look for an excuse takes as long as the identity has records, so it must have few.
        None if late.same.inputs.len() == 1 => loss::excuse(evidence, late.same, 1),
        None => None,
    }
}

fn diagnose<'a>(
    evidence: &Evidence<'_, 'a>,
    early: &Appearance<'_, '_, 'a>,
    late: &Appearance<'_, '_, 'a>,
) -> Cause<'a> {
    let written = [early, late].into_iter().filter_map(|it| it.output.batch);
    let mut events: Vec<_> = written.flat_map(|batch| evidence.story(batch)).collect();
    let failed = late.same.failed_outputs.iter().find(|(_, it)| it.value == late.output.value);
    events.extend(failed.map(|(failed, _)| failed.sent));
    let was_retried = failed.zip(early.output.batch).is_some_and(|((failed, _), early)| {
        failed.batch.header().producer_id < 0
            && !failed.is_final()
            && failed.sent.number < early.stored.number
            && late
                .output
                .batch
                .is_some_and(|it| !evidence.ledger.resumed_between(failed.sent, it.stored))
    });
    Cause::in_application(if was_retried { advice::REORDERED } else { advice::NONE }, events)
}

impl<'l> Appearance<'_, 'l, '_> {
    fn lanes(&self) -> (Lane<'l>, Lane<'l>) {
        let Input { topic, partition, batch, .. } = *self.input;
        ((topic, partition, batch.map(|batch| batch.log)), self.output.lane)
    }

    fn references(&self) -> Vec<RecordRef> {
        let (from, to) = self.lanes();
        // A listed record's place is that of another run.
        let input = self.input.batch.map(|_| (from, self.input.offset));
        let reference = |((topic, partition, _), offset): (Lane<'_>, i64)| RecordRef {
            topic: topic.to_owned(),
            partition,
            offset,
            label: preview(self.identity),
        };
        input.into_iter().chain([(to, self.output.offset)]).map(reference).collect()
    }
}
