//! Time as a worker has it: a busy machine gives it less than the wall clock shows.

use std::ops::{Add, Mul};
use std::time::Duration;

/// A length of time on two clocks. A wait is over only when it is over on both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    /// By the wall clock, which is what timers follow.
    pub(super) real: Duration,
    /// Divided by the machine's load, which is what work follows.
    pub(super) fair: Duration,
}

impl Span {
    /// Time that passes whatever the load.
    pub(super) fn of_timers(real: Duration) -> Self {
        Self { real, fair: Duration::ZERO }
    }

    /// Time that the worker must have had the use of.
    pub(super) fn of_work(time: Duration) -> Self {
        Self { real: time, fair: time }
    }

    pub(super) fn under_load(real: Duration, slowdown: f64) -> Self {
        Self { real, fair: real.div_f64(slowdown) }
    }

    pub(super) fn since(self, earlier: Self) -> Self {
        Self { real: self.real - earlier.real, fair: self.fair - earlier.fair }
    }

    pub(super) fn longest_of(self, other: Self) -> Self {
        Self { real: self.real.max(other.real), fair: self.fair.max(other.fair) }
    }

    pub(super) fn exceeds(self, wait: Self) -> bool {
        self.real >= wait.real && self.fair >= wait.fair
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { real: self.real + other.real, fair: self.fair + other.fair }
    }
}

impl Mul<u32> for Span {
    type Output = Self;

    fn mul(self, factor: u32) -> Self {
        Self { real: self.real * factor, fair: self.fair * factor }
    }
}
