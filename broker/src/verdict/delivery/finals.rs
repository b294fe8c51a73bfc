//! Where each key ends up. An aggregate may merge its updates differently from run to run, so that
//! is all that can be asked of it.

use bytes::Bytes;
use ktrial_wire::sorted::SortedMap;

use super::cause::Evidence;
use super::reader::{Located, Reader};
use crate::text::{counted, preview};
use crate::verdict::advice;
use crate::verdict::finding::Blame;
use crate::verdict::kind::Kind;
use crate::verdict::report::{Draft, MAX_RECORDS, Report};

#[derive(Default)]
pub(super) struct FinalValues<'l, 'a> {
    by_key: SortedMap<Bytes, Ending<'l, 'a>>,
    pub(super) keyless: usize,
    /// Whether a key was given one value after another, by the list or by the output.
    has_updates: bool,
}

/// The last records of one key.
#[derive(Default)]
struct Ending<'l, 'a> {
    wanted: Option<Located<'l, 'a>>,
    found: Option<Located<'l, 'a>>,
}

impl<'l, 'a> FinalValues<'l, 'a> {
    pub(super) fn of(reader: Reader<'l, 'a>) -> Self {
        let mut finals = Self::default();
        for listed in reader.listed() {
            finals.add(listed, |ending| &mut ending.wanted);
        }
        for output in reader.outputs() {
            finals.add(output, |ending| &mut ending.found);
        }
        finals
    }

    fn add(
        &mut self,
        located: Located<'l, 'a>,
        side: for<'e> fn(&'e mut Ending<'l, 'a>) -> &'e mut Option<Located<'l, 'a>>,
    ) {
        let Some(key) = located.record.key.clone() else {
            self.keyless += 1;
            return;
        };
        let value = located.record.value.clone();
        let earlier = side(self.by_key.entry(key).or_default()).replace(located);
        self.has_updates |= earlier.is_some_and(|earlier| earlier.record.value != value);
    }

    /// How many keys are listed, and how many the output has.
    pub(super) fn keys(&self) -> (usize, usize) {
        let endings = || self.by_key.values();
        (
            endings().filter(|it| it.wanted.is_some()).count(),
            endings().filter(|it| it.found.is_some()).count(),
        )
    }

    pub(super) fn share_a_key(&self) -> bool {
        self.by_key.values().any(|it| it.wanted.is_some() && it.found.is_some())
    }

    pub(super) fn wrong_keys(&self) -> usize {
        self.wrong().count()
    }

    fn wrong(&self) -> impl Iterator<Item = (&Bytes, &Ending<'l, 'a>)> {
        self.by_key.iter().filter(|(_, ending)| !ending.is_right())
    }

    /// Whether the output could be the listed updates, merged in another way. `is_due` says that no
    /// more of it is to come.
    pub(super) fn may_be_merged(&self, reader: Reader<'l, 'a>, is_due: bool) -> bool {
        if !self.has_updates || self.keyless > 0 || is_due && self.wrong_keys() > 0 {
            return false;
        }
        // Merging leaves updates out, and never writes one twice.
        let mut counts: SortedMap<_, (usize, usize)> = SortedMap::new();
        let content = |it: Located<'_, '_>| (it.record.key, it.record.value);
        reader.listed().for_each(|it| counts.entry(content(it)).or_default().0 += 1);
        reader.outputs().for_each(|it| counts.entry(content(it)).or_default().1 += 1);
        reader.promise.allows_repeats
            || counts.values().all(|&(listed, found)| found <= listed.max(1))
    }

    pub(super) fn report(&self, evidence: &Evidence<'l, 'a>, report: &mut Report<'a>) {
        let promise = evidence.reader.promise;
        let Some((key, first)) = self.wrong().next() else { return };
        report.add(Kind::WrongValue, &promise.to_string(), || {
            let summary = format!(
                "{} ends on another value than {} for {}: \"{}\" is {}, and not {}",
                promise.output_names(),
                if promise.is_learned { "without faults" } else { "expected" },
                counted(self.wrong_keys(), "key"),
                preview(key),
                in_words(&first.found),
                in_words(&first.wanted),
            );
            let records =
                self.wrong().filter_map(|(key, it)| Some(it.found.as_ref()?.reference(key)));
            let batch = first.found.as_ref().and_then(|found| found.batch);
            let reread = evidence.first_reread(0..batch.map_or(u64::MAX, |it| it.stored.number));
            let is_unprotected =
                first.found.is_some() && batch.is_none_or(|it| !it.is_transactional());
            let story = batch.into_iter().flat_map(|batch| evidence.story(batch));
            Draft {
                blame: Blame::Application,
                summary,
                records: records.take(MAX_RECORDS).collect(),
                events: story.chain(reread).collect(),
                advice: match reread {
                    Some(_) if is_unprotected => advice::APPLIED_TWICE,
                    _ => advice::NONE,
                },
            }
        });
    }
}

impl Ending<'_, '_> {
    fn is_right(&self) -> bool {
        match (present(&self.wanted), present(&self.found)) {
            (Some(wanted), Some(found)) if wanted.has_value() && found.has_value() => {
                wanted.record.value == found.record.value
            }
            (wanted, found) => wanted.is_some() == found.is_some(),
        }
    }
}

/// A key that ends on a tombstone is as good as one that never came.
fn present<'r, 'l, 'a>(last: &'r Option<Located<'l, 'a>>) -> Option<&'r Located<'l, 'a>> {
    last.as_ref().filter(|it| !it.has_value() || it.record.value.is_some())
}

fn in_words(last: &Option<Located<'_, '_>>) -> String {
    match present(last) {
        Some(located) if located.has_value() => located.value_in_words(),
        Some(_) => "present".to_owned(),
        None => "absent".to_owned(),
    }
}
