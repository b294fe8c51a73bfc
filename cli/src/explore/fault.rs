//! The faults that `explore` tries, and how the command line names them.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use ktrial::{Api, Rule};

/// The `nth` request of its kind in a run. Fetches count only if they find something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub(super) api: Api,
    pub(super) nth: u64,
}

/// In the order that they are tried, which puts first those that expose the commonest mistakes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(super) enum Kind {
    KillAfter,
    AbortableError,
    KillBefore,
    Timeout,
    Evict,
    DropResponse,
    ErrorAfterApply,
    DropRequest,
    RetriableError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) step: Step,
}

impl Kind {
    /// The error that this kind of fault gives a request, if Kafka has one to give.
    pub(super) fn error_for(self, api: Api) -> Option<&'static str> {
        use Api::*;

        match (self, api) {
            (Self::AbortableError, TxnOffsetCommit) => Some("UNKNOWN_MEMBER_ID"),
            // What Kafka answers when a write's replication is slow, and may yet succeed.
            (Self::ErrorAfterApply, Produce) => Some("REQUEST_TIMED_OUT"),
            (Self::ErrorAfterApply, OffsetCommit | TxnOffsetCommit | EndTxn) => {
                Some("COORDINATOR_NOT_AVAILABLE")
            }
            (Self::RetriableError, Produce | Fetch | ListOffsets) => Some("NOT_LEADER_OR_FOLLOWER"),
            (Self::RetriableError, FindCoordinator) => Some("COORDINATOR_NOT_AVAILABLE"),
            (
                Self::RetriableError,
                JoinGroup | SyncGroup | OffsetFetch | OffsetCommit | InitProducerId
                | AddPartitionsToTxn | AddOffsetsToTxn | TxnOffsetCommit | EndTxn,
            ) => Some("NOT_COORDINATOR"),
            _ => None,
        }
    }
}

impl Fault {
    /// A fault that is more than a rule holds its request, for the run to do the rest.
    pub(super) fn rule(self) -> Rule {
        let Step { api, nth } = self.step;
        let rule = match (self.kind, self.kind.error_for(api)) {
            (Kind::ErrorAfterApply, Some(error)) => Rule::error_after_apply(error),
            (_, Some(error)) => Rule::error(error),
            (Kind::DropRequest, _) => Rule::drop_request(),
            (Kind::DropResponse, _) => Rule::drop_response(),
            _ => Rule::hold(),
        };
        let rule = rule.api(api).nth(nth);
        if api == Api::Fetch { rule.nonempty() } else { rule }
    }

    /// What `--only` takes to choose this fault alone.
    pub(super) fn name(self) -> String {
        format!("{}:{}:{}", self.kind, self.step.api, self.step.nth)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.api, self.nth)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (step, error) = (self.step, self.kind.error_for(self.step.api).unwrap_or_default());
        match self.kind {
            Kind::KillBefore => write!(f, "killed before {step} was applied"),
            Kind::KillAfter => write!(f, "killed after {step} was applied"),
            Kind::DropRequest => write!(f, "{step} was lost"),
            Kind::DropResponse => write!(f, "{step} was applied, and its response lost"),
            Kind::RetriableError | Kind::AbortableError => write!(f, "{step} failed with {error}"),
            Kind::ErrorAfterApply => write!(f, "{step} was applied, and answered with {error}"),
            Kind::Timeout => write!(f, "the transaction timed out before {step}"),
            Kind::Evict => write!(f, "evicted from its group before {step}"),
        }
    }
}

/// Chooses faults: `KIND:API:NTH`, or any of those parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Pattern {
    kind: Option<Kind>,
    api: Option<Api>,
    nth: Option<u64>,
}

impl Pattern {
    pub(super) fn matches(self, fault: Fault) -> bool {
        self.kind.is_none_or(|kind| kind == fault.kind)
            && self.api.is_none_or(|api| api == fault.step.api)
            && self.nth.is_none_or(|nth| nth == fault.step.nth)
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut pattern = Self::default();
        for part in text.split(':') {
            let repeated = if let Ok(kind) = Kind::from_str(part, false) {
                pattern.kind.replace(kind).is_some()
            } else if let Ok(api) = serde_json::from_value(part.into()) {
                pattern.api.replace(api).is_some()
            } else if let Ok(nth @ 1..) = part.parse() {
                pattern.nth.replace(nth).is_some()
            } else {
                let kinds: Vec<_> = Kind::value_variants().iter().map(Kind::to_string).collect();
                return Err(format!(
                    "{part:?} is not a request such as EndTxn, a count from 1, or one of {}",
                    kinds.join(", ")
                ));
            };
            if repeated {
                return Err("give each part at most once, as in kill_after:EndTxn:1".to_owned());
            }
        }
        Ok(pattern)
    }
}
