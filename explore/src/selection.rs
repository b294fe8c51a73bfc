//! Choosing faults by name, as `--only` and `--skip` do.

use std::str::FromStr;

use ktrial::Api;

use crate::error::{Error, Result};
use crate::hazard::{Family, Hazard, Variant};
use crate::schedule::Fault;

/// Names some faults: `KIND:API:NTH`, such as `kill_after:EndTxn:1`, or any of those parts.
///
/// A family, such as `stalls`, or a variant of the input, such as `three_partitions`, may be a part
/// too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    family: Option<Family>,
    variant: Option<Variant>,
    hazard: Option<Hazard>,
    api: Option<Api>,
    nth: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    pub(crate) only: Vec<Pattern>,
    pub(crate) skip: Vec<Pattern>,
}

/// A fault that could be planned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub(crate) fault: Fault,
    pub(crate) variant: Variant,
    /// Whether this is the variant on which its hazard is tried first of all.
    pub(crate) is_at_home: bool,
    /// Whether it is tried when no pattern says what to try.
    pub(crate) is_default: bool,
    /// Whether it stands for a class of like requests, as its first, middle or last.
    pub(crate) is_sample: bool,
}

impl Selection {
    pub(crate) fn admits(&self, candidate: Candidate) -> bool {
        let Candidate { fault, variant, is_at_home, is_default, is_sample } = candidate;
        let asks_for = |pattern: &Pattern| {
            let is_in_reach = match pattern.hazard.is_some() || pattern.api.is_some() {
                true => is_sample || pattern.nth.is_some(),
                false => is_default,
            };
            pattern.matches(variant, fault)
                && is_in_reach
                && (is_at_home || pattern.names_variant(variant))
        };
        let is_wanted =
            if self.only.is_empty() { is_default } else { self.only.iter().any(asks_for) };
        is_wanted && !self.skips(variant, fault)
    }

    pub(crate) fn skips(&self, variant: Variant, fault: Fault) -> bool {
        self.skip.iter().any(|pattern| pattern.matches(variant, fault))
    }

    pub(crate) fn admits_depth(&self) -> bool {
        self.only.is_empty() && self.skip.iter().all(|it| it.family != Some(Family::Depth))
    }

    /// Whether a variant is worth its run without faults. `is_home_to` tells its own hazards.
    pub(crate) fn admits_variant(
        &self,
        variant: Variant,
        is_home_to: impl Fn(Hazard) -> bool,
    ) -> bool {
        let names_whole_variant = |pattern: &Pattern| {
            pattern.names_variant(variant) && pattern.hazard.is_none() && pattern.api.is_none()
        };
        let asks_for = |pattern: &Pattern| {
            let names_hazard = |&hazard: &Hazard| {
                pattern.hazard == Some(hazard) || pattern.family == Some(hazard.family())
            };
            pattern.names_variant(variant)
                || Hazard::ALL.iter().any(|hazard| is_home_to(*hazard) && names_hazard(hazard))
        };
        (self.only.is_empty() || self.only.iter().any(asks_for))
            && !self.skip.iter().any(names_whole_variant)
    }
}

impl Pattern {
    fn matches(self, variant: Variant, Fault { trigger, hazard }: Fault) -> bool {
        self.family.is_none_or(|it| it == hazard.family() || Some(it) == family_of(variant))
            && self.variant.is_none_or(|it| it == variant)
            && self.hazard.is_none_or(|it| it == hazard)
            && self.api.is_none_or(|it| it == trigger.api)
            && self.nth.is_none_or(|it| it == trigger.nth)
    }

    fn names_variant(self, variant: Variant) -> bool {
        self.variant == Some(variant) || self.family.is_some() && self.family == family_of(variant)
    }
}

fn family_of(variant: Variant) -> Option<Family> {
    match variant {
        Variant::Plain => None,
        Variant::ThreeBrokers => Some(Family::Cluster),
        _ => Some(Family::Input),
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut pattern = Self::default();
        for part in text.split(':') {
            let is_repeated = if let Some(hazard) = Hazard::named(part) {
                pattern.hazard.replace(hazard).is_some()
            } else if let Some(family) = Family::named(part) {
                pattern.family.replace(family).is_some()
            } else if let Some(variant) = Variant::named(part) {
                pattern.variant.replace(variant).is_some()
            } else if let Ok(api) = serde_json::from_value(part.into()) {
                pattern.api.replace(api).is_some()
            } else if let Ok(nth @ 1..) = part.parse() {
                pattern.nth.replace(nth).is_some()
            } else {
                let hazards = Hazard::ALL.iter().map(|it| it.name());
                let families = Family::ALL.iter().map(|it| it.name());
                let variants = Variant::ALL.iter().map(|it| it.name());
                let names: Vec<_> = hazards.chain(families).chain(variants).collect();
                return Err(Error::Invalid(format!(
                    "{part:?} is not a request such as EndTxn, a count from 1, or one of {}",
                    names.join(", ")
                )));
            };
            if is_repeated {
                let advice = "give each part at most once, as in kill_after:EndTxn:1";
                return Err(Error::Invalid(advice.to_owned()));
            }
        }
        Ok(pattern)
    }
}
