//! The cluster's clock: real or simulated time, plus whatever it has been moved by.

use std::time::{Duration, SystemTime};

use crate::core::types::Millis;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    origin: Origin,
    /// The cluster's time at `origin`, before any moves.
    start: Millis,
    moved_by: Millis,
}

/// A cluster on its own thread must not read the time of a caller whose runtime is paused.
#[derive(Clone, Copy, Debug)]
enum Origin {
    Real(std::time::Instant),
    Runtime(tokio::time::Instant),
}

impl Clock {
    pub(crate) fn real(start: SystemTime) -> Self {
        Self::new(Origin::Real(std::time::Instant::now()), start)
    }

    pub(crate) fn of_runtime(start: SystemTime) -> Self {
        Self::new(Origin::Runtime(tokio::time::Instant::now()), start)
    }

    fn new(origin: Origin, start: SystemTime) -> Self {
        let since_epoch = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { origin, start: Self::millis(since_epoch), moved_by: 0 }
    }

    /// Capped at some thousands of years, so that sums of times cannot overflow.
    pub(crate) fn millis(duration: Duration) -> Millis {
        duration.as_millis().min(1 << 47) as Millis
    }

    pub(crate) fn now(&self) -> Millis {
        let elapsed = match self.origin {
            Origin::Real(origin) => origin.elapsed(),
            Origin::Runtime(origin) => origin.elapsed(),
        };
        (self.start + Self::millis(elapsed)).saturating_add(self.moved_by)
    }

    pub(crate) fn system_time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.now().clamp(0, 1 << 48) as u64)
    }

    pub(crate) fn advance(&mut self, ms: Millis) {
        self.moved_by = self.moved_by.saturating_add(ms);
    }

    pub(super) fn undo_moves(&mut self) {
        self.moved_by = 0;
    }
}
