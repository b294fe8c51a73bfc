//! The `ktrial` binary, run as its users run it.

#![cfg(test)]

mod control;
mod reports;
mod serve;
mod server;
#[cfg(unix)]
mod trials;
