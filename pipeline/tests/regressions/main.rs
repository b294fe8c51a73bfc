//! Bugs of Flume and Flink, and some that are easy to write, one to a file.
//!
//! A file has one scenario, which ends in a check. It runs on this crate's part, which must pass,
//! and on a flawed part with the same trait, which must fail with the message that its test quotes.
//! The scenario cannot tell which of the two it has. docs/pipeline.md describes each bug.
#![cfg(test)]

mod auto_commit_during_delay;
mod commit_before_delivery;
mod commit_before_flush;
mod commit_during_replay;
mod endless_rewrite;
mod flooded_channel;
mod interceptor_mutation;
mod lingering_transaction;
mod memory_rollback_order;
mod missed_checkpoint_notice;
mod mixed_transaction;
mod partial_put;
mod poison_record;
#[cfg(unix)]
mod regrown_file;
mod reinitialised_transaction;
#[cfg(unix)]
mod renamed_file;
mod replay_after_rebalance;
mod replay_order;
mod sleep_during_delay;
mod stale_offset;
#[cfg(unix)]
mod starved_file;
mod swallowed_commit_error;
mod timed_out_transaction;

#[path = "../../examples/kafka_source_bug/faulty.rs"]
mod faulty;
#[path = "../../examples/kafka_source_bug/plant.rs"]
mod plant;
mod support;
#[path = "../../src/testing.rs"]
mod testing;
