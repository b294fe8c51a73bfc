//! Why a command could not do its job.

use std::io;
use std::process::ExitCode;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Cluster(#[from] ktrial::Error),
    #[error(
        "the control API cannot listen on port {port}: {source}; choose another with --control-port \
         (0 takes a free one)"
    )]
    ControlPort { port: u16, source: io::Error },
    #[error(
        "no control API answers at {url}: {cause}; start `ktrial serve`, or give --control-url the \
         second line that it printed"
    )]
    NoCluster { url: String, cause: String },
    /// A running cluster said no.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Usage(String),
    #[cfg(unix)]
    #[error(transparent)]
    Trial(#[from] ktrial_explore::Error),
    #[error("interrupted")]
    Interrupted,
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
}

impl Error {
    /// For `map_err`. `action` completes "cannot ...".
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }

    /// 2 where other arguments would help, and otherwise 3: nothing could be concluded.
    pub(crate) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Interrupted => 130,
            Self::Cluster(ktrial::Error::Spawn(_)) => 3,
            Self::Cluster(_) | Self::ControlPort { .. } | Self::Usage(_) => 2,
            #[cfg(unix)]
            Self::Trial(error) => match error {
                ktrial_explore::Error::Cluster(
                    ktrial::Error::Spawn(_) | ktrial::Error::BrokerFault { .. },
                ) => 3,
                ktrial_explore::Error::Cluster(_) | ktrial_explore::Error::Invalid(_) => 2,
                _ => 3,
            },
            _ => 3,
        })
    }
}
