//! A run's faults as data, so that they can be printed, saved, replayed and shrunk.

use std::fmt;
use std::str::FromStr;

use ktrial::Api;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::hazard::{Hazard, Variant};

/// The stored format's number. docs/explore.md describes the format.
const VERSION: u32 = 1;
const MAX_FAULTS: usize = 100;
/// Instances are numbered from 1, and a fault starts at most one more.
pub(crate) const FIRST_INSTANCE: usize = 1;

/// The faults of one run, and the variant of the input that they are tried on.
///
/// [`to_json`](Self::to_json) saves one and [`parse`](str::parse) reads it back, in this release and
/// in later ones. Printing one describes it in words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    version: u32,
    pub(crate) variant: Variant,
    /// At most this many of the generated records go to each topic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) records: Option<u32>,
    pub(crate) faults: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fault {
    pub(crate) trigger: Trigger,
    #[serde(rename = "action")]
    pub(crate) hazard: Hazard,
}

/// An instance's `nth` request of a kind, counted across its restarts. A fetch counts only if it
/// finds something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trigger {
    pub(crate) instance: usize,
    pub(crate) api: Api,
    pub(crate) nth: u64,
}

impl Schedule {
    pub(crate) fn new(variant: Variant, faults: impl IntoIterator<Item = Fault>) -> Self {
        Self { version: VERSION, variant, records: None, faults: faults.into_iter().collect() }
    }

    /// The same input, with other faults.
    pub(crate) fn with_faults(&self, faults: impl IntoIterator<Item = Fault>) -> Self {
        Self { records: self.records, ..Self::new(self.variant, faults) }
    }

    /// The text of a saved schedule.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    /// A short name, such as `kill_after:EndTxn:1`. For one fault, it is what `--only` takes.
    pub(crate) fn name(&self) -> String {
        let faults = self.faults.iter().map(Fault::name).collect::<Vec<_>>().join("+");
        match (self.variant, faults.is_empty()) {
            (Variant::Plain, true) => "none".to_owned(),
            (Variant::Plain, false) => faults,
            (variant, true) => variant.name().to_owned(),
            (variant, false) => format!("{}:{faults}", variant.name()),
        }
    }

    /// How many times its faults have the worker started, counting the first.
    pub(crate) fn starts(&self) -> u32 {
        1 + self.faults.iter().filter(|fault| fault.hazard.starts_a_process()).count() as u32
    }

    /// Whether it would be read back if it were saved.
    pub(crate) fn is_sound(&self) -> bool {
        self.check().is_ok()
    }

    fn check(&self) -> Result<(), String> {
        if self.faults.len() > MAX_FAULTS {
            return Err(format!("it has more than {MAX_FAULTS} faults"));
        }
        for Fault { trigger: Trigger { instance, api, nth }, hazard } in &self.faults {
            if !(FIRST_INSTANCE..=self.faults.len()).contains(instance) {
                return Err(format!("its faults start no instance {instance}; the first is 1"));
            }
            if *nth == 0 {
                return Err("requests are counted from 1".to_owned());
            }
            if !hazard.is_possible_at(*api) {
                return Err(format!("{} cannot happen at {api}", hazard.name()));
            }
        }
        Ok(())
    }
}

impl Fault {
    fn name(&self) -> String {
        let Trigger { instance, api, nth } = self.trigger;
        let name = format!("{}:{api}:{nth}", self.hazard.name());
        if instance == FIRST_INSTANCE { name } else { format!("{name}@{instance}") }
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Heading {
            version: u32,
        }

        let invalid = |problem: String| Error::Invalid(format!("not a saved schedule: {problem}"));
        // Windows tools start a saved file with a byte order mark.
        let text = text.trim_start_matches('\u{feff}');
        let Heading { version } =
            serde_json::from_str(text).map_err(|it| invalid(it.to_string()))?;
        if version != VERSION {
            return Err(Error::Invalid(format!(
                "the schedule has version {version}, and this release reads {VERSION}; upgrade ktrial"
            )));
        }
        let schedule: Self = serde_json::from_str(text).map_err(|it| invalid(it.to_string()))?;
        schedule.check().map_err(invalid)?;
        Ok(schedule)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: Vec<_> = self.faults.iter().map(Fault::to_string).collect();
        f.write_str(&if faults.is_empty() { "no fault".into() } else { faults.join("; then ") })?;
        if let Some(variant) = self.variant.describe() {
            write!(f, ", {variant}")?;
        }
        match self.records {
            Some(records) => write!(f, ", with the input cut to {records} records"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Trigger { instance, api, nth } = self.trigger;
        let step = match instance {
            FIRST_INSTANCE => format!("{api} #{nth}"),
            _ => format!("{api} #{nth} of instance {instance}"),
        };
        f.write_str(&self.hazard.describe(api, &step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../tests/samples/schedule-version-1.json");

    fn refusal(text: &str) -> String {
        text.parse::<Schedule>().unwrap_err().to_string()
    }

    #[test]
    fn version_1_opens_and_is_written_back_the_same() {
        let schedule: Schedule = STORED.parse().unwrap();

        assert_eq!(schedule.name(), "three_partitions:zombie:Fetch:2+kill_after:EndTxn:1@2");
        assert_eq!(schedule.records, Some(6));
        assert_eq!(schedule.to_json(), STORED);
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}{}", STORED.replace('\n', "\r\n"));

        assert_eq!(saved.parse::<Schedule>().unwrap(), STORED.parse().unwrap());
    }

    #[test]
    fn a_refusal_names_its_cause() {
        assert!(refusal(r#"{"version": 2, "steps": []}"#).contains("upgrade ktrial"));
        assert!(refusal(&STORED.replace("zombie", "late_markers")).contains("cannot happen at"));
        assert!(refusal(&STORED.replace("zombie", "vampire")).contains("kill_after"));
        assert!(refusal(&STORED.replace(r#"instance": 2"#, r#"instance": 9"#)).contains("no inst"));
    }
}
