//! One thing that went wrong, or could have.

use serde::Serialize;

use super::kind::{Kind, Severity};
use crate::history::Step;
use crate::text::printable;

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
    /// The last lines that a failed check printed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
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
    /// The topic, or the sink.
    pub topic: String,
    /// The partition. It is -1 for a record that is in none, such as a row of a sink.
    pub partition: i32,
    /// The offset or, with no partition, the number of the row from 1.
    pub offset: i64,
    /// The start of its identity under a promise, or else of its key, as printable text.
    pub label: String,
}

impl Finding {
    /// One that has no evidence yet.
    pub(super) fn new(kind: Kind, blame: Blame, summary: &str) -> Self {
        Self {
            kind,
            severity: kind.usual_severity(),
            blame,
            summary: printable(summary),
            records: Vec::new(),
            steps: Vec::new(),
            output: Vec::new(),
            advice: String::new(),
            times: 1,
        }
    }
}

impl RecordRef {
    pub(super) const NO_PARTITION: i32 = -1;

    /// Such as `orders-0@7`.
    pub(super) fn place(&self) -> String {
        let Self { topic, partition, offset, .. } = self;
        match *partition {
            Self::NO_PARTITION => format!("{topic} row {offset}"),
            _ => format!("{topic}-{partition}@{offset}"),
        }
    }
}
