//! The `ktrial` binary, run as its users run it.

#![cfg(test)]

mod control;
mod description;
#[cfg(target_os = "linux")]
mod hostile;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod open_files;
#[cfg(unix)]
mod processes;
#[cfg(unix)]
mod promises;
mod remote;
mod reports;
#[cfg(unix)]
mod resets;
#[cfg(unix)]
mod restarts;
#[cfg(unix)]
mod schemas;
#[cfg(unix)]
mod security;
mod serve;
mod server;
#[cfg(unix)]
mod trials;
