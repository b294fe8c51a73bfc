//! Why an exploration could not be carried out. What it found is in its report.

use std::io;

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an exploration could not be carried out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A cluster could not be started or prepared as it was described.
    #[error(transparent)]
    Cluster(#[from] ktrial::Error),
    /// The exploration, a pattern or a saved schedule is wrongly described.
    #[error("{0}")]
    Invalid(String),
    /// The worker, or another of the user's commands, cannot be started.
    #[error("cannot start {program}: {source}; check its name, and that it is executable")]
    #[non_exhaustive]
    CannotStart {
        /// The program's name.
        program: String,
        /// What the operating system said.
        source: io::Error,
    },
    /// The command that prepares each run failed.
    #[error("the --setup command {ending}\n{output}")]
    #[non_exhaustive]
    Setup {
        /// How it ended.
        ending: String,
        /// The last lines that it printed.
        output: String,
    },
    /// The operating system refused something else.
    #[error("cannot {action}: {source}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: &'static str,
        /// What the operating system said.
        source: io::Error,
    },
}

impl Error {
    /// For `map_err`. `action` completes "cannot ...".
    pub(crate) fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, source }
    }
}
