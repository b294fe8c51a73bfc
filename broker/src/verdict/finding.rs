//! One thing that went wrong, or could have.

use serde::Serialize;

use super::kind::{Kind, Severity};
use crate::history::Step;

/// Something that the history shows, with its evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was found.
    pub kind: Kind,
    /// Whether data was harmed.
    pub severity: Severity,
    /// Who would have to change for it not to happen.
    pub blame: Blame,
    /// What happened, in one sentence.
    pub summary: String,
    /// The first of the records concerned.
    pub records: Vec<RecordRef>,
    /// The few requests and faults that led there, oldest first.
    pub steps: Vec<Step>,
    /// The mistake and the way out, if the history shows them. Otherwise it is empty.
    pub advice: String,
    /// How often it happened. The rest of the finding tells of the first time.
    pub times: usize,
}

/// Where the cause of a finding lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Blame {
    /// The application or its client library. A fault may have exposed the mistake.
    Application,
    /// Kafka's protocol: a correct application cannot avoid it.
    Protocol,
    /// An injected fault that no application is expected to survive.
    Fault,
    /// ktrial itself.
    Broker,
}

/// Where a record is, and how to recognise it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RecordRef {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The offset.
    pub offset: i64,
    /// The start of its identity under a promise, or else of its key, as printable text.
    pub label: String,
}
