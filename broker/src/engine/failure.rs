//! Turning a panic inside ktrial into an error that cannot be overlooked.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crate::error::Error;

/// The message of a panic that has been caught.
#[derive(Clone, Debug)]
pub(crate) struct Panic(pub(crate) String);

impl From<Panic> for Error {
    fn from(Panic(cause): Panic) -> Self {
        Self::BrokerFault { cause }
    }
}

/// The first failure of a cluster. Nothing clears it, since what followed cannot be trusted.
#[derive(Debug, Default)]
pub(crate) struct Failure(OnceLock<Panic>);

impl Failure {
    /// Fails if the cluster has ever failed.
    pub(crate) fn check(&self) -> Result<(), Panic> {
        self.0.get().map_or(Ok(()), |panic| Err(panic.clone()))
    }

    /// Runs `work`, and remembers it if it panics.
    pub(crate) fn catch<T>(&self, work: impl FnOnce() -> T) -> Result<T, Panic> {
        catch_panic(work).inspect_err(|panic| self.record(panic))
    }

    /// This logs nothing, because a subscriber may be what panicked.
    pub(super) fn record(&self, panic: &Panic) {
        self.0.get_or_init(|| panic.clone());
    }
}

/// Runs `work`. If it panics, the caller must not trust what it was changing.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast::<String>() {
        Ok(message) => Panic(*message),
        Err(other) => Panic(other.downcast_ref::<&str>().map_or("a panic", |text| text).to_owned()),
    })
}
