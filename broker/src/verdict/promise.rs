//! What an application says that it delivers.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;
use std::sync::Arc;

use super::identity::Identity;
use super::record::Record;
use super::row::{List, Row};
use crate::core::log::check_topic_name;
use crate::error::{Error, Result};
use crate::text::fields::Fields;

/// A delivery guarantee for [`Cluster::verdict`](crate::Cluster::verdict) to check.
///
/// ```
/// use ktrial::{Identity, Promise};
///
/// let promise = Promise::exactly_once("orders", "invoices").by(Identity::header("order"));
/// assert_eq!(promise, "exactly_once=orders:invoices,by=header:order".parse()?);
/// # Ok::<(), ktrial::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a promise is not checked until it is passed to `Cluster::promise`"]
pub struct Promise {
    pub(super) allows_repeats: bool,
    /// Empty if the promise lists its records.
    pub(super) inputs: Vec<String>,
    pub(super) listed: Vec<List>,
    /// Topics, or sinks.
    pub(super) outputs: Vec<String>,
    pub(super) identity: Identity,
    pub(super) group: Option<String>,
    pub(super) is_ordered: bool,
    pub(super) values: Values,
    /// Whether the listed records are what another run wrote, and not the user's own word.
    pub(super) is_learned: bool,
    pub(super) decoder: Option<Decoder>,
}

/// What is asked of the outputs' values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Values {
    Nothing,
    /// A value other than these earns a warning.
    Usual(Vec<List>),
    /// Each is that of its listed record.
    Listed,
    /// Each key ends on its last listed value. Nothing else is asked of the output.
    Final,
}

type Decode = dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync;

#[derive(Clone)]
pub(super) struct Decoder(pub(super) Arc<Decode>);

impl Promise {
    /// Each committed record of `input` yields one committed record of `output`, with the same key.
    pub fn exactly_once(input: impl Into<String>, output: impl Into<String>) -> Self {
        Self::to(vec![output.into()]).also_from(input)
    }

    /// Like [`exactly_once`](Self::exactly_once), but a record may be repeated.
    pub fn at_least_once(input: impl Into<String>, output: impl Into<String>) -> Self {
        Self::exactly_once(input, output).allowing_repeats()
    }

    /// `output` comes to hold these records, once each, and no others. This suits a filter or a
    /// fan-out: give it what a run without faults wrote.
    pub fn exactly(records: &[Record], output: impl Into<String>) -> Self {
        let rows = records.iter().cloned().map(Row::from).collect();
        Self::listing(vec![List { output: output.into(), rows }])
    }

    /// Like [`exactly`](Self::exactly), but a record may be repeated.
    pub fn at_least(records: &[Record], output: impl Into<String>) -> Self {
        Self::exactly(records, output).allowing_repeats()
    }

    /// Each key of `output` ends on the last value that these records give it, whatever it held on
    /// the way. This suits an aggregate. A key that ends on a tombstone is the same as one that is absent.
    pub fn final_values(
        records: impl IntoIterator<Item: Into<Row>>,
        output: impl Into<String>,
    ) -> Self {
        let rows = records.into_iter().map(Into::into).collect();
        Self::listing(vec![List { output: output.into(), rows }]).by_final_values()
    }

    /// Adds an input, whose records are owed an output too.
    pub fn also_from(mut self, input: impl Into<String>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Adds an output that may get a record in place of the others, such as a dead-letter topic.
    pub fn or_to(mut self, output: impl Into<String>) -> Self {
        self.outputs.push(output.into());
        self
    }

    /// Also promises that outputs which share an input partition and an output partition first
    /// appear in the order of their inputs.
    pub fn ordered(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    /// Matches records by this, not by their keys.
    pub fn by(self, identity: Identity) -> Self {
        Self { identity, ..self }
    }

    /// Names the group whose offsets say which input is done with. Otherwise that is each group
    /// that commits in a transaction with the output or, failing those, each that commits at all.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    fn to(outputs: Vec<String>) -> Self {
        Self {
            allows_repeats: false,
            inputs: Vec::new(),
            listed: Vec::new(),
            outputs,
            identity: Identity::key(),
            group: None,
            is_ordered: false,
            values: Values::Nothing,
            is_learned: false,
            decoder: None,
        }
    }

    pub(super) fn is_listed(&self) -> bool {
        self.inputs.is_empty()
    }

    /// Whether it looks at its outputs' values themselves, and not only at which are equal.
    pub(super) fn reads_values(&self) -> bool {
        self.values != Values::Nothing || self.is_learned
    }

    pub(super) fn has_output(&self, name: &str) -> bool {
        self.outputs.iter().any(|output| output == name)
    }

    pub(super) fn input_names(&self) -> String {
        self.inputs.join(" and ")
    }

    pub(super) fn output_names(&self) -> String {
        self.outputs.join(" or ")
    }

    /// Refuses a promise that nothing could break, or nothing keep.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let field = if self.allows_repeats { "at_least_once" } else { "exactly_once" };
        let refuse = |problem: &str| Err(Error::field(field, problem));
        let mut names: Vec<_> = self.inputs.iter().chain(&self.outputs).collect();
        for name in &names {
            check_topic_name(name)
                .map_err(|refusal| Error::field(field, refusal.message.unwrap_or_default()))?;
        }
        names.sort();
        if names.windows(2).any(|pair| pair[0] == pair[1]) {
            return refuse("the inputs and the outputs must be different topics");
        }
        if !self.inputs.is_empty() && !self.listed.is_empty() {
            return refuse("a promise that lists its records has no input");
        }
        if self.values == Values::Final && (self.is_ordered || self.identity != Identity::key()) {
            return refuse("final values are matched by key, and have no order");
        }
        self.identity.check()
    }
}

