//! What a test has told the verdict, beside what the history shows.

use ktrial_wire::sorted::SortedMap;

use super::promise::Promise;
use super::row::Sinks;

#[derive(Clone, Debug, Default)]
pub(crate) struct Claims {
    pub(super) promises: Vec<Promise>,
    /// The indexes of the promises that have each output.
    by_output: SortedMap<String, Vec<usize>>,
    pub(crate) sinks: Sinks,
}

impl Claims {
    /// Does nothing if the promise has been made before.
    pub(crate) fn add(&mut self, promise: Promise) {
        if self.sharing_an_output(&promise).any(|known| *known == promise) {
            return;
        }
        for output in &promise.outputs {
            self.by_output.entry(output.clone()).or_default().push(self.promises.len());
        }
        self.promises.push(promise);
    }

    /// The inputs of other promises that have one of this one's outputs, as when two topics are
    /// merged into one.
    pub(super) fn other_inputs<'c>(
        &'c self,
        promise: &'c Promise,
    ) -> impl Iterator<Item = &'c str> {
        let sharers = self.sharing_an_output(promise).filter(|_| !promise.is_listed());
        let inputs = sharers.flat_map(|other| &other.inputs);
        inputs.filter(|input| !promise.inputs.contains(input)).map(String::as_str)
    }

    fn sharing_an_output<'c>(&'c self, promise: &'c Promise) -> impl Iterator<Item = &'c Promise> {
        let indexes = promise.outputs.iter().filter_map(|output| self.by_output.get(output));
        indexes.flatten().map(|&index| &self.promises[index])
    }
}
