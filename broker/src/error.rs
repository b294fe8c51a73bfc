//! What can go wrong when a test sets up or steers a cluster.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a cluster could not do what it was asked. Errors of Kafka clients never appear here.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A broker cannot listen on its address.
    #[error("cannot listen on {address}: {source}; {}", listen_advice(.source))]
    #[non_exhaustive]
    Listen {
        /// The host and port.
        address: String,
        /// What the operating system said.
        source: io::Error,
    },
    /// The data folder cannot be read or written.
    #[error("cannot use the data folder {}: {problem}", .path.display())]
    #[non_exhaustive]
    DataDir {
        /// The folder.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        problem: String,
    },
    /// The folder for TLS cannot be used, or this processor cannot run TLS.
    #[error("cannot serve TLS from {}: {problem}", .path.display())]
    #[non_exhaustive]
    Tls {
        /// The folder.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// The cluster's thread cannot be started.
    #[error("cannot start the cluster's thread: {0}; check the limits on threads and open files")]
    Spawn(#[source] io::Error),
    /// A simulation was started outside a Tokio runtime.
    #[error(
        "a simulation runs on the caller's runtime; start it in #[tokio::test(start_paused = true)]"
    )]
    NoRuntime,
    /// No setting has this name.
    #[error("unknown setting {name:?}; the nearest is {nearest:?}")]
    #[non_exhaustive]
    UnknownSetting {
        /// The name that was given.
        name: String,
        /// The valid name most like it.
        nearest: String,
    },
    /// A setting cannot take this value.
    #[error("{value:?} is not a valid value for {name}; give {expected}")]
    #[non_exhaustive]
    InvalidSetting {
        /// The setting.
        name: String,
        /// The value that was given.
        value: String,
        /// What it takes.
        expected: String,
    },
    /// A fault rule, or another description given as data, has a wrong field.
    #[error("field {field:?}: {problem}")]
    #[non_exhaustive]
    InvalidField {
        /// The field at fault.
        field: String,
        /// What is wrong with it, and what would be right.
        problem: String,
    },
    /// The topic, partition, broker, group, member, transactional id or rule does not exist.
    #[error("there is no {what}")]
    #[non_exhaustive]
    NotFound {
        /// Its kind and name.
        what: String,
    },
    /// The cluster's present state does not allow it.
    #[error("{reason}")]
    #[non_exhaustive]
    Refused {
        /// What stands in the way.
        reason: String,
    },
    /// What was waited for did not happen.
    #[error("gave up after {timeout:?} of waiting until {condition}; {status}")]
    #[non_exhaustive]
    TimedOut {
        /// What was waited for.
        condition: String,
        /// How long.
        timeout: Duration,
        /// How things stood then.
        status: String,
    },
    /// Some rules have struck no request, so the test has not tried what it meant to.
    #[error("these fault rules never fired: {}; check what they match", .rules.join("; "))]
    #[non_exhaustive]
    NeverFired {
        /// Each rule, in the form that `--fault` takes.
        rules: Vec<String>,
    },
    /// ktrial itself has failed. Every verdict of this cluster is now "broken".
    #[error("ktrial failed: {cause}; this is a bug in ktrial, so please report it")]
    #[non_exhaustive]
    BrokerFault {
        /// The message of the panic.
        cause: String,
    },
}

impl Error {
    pub(crate) fn field(field: &str, problem: impl Into<String>) -> Self {
        Self::InvalidField { field: field.to_owned(), problem: problem.into() }
    }

    pub(crate) fn data_dir(path: &Path, problem: impl ToString) -> Self {
        Self::DataDir { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn not_found(kind: &str, name: impl std::fmt::Debug) -> Self {
        Self::NotFound { what: format!("{kind} {name:?}") }
    }

    pub(crate) fn refused(reason: impl Into<String>) -> Self {
        Self::Refused { reason: reason.into() }
    }
}

fn listen_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            "stop what is using that port, or choose another (0 takes a free one)"
        }
        _ => "choose an address of this machine, and a port from 1024 up or 0 for a free one",
    }
}
