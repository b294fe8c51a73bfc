//! What the contents of records show where several inputs share an identity.
//!
//! Counting alone would let a loss and a duplicate cancel out.

use ktrial_wire::sorted::SortedMap;

use super::matching::{Input, LogRecord, SameIdentity};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pairing {
    /// There is one input, or each has an output with its content.
    Exact,
    /// The outputs differ from the inputs, so only their number is known to be right.
    Unverified,
    /// The outputs look as they would if one input had been lost and another repeated.
    Suspect,
}

/// How often each hash occurs.
type Counts = SortedMap<u64, usize>;

fn counts(hashes: impl Iterator<Item = u64>) -> Counts {
    let mut counts = Counts::new();
    hashes.for_each(|hash| *counts.entry(hash).or_default() += 1);
    counts
}

/// How many of `wanted` are not among `found`.
fn shortfall(wanted: &Counts, found: &Counts) -> usize {
    wanted.iter().map(|(hash, count)| count.saturating_sub(*found.get(hash).unwrap_or(&0))).sum()
}

/// The values of an identity's inputs and outputs.
struct Values {
    inputs: Counts,
    outputs: Counts,
}

impl Values {
    fn of(same: &SameIdentity<'_, '_>) -> Self {
        Self {
            inputs: counts(same.readable_inputs().map(|input| input.content.value)),
            outputs: counts(same.output_contents().map(|content| content.value)),
        }
    }

    /// Whether each output has the value of an input, as when the application copies records.
    fn are_copied(&self) -> bool {
        self.outputs.keys().all(|value| self.inputs.contains_key(value))
    }
}

/// Whether each output has the value of an input, so that the values tell which is whose.
pub(super) fn are_copied(same: &SameIdentity<'_, '_>) -> bool {
    Values::of(same).are_copied()
}

/// For an identity that has enough outputs.
pub(super) fn pairing(same: &SameIdentity<'_, '_>) -> Pairing {
    if same.readable_inputs().nth(1).is_none() {
        return Pairing::Exact;
    }
    let values = Values::of(same);
    let inputs = counts(same.readable_inputs().map(|input| input.content.whole));
    let outputs = counts(same.output_contents().map(|content| content.whole));
    let values_pair_off = shortfall(&values.inputs, &values.outputs) == 0;
    // Inputs that are all alike can stand in for each other.
    let all_alike = inputs.len() == 1 && outputs.len() == 1;
    if all_alike
        || shortfall(&inputs, &outputs) == 0
        || (values_pair_off && values.inputs.len() == inputs.len())
    {
        Pairing::Exact
    } else if outputs.len() < inputs.len() || (values.are_copied() && !values_pair_off) {
        Pairing::Suspect
    } else {
        Pairing::Unverified
    }
}

/// How many inputs have not been copied, where the outputs are all copies.
pub(super) fn uncopied(same: &SameIdentity<'_, '_>) -> usize {
    if same.inputs.len() < 2 {
        return 0;
    }
    let values = Values::of(same);
    if values.are_copied() { shortfall(&values.inputs, &values.outputs) } else { 0 }
}

/// An input that has no output, if the contents tell which.
pub(super) fn input_without_output<'s, 'l, 'a>(
    same: &'s SameIdentity<'l, 'a>,
) -> Option<&'s Input<'l, 'a>> {
    let values = Values::of(same);
    let is_absent = |input: &&Input<'_, '_>| !values.outputs.contains_key(&input.content.value);
    same.readable_inputs().find(is_absent).filter(|_| values.are_copied())
}

/// Two outputs of one input, oldest first, and that input, if the contents tell which.
pub(super) fn repeated_output<'s, 'l, 'a>(
    same: &'s SameIdentity<'l, 'a>,
) -> Option<(&'s Input<'l, 'a>, [&'s LogRecord<'l, 'a>; 2])> {
    if let ([input], [first, second, ..]) = (&same.inputs[..], &same.outputs[..]) {
        return Some((input, [first, second]));
    }
    let values = Values::of(same);
    let input = same.readable_inputs().find(|input| {
        let value = &input.content.value;
        values.inputs.get(value) == Some(&1) && values.outputs.get(value) > Some(&1)
    })?;
    let mut copies =
        same.outputs.iter().filter(|output| output.content.value == input.content.value);
    Some((input, [copies.next()?, copies.next()?])).filter(|_| values.are_copied())
}

/// How many outputs have the value of an uncommitted input that was fetched as such, and of no
/// committed one.
pub(super) fn copies_of_uncommitted(same: &SameIdentity<'_, '_>) -> usize {
    let fetched =
        same.uncommitted_inputs.iter().filter(|input| input.batch.read_uncommitted.is_some());
    let uncommitted = counts(fetched.map(|input| input.content.value));
    if uncommitted.is_empty() {
        return 0;
    }
    let values = Values::of(same);
    let is_copy =
        |value: &u64| uncommitted.contains_key(value) && !values.inputs.contains_key(value);
    values.outputs.iter().filter(|(value, _)| is_copy(value)).map(|(_, count)| count).sum()
}
