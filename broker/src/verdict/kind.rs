//! The kinds of finding, their names, and how bad each is.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::text::suggest::nearest;

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Data was lost, repeated or made up, or the work stopped. The verdict is "broken".
    Violation,
    /// It can harm data, and is not known to have.
    Warning,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident($name:literal, $severity:ident),)*) => {
        /// The kinds of finding. Each is displayed, parsed and serialised by its
        /// [`name`](Self::name).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* #[serde(rename = $name)] $kind,)*
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind),*];

            /// The name that reports and `--allow` use, such as `aborted_input`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            pub(super) fn usual_severity(self) -> Severity {
                match self {
                    $(Self::$kind => Severity::$severity,)*
                }
            }
        }
    };
}

// Programs can see the order and the numbers of the variants, so a new one goes at the end.
kinds! {
    /// An input has no committed output, and none will come.
    Lost("lost", Violation),
    /// An input has more than one committed output.
    Duplicated("duplicated", Violation),
    /// A committed output stems from an input that was not committed. That is a violation of
    /// exactly-once, and a warning under at-least-once.
    AbortedInput("aborted_input", Violation),
    /// A committed output matches no input. That is a violation if the promise lists its records,
    /// and otherwise a warning.
    Unexpected("unexpected", Violation),
    /// A producer reused sequence numbers for new records. The broker took them for a retry, so it
    /// acknowledged them and did not store them.
    SwallowedWrite("swallowed_write", Violation),
    /// ktrial failed, or its answers contradict its logs.
    BrokerFault("broker_fault", Violation),
    /// A late EndTxn ended the transaction after the one that it was sent for.
    TornTransaction("torn_transaction", Warning),
    /// A write is in no transaction that its coordinator knows of, so nothing will end it.
    HangingTransaction("hanging_transaction", Warning),
    /// A late write joined the transaction after the one that it was sent for.
    MisplacedWrite("misplaced_write", Warning),
    /// A client tried to abort a transaction that it had committed without hearing so.
    AbortAfterCommit("abort_after_commit", Warning),
    /// A client tried to commit a transaction that had timed out.
    CommitAfterTimeout("commit_after_timeout", Warning),
    /// An instance that had been replaced took its transactional id back.
    ZombieReturned("zombie_returned", Warning),
    /// A client tried to commit a transaction with nothing in it.
    EmptyCommit("empty_commit", Warning),
    /// Records that were stored without the client hearing so were stored again.
    ResentRecords("resent_records", Warning),
    /// A consumer keeps fetching the same offset.
    StalledConsumer("stalled_consumer", Warning),
    /// A transaction committed a group's offsets without naming a member, so it cannot be fenced.
    CommitWithoutMember("commit_without_member", Warning),
    /// A group's committed offset went down.
    OffsetsMovedBackwards("offsets_moved_backwards", Warning),
    /// The application made no progress, or only crashed, after its faults had ended.
    Stuck("stuck", Violation),
    /// Several inputs share an identity, and only the number of their outputs could be checked.
    AmbiguousIdentity("ambiguous_identity", Warning),
    /// A producer writes with `acks` other than `all`.
    WeakAcks("weak_acks", Warning),
    /// A retry put records behind others that were sent after them.
    ReorderedRecords("reordered_records", Warning),
    /// A partition stored a producer's later batch before its first, and then refuses the first.
    FirstBatchOvertaken("first_batch_overtaken", Warning),
    /// A client's TLS or SASL settings do not fit the cluster's.
    SecurityMismatch("security_mismatch", Warning),
    /// An output first appears behind that of a later input, although order was promised.
    OutOfOrder("out_of_order", Violation),
    /// An output has the right identity and another value, or a key ends on another value. That is
    /// a violation if the value was promised, and a warning if it is only the usual one.
    WrongValue("wrong_value", Violation),
    /// A command of `--check` failed.
    CheckFailed("check_failed", Violation),
    /// A write was acknowledged, and an election then removed it. If a promise was made, this is a
    /// warning, and the promise says whether harm was done.
    LostWrite("lost_write", Violation),
}

impl Kind {
    /// Whether it is found only among the steps that the history still has.
    pub(super) fn needs_steps(self) -> bool {
        self.usual_severity() == Severity::Warning && self != Self::AmbiguousIdentity
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == text).ok_or_else(|| {
            let nearest = nearest(text, Self::ALL.iter().map(|kind| kind.name()));
            Error::field("finding", format!("none is named {text:?}; the nearest is {nearest:?}"))
        })
    }
}
