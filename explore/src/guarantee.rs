//! What a worker says that it delivers.

use std::collections::BTreeMap;
use std::sync::Arc;

use ktrial::harness::List;
use ktrial::{Identity, Promise, Row};

use crate::records::Records;

/// What some outputs hold, by their names.
pub(crate) type Contents = BTreeMap<String, Arc<[Row]>>;

/// A guarantee to put on trial. An output is a topic, or a [sink](crate::Exploration::sink).
///
/// With an [`input`](Self::input), each of its records must yield one record of the output. Without
/// one, the output must hold what you [`expect`](Self::expect), or else what it held in the run without
/// faults. That suits a filter, a fan-out or a producer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "pass it to `Exploration::guarantee`"]
pub struct Guarantee {
    kind: Kind,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
    expected: Vec<List>,
    identity: Identity,
    pub(crate) group: Option<String>,
    pub(crate) is_ordered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    ExactlyOnce,
    AtLeastOnce,
    FinalValues,
}

impl Guarantee {
    /// No record of `output` is lost, and none is repeated.
    pub fn exactly_once(output: impl Into<String>) -> Self {
        Self {
            kind: Kind::ExactlyOnce,
            inputs: Vec::new(),
            outputs: vec![output.into()],
            expected: Vec::new(),
            identity: Identity::key(),
            group: None,
            is_ordered: false,
        }
    }

    /// No record of `output` is lost.
    pub fn at_least_once(output: impl Into<String>) -> Self {
        Self { kind: Kind::AtLeastOnce, ..Self::exactly_once(output) }
    }

    /// Each key of `output` ends on the right value, whatever it held on the way. This suits an
    /// aggregate. It takes no input.
    pub fn final_values(output: impl Into<String>) -> Self {
        Self { kind: Kind::FinalValues, ..Self::exactly_once(output) }
    }

    /// Adds a topic whose records the output answers one for one.
    pub fn input(mut self, topic: impl Into<String>) -> Self {
        self.inputs.push(topic.into());
        self
    }

    /// Adds an output that may get a record in place of the others, such as a dead-letter topic.
    pub fn or_output(mut self, output: impl Into<String>) -> Self {
        self.outputs.push(output.into());
        self
    }

    /// Says what the output that was named last must hold. Values are compared where they are given.
    /// Every output then needs its records, and the guarantee takes no input.
    pub fn expect(mut self, records: &Records) -> Self {
        let output = self.outputs.last().cloned().unwrap_or_default();
        self.expected.push(List { output, rows: records.to_rows() });
        self
    }

    /// Also guarantees that outputs which share an input partition and an output partition first
    /// appear in the order of their inputs.
    pub fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    /// Matches records by this, not by their keys.
    pub fn by(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// Names the group whose offsets say which input is done with, if several read it.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    pub(crate) fn reads(&self, topic: &str) -> bool {
        self.inputs.iter().any(|input| input == topic)
    }

    pub(crate) fn writes(&self, name: &str) -> bool {
        self.outputs.iter().any(|output| output == name)
    }

    /// Whether the input alone says what the output must hold.
    pub(crate) fn is_paired(&self) -> bool {
        !self.inputs.is_empty()
    }

    pub(crate) fn has_expected_records(&self) -> bool {
        !self.expected.is_empty()
    }
}

/// What the `ktrial` command shares with this crate. It may change in any release.
#[doc(hidden)]
impl Guarantee {
    /// Its inputs and outputs.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().chain(&self.outputs).map(String::as_str)
    }

    /// Whether only a run without faults can say what the output must hold.
    pub fn is_learned(&self) -> bool {
        !self.is_paired() && !self.has_expected_records()
    }

    /// Whether a sink may start with rows in it, as a table of balances does.
    pub fn lets_sink_start_full(guarantees: &[Self], sink: &str) -> bool {
        guarantees.iter().filter(|it| it.writes(sink)).all(|it| it.kind == Kind::FinalValues)
    }

    /// Refuses one that contradicts itself.
    pub fn check(&self) -> crate::Result<()> {
        let problem = if self.is_paired() && self.kind == Kind::FinalValues {
            "a guarantee of final values takes no input"
        } else if self.is_paired() && self.has_expected_records() {
            "a guarantee takes an input or expected records; make one for each"
        } else if self.has_expected_records() && self.expected.len() != self.outputs.len() {
            "expect records of each of a guarantee's outputs once, or of none"
        } else {
            return Ok(self.promise(&Contents::new(), None).check()?);
        };
        Err(crate::Error::Invalid(problem.to_owned()))
    }

    /// `without_faults` is what the outputs held in such a run, and `usual` the part of it whose
    /// values are not known to vary.
    pub fn promise(&self, without_faults: &Contents, usual: Option<&Contents>) -> Promise {
        let lists = |contents: &Contents| {
            let rows = |output| contents.get(output).cloned().unwrap_or_default();
            self.outputs.iter().map(|it| List { output: it.clone(), rows: rows(it) }).collect()
        };
        let mut promise = match (&self.inputs[..], &self.outputs[..]) {
            ([input, inputs @ ..], [output, outputs @ ..]) => {
                let promise = Promise::exactly_once(input, output);
                outputs.iter().fold(inputs.iter().fold(promise, Promise::also_from), Promise::or_to)
            }
            _ if self.is_learned() => Promise::listing(lists(without_faults)).learned(),
            _ => Promise::listing(self.expected.clone()).with_listed_values(),
        };
        let has_free_values = !self.has_expected_records() && self.identity != Identity::value();
        if let Some(usual) = usual.filter(|_| has_free_values) {
            promise = promise.with_usual_values(lists(usual));
        }
        promise = match self.kind {
            Kind::ExactlyOnce => promise,
            Kind::AtLeastOnce => promise.allowing_repeats(),
            Kind::FinalValues => promise.by_final_values(),
        };
        if self.is_ordered {
            promise = promise.ordered();
        }
        self.group.iter().fold(promise.by(self.identity.clone()), Promise::group)
    }
}
