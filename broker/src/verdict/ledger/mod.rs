//! The history, sorted into batches, transactions and offsets.
//!
//! What became of a batch is read from the markers after it, as a consumer would read it. No
//! decision of the coordinators is taken on trust.

mod build;
mod facts;
mod undone;

pub(super) use build::{build, build_with};
pub(super) use facts::{
    AppliedRequest, FailedWrite, ForgottenOffset, Ledger, Log, LogIndex, OffsetCommit, StoredBatch,
    Transaction, Visibility, is_final,
};
pub(super) use undone::{ByTopic, LostTail, log_of};
