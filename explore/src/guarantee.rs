//! What a worker says that it delivers.

use ktrial::{Identity, Promise, Record};

/// A delivery guarantee to put on trial.
///
/// With an [`input`](Self::input), each of its records must yield one record of the output. Without
/// one, the output must hold what it held in the run without faults, which suits a filter or a
/// fan-out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "pass it to `Exploration::guarantee`"]
pub struct Guarantee {
    pub(crate) allows_repeats: bool,
    pub(crate) input: Option<String>,
    pub(crate) output: String,
    identity: Identity,
    pub(crate) group: Option<String>,
}

impl Guarantee {
    /// No record of the topic `output` is lost, and none is repeated.
    pub fn exactly_once(output: impl Into<String>) -> Self {
        Self {
            allows_repeats: false,
            input: None,
            output: output.into(),
            identity: Identity::key(),
            group: None,
        }
    }

    /// No record of the topic `output` is lost.
    pub fn at_least_once(output: impl Into<String>) -> Self {
        Self { allows_repeats: true, ..Self::exactly_once(output) }
    }

    /// Names the topic whose records the output answers one for one.
    pub fn input(self, topic: impl Into<String>) -> Self {
        Self { input: Some(topic.into()), ..self }
    }

    /// Matches records by this, not by their keys.
    pub fn by(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// Names the group whose offsets say which input is done with, if several read it.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// The topics that it names.
    #[doc(hidden)]
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.input.iter().chain([&self.output]).map(String::as_str)
    }

    /// `without_faults` is what the output must hold if no input is named.
    #[doc(hidden)]
    pub fn promise(&self, without_faults: &[Record]) -> Promise {
        let output = &self.output;
        let promise = match (&self.input, self.allows_repeats) {
            (Some(input), false) => Promise::exactly_once(input, output),
            (Some(input), true) => Promise::at_least_once(input, output),
            (None, false) => Promise::exactly(without_faults, output),
            (None, true) => Promise::at_least(without_faults, output),
        };
        let promise = promise.by(self.identity.clone());
        match &self.group {
            Some(group) => promise.group(group),
            None => promise,
        }
    }
}
