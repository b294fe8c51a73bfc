//! Reading flat descriptions that people type, with errors that name the field at fault.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::text::suggest::nearest;

/// The fields that have not been taken yet.
#[derive(Debug)]
pub(crate) struct Fields {
    values: Map<String, Value>,
    /// Whether every value came as text, as on a command line, and may stand for a number.
    untyped: bool,
}

impl Fields {
    pub(crate) fn new(mut values: Map<String, Value>, known: &[&str]) -> Result<Self> {
        if let Some(name) = values.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Error::field(
                name,
                format!("no such field; the nearest is {:?}", nearest(name, known)),
            ));
        }
        values.retain(|_, value| !value.is_null());
        Ok(Self { values, untyped: false })
    }

    /// Reads a JSON object, or `name=value` pairs between commas.
    pub(crate) fn parse(text: &str, known: &[&str]) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim_start().starts_with(['{', '[']) {
            let object = serde_json::from_str(text);
            return Self::new(
                object.map_err(|error| Error::refused(format!("not a JSON object: {error}")))?,
                known,
            );
        }
        let mut values = Map::new();
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| Error::field(pair, "write it as name=value"))?;
            if values.insert(name.trim().to_owned(), value.trim().into()).is_some() {
                return Err(Error::field(name.trim(), "it is given twice"));
            }
        }
        Ok(Self { untyped: true, ..Self::new(values, known)? })
    }

    pub(crate) fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.values.remove(name) else { return Ok(None) };
        let typed = T::deserialize(&value).or_else(|error| match value.as_str() {
            Some(text) if self.untyped => serde_json::from_str(text).or(Err(error)),
            _ => Err(error),
        });
        typed.map(Some).map_err(|error| Error::field(name, error.to_string()))
    }

    pub(crate) fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::field(name, "it is missing"))
    }

    /// The one of `choices` whose label the field holds.
    pub(crate) fn choice<'a, T>(
        &mut self,
        name: &str,
        choices: &'a [T],
        label: impl Fn(&T) -> &str,
    ) -> Result<Option<&'a T>> {
        let Some(given) = self.optional::<String>(name)? else { return Ok(None) };
        choices.iter().find(|choice| label(choice) == given).map(Some).ok_or_else(|| {
            let nearest = nearest(&given, choices.iter().map(label));
            Error::field(name, format!("there is no {name} {given:?}; the nearest is {nearest:?}"))
        })
    }

    /// Refuses a field that is valid elsewhere, but was not taken for `purpose`.
    pub(crate) fn finish(self, purpose: &str) -> Result<()> {
        match self.values.keys().next() {
            Some(name) => Err(Error::field(name, format!("{purpose} does not take it"))),
            None => Ok(()),
        }
    }
}
