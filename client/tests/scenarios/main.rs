//! What the client does with a healthy cluster.
//!
//! The cluster is ktrial, or the one that `KAFKA_BOOTSTRAP_SERVERS` names:
//! `tests/kafka.sh run -- cargo test -p ktrial-client --test scenarios`.
#![cfg(test)]

mod admin;
mod consumer;
mod groups;
mod processor;
mod producer;
mod stage;
mod transactions;