/// What ktrial's own search builds its promises from. This is not a stable API.
#[doc(hidden)]
impl Promise {
    /// Between them, the outputs hold the listed records.
    pub fn listing(listed: Vec<List>) -> Self {
        let outputs = listed.iter().map(|list| list.output.clone()).collect();
        Self { listed, ..Self::to(outputs) }
    }

    /// Lets a record be repeated.
    pub fn allowing_repeats(self) -> Self {
        Self { allows_repeats: true, ..self }
    }

    /// Says that the listed records are what a run without faults wrote.
    pub fn learned(self) -> Self {
        Self { is_learned: true, ..self }
    }

    /// Holds each output to the value of its listed record.
    pub fn with_listed_values(self) -> Self {
        Self { values: Values::Listed, ..self }
    }

    /// Warns of an output whose identity has other values in these lists.
    pub fn with_usual_values(self, usual: Vec<List>) -> Self {
        Self { values: Values::Usual(usual), ..self }
    }

    /// Asks only where each listed key ends up.
    pub fn by_final_values(self) -> Self {
        Self { values: Values::Final, ..self }
    }

    /// Reads each key and value as what `decode` makes of it, where that is anything.
    pub fn decoding(
        self,
        decode: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        Self { decoder: Some(Decoder(Arc::new(decode))), ..self }
    }
}

/// Reads a JSON object or `name=value` pairs: `exactly_once` or `at_least_once` as `IN:OUT`, and
/// optionally `by`, `group` and `ordered`. In JSON, either side may name several between commas.
impl FromStr for Promise {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = ["exactly_once", "at_least_once", "by", "group", "ordered"];
        let mut fields = Fields::parse(text, &known)?;
        let (field, topics): (_, String) = match fields.optional("at_least_once")? {
            Some(topics) => ("at_least_once", topics),
            None => ("exactly_once", fields.required("exactly_once")?),
        };
        let (inputs, outputs) = topics
            .split_once(':')
            .ok_or_else(|| Error::field(field, "name two topics, as in orders:invoices"))?;
        let names = |side: &str| side.split(',').map(|name| name.trim().to_owned()).collect();
        let promise = Self {
            allows_repeats: field == "at_least_once",
            inputs: names(inputs),
            identity: fields
                .optional::<String>("by")?
                .map_or(Ok(Identity::key()), |by| by.parse())?,
            group: fields.optional("group")?,
            is_ordered: fields.optional("ordered")?.unwrap_or(false),
            ..Self::to(names(outputs))
        };
        fields.finish("an at-least-once promise")?;
        promise.check().map(|()| promise)
    }
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.values == Values::Final {
            return write!(f, "final values of {}", self.output_names());
        }
        f.write_str(if self.allows_repeats { "at-least-once" } else { "exactly-once" })?;
        if !self.is_listed() {
            write!(f, " from {}", self.input_names())?;
        }
        write!(f, " to {}, by {}", self.output_names(), self.identity)?;
        if self.values == Values::Listed {
            f.write_str(", as expected")?;
        }
        if self.is_ordered { f.write_str(", in order") } else { Ok(()) }
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Decoder")
    }
}

/// A decoder says how records are read, and not what is promised of them.
impl PartialEq for Decoder {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Decoder {}

/// A promise may be used inside `catch_unwind`, and decoding changes nothing that a panic could spoil.
impl UnwindSafe for Decoder {}
impl RefUnwindSafe for Decoder {}
