//! Whether outputs that have the right identities also have the right values.

use bytes::Bytes;
use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::cause::Evidence;
use super::matching::push;
use super::reader::Located;
use crate::history::Event;
use crate::text::{counted, preview};
use crate::verdict::advice;
use crate::verdict::finding::Blame;
use crate::verdict::kind::Kind;
use crate::verdict::promise::Values;
use crate::verdict::report::{Draft, MAX_RECORDS, Report};

/// The records of one identity in one output.
#[derive(Default)]
struct Records<'l, 'a> {
    wanted: Vec<Located<'l, 'a>>,
    found: Vec<Located<'l, 'a>>,
}

/// An output, and a value that it might have had in place of its own.
struct Mismatch<'r, 'l, 'a> {
    identity: &'r [u8],
    found: &'r Located<'l, 'a>,
    wanted: &'r Located<'l, 'a>,
}

pub(super) fn check<'a>(evidence: &Evidence<'_, 'a>, report: &mut Report<'a>) {
    let (reader, promise) = (evidence.reader, evidence.reader.promise);
    let (lists, is_promised) = match &promise.values {
        Values::Listed => (&promise.listed, true),
        Values::Usual(usual) => (usual, false),
        Values::Nothing | Values::Final => return,
    };
    let mut records: SortedMap<(&str, Bytes), Records<'_, 'a>> = SortedMap::new();
    for wanted in lists.iter().flat_map(|list| reader.rows(&list.output, &list.rows)) {
        if let Some(identity) = reader.identity(&wanted) {
            push(&mut records.entry((wanted.topic, identity)).or_default().wanted, wanted);
        }
    }
    for found in reader.outputs().filter(Located::has_value) {
        if let Some(same) =
            reader.identity(&found).and_then(|it| records.get_mut(&(found.topic, it)))
        {
            push(&mut same.found, found);
        }
    }
    let all =
        records.iter().flat_map(|((_, identity), same)| same.mismatches(identity, is_promised));
    let mut mismatches: Vec<_> = all.collect();
    mismatches.sort_by_key(|it| {
        (it.found.batch.map(|batch| batch.stored.number), it.found.record.offset)
    });
    let Some(Mismatch { identity, found, wanted }) = mismatches.first() else { return };

    let subject = promise.to_string();
    report.add(Kind::WrongValue, &subject, || {
        let summary = format!(
            "{} has {} with another value than {}: \"{}\" is {}, and not {}",
            found.topic,
            counted(mismatches.len(), "record"),
            if is_promised { "expected" } else { "without faults" },
            preview(identity),
            found.value_in_words(),
            wanted.value_in_words(),
        );
        let records = mismatches.iter().take(MAX_RECORDS).map(|it| it.found.reference(it.identity));
        let (advice, events) = trace(evidence, found);
        Draft { blame: Blame::Application, summary, records: records.collect(), events, advice }
    });
    if !is_promised {
        report.soften(Kind::WrongValue, &subject);
    }
}

impl<'l, 'a> Records<'l, 'a> {
    fn mismatches<'r>(
        &'r self,
        identity: &'r [u8],
        is_promised: bool,
    ) -> Vec<Mismatch<'r, 'l, 'a>> {
        let Self { wanted, found } = self;
        if found.is_empty() || !wanted.iter().all(Located::has_value) {
            return Vec::new();
        }
        let values = |all: &'r [Located<'l, 'a>]| -> SortedSet<_> {
            all.iter().map(|it| &it.record.value).collect()
        };
        let (wanted_values, found_values) = (values(wanted), values(found));
        let absent = wanted.iter().find(|it| !found_values.contains(&&it.record.value));
        let mut wrong: Vec<_> =
            found.iter().filter(|it| !wanted_values.contains(&&it.record.value)).collect();
        if wrong.is_empty() && is_promised && absent.is_some() && found.len() >= wanted.len() {
            // A repeat has taken the place of a value that never came.
            let mut seen = SortedSet::new();
            wrong.extend(found.iter().find(|it| !seen.insert(&it.record.value)));
        }
        let wanted = absent.unwrap_or(&wanted[0]);
        wrong.into_iter().map(|found| Mismatch { identity, found, wanted }).collect()
    }
}

/// `first_wrong` is the earliest of the wrong outputs, so any that came before it were right.
fn trace<'a>(
    evidence: &Evidence<'_, 'a>,
    first_wrong: &Located<'_, 'a>,
) -> (&'static str, Vec<&'a Event>) {
    let Some(batch) = first_wrong.batch else { return (advice::NONE, Vec::new()) };
    let mut outputs = evidence.ledger.batches.iter();
    let first = outputs.find(|it| evidence.reader.is_output_topic(&it.partition.topic));
    let restart = first.and_then(|it| evidence.ledger.restart_between(it.stored, batch.stored));
    let advice = if restart.is_some() { advice::STATE_NOT_RESTORED } else { advice::NONE };
    (advice, evidence.story(batch).into_iter().chain(restart).collect())
}
