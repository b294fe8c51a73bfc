//! The broker, tested over TCP with hand-built requests.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "helpers of tests")]

mod acls;
mod admin;
mod aiming;
mod brokers;
mod cleaning;
mod counting;
mod failures;
mod faults;
mod harness;
mod idempotence;
mod late_responses;
mod limits;
mod logins;
mod pacing;
mod partial_errors;
mod quirks;
mod replication;
mod restarts;
mod settings;
mod slowness;
mod storage;
mod support;
mod transactions;
mod verdict;
mod versions;
