//! One thing that went wrong, or could have.

use serde::Serialize;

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
    /// The likely mistake, or the way out.
    pub advice: String,
    /// How often it happened. The rest of the finding tells of the first time.
    pub times: usize,
}

/// The kinds of finding. Those up to [`BrokerFault`](Self::BrokerFault) are violations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Committed offsets have passed an input that has no committed output.
    Lost,
    /// An input has more than one committed output.
    Duplicated,
    /// A committed output stems from an input that was not committed.
    AbortedInput,
    /// A committed output is none of the records that were promised.
    Unexpected,
    /// New records came under used sequence numbers, so they were acknowledged and not stored.
    SwallowedWrite,
    /// ktrial's answers contradict its logs.
    BrokerFault,
    /// A late EndTxn ended the transaction after the one that it was sent for.
    TornTransaction,
    /// A write is in no transaction that its coordinator knows of, so nothing will end it.
    HangingTransaction,
    /// A late write joined the transaction after the one that it was sent for.
    MisplacedWrite,
    /// A client tried to abort a transaction that it had committed without hearing so.
    AbortAfterCommit,
    /// A client tried to commit a transaction that had timed out.
    CommitAfterTimeout,
    /// An instance that had been replaced took its transactional id back.
    ZombieReturned,
    /// A client tried to commit a transaction with nothing in it.
    EmptyCommit,
    /// Records that were stored without the client hearing so were stored again.
    ResentRecords,
    /// A consumer keeps fetching the same markers or aborted records.
    StalledConsumer,
    /// A transaction committed a group's offsets without naming a member, so it cannot be fenced.
    CommitWithoutMember,
    /// A group's committed offset went down.
    OffsetsMovedBackwards,
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Data was lost, repeated or made up. The verdict is "broken".
    Violation,
    /// It can harm data, and is not known to have.
    Warning,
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

impl Kind {
    pub(super) fn severity(self) -> Severity {
        if self <= Self::BrokerFault { Severity::Violation } else { Severity::Warning }
    }
}
