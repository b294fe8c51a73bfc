//! Requests and what was answered, one to a line.
//!
//! ```text
//! > Heartbeat 4 {"group_id":"$g"}     a request, with its version
//! < {"error_code":25}                 its answer
//! <7 {"generation_id":2}              the answer to step 7, which came only now
//! ```

use std::collections::BTreeMap;
use std::fmt;

#[cfg(test)]
use anyhow::{Context, Result};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    /// A request's name, or `Logs` for the records that the coordinators have written.
    pub(crate) api: String,
    pub(crate) version: i16,
    pub(crate) request: Value,
}

/// The answers that a step brought, by the number of the step that they answer.
pub(crate) type Answers = BTreeMap<usize, Value>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Transcript(pub(crate) Vec<(Step, Answers)>);

impl Transcript {
    pub(crate) fn steps(&self) -> Vec<Step> {
        self.0.iter().map(|(step, _)| step.clone()).collect()
    }

    pub(crate) fn first_difference(&self, other: &Self) -> Option<usize> {
        self.0.iter().zip(&other.0).position(|(ours, theirs)| ours != theirs)
    }

    /// Each request with each error code in its answer, or 0 if it has none.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = (String, i16)> {
        self.0.iter().flat_map(|(_, answers)| answers).flat_map(move |(&asked, answer)| {
            let mut codes = error_codes(answer);
            codes.extend(codes.is_empty().then_some(0));
            codes.into_iter().map(move |code| (self.0[asked].0.api.clone(), code))
        })
    }

    #[cfg(test)]
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut transcript = Self::default();
        for line in text.lines().filter(|line| line.starts_with(['>', '<'])) {
            let (mark, rest) = line.split_once(' ').context("a line has no content")?;
            if mark == ">" {
                let (api, rest) = rest.split_once(' ').context("a request has no version")?;
                let (version, request) = rest.split_once(' ').context("a request has no fields")?;
                let step = Step {
                    api: api.into(),
                    version: version.parse()?,
                    request: serde_json::from_str(request)?,
                };
                transcript.0.push((step, Answers::new()));
            } else {
                let latest = transcript.0.len().saturating_sub(1);
                let (_, answers) = transcript.0.last_mut().context("an answer comes first")?;
                answers.insert(mark[1..].parse().unwrap_or(latest), serde_json::from_str(rest)?);
            }
        }
        Ok(transcript)
    }
}

pub(crate) fn error_codes(value: &Value) -> Vec<i16> {
    match value {
        Value::Array(items) => items.iter().flat_map(error_codes).collect(),
        Value::Object(fields) => {
            let codes = fields.iter().flat_map(|(name, value)| match value.as_i64() {
                Some(code) if name.ends_with("error_code") => vec![code as i16],
                _ => error_codes(value),
            });
            codes.collect()
        }
        _ => Vec::new(),
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, (Step { api, version, request }, answers)) in self.0.iter().enumerate() {
            writeln!(f, "> {api} {version} {request}")?;
            for (&asked, answer) in answers {
                writeln!(
                    f,
                    "<{} {answer}",
                    if asked == number { String::new() } else { asked.to_string() }
                )?;
            }
        }
        Ok(())
    }
}
