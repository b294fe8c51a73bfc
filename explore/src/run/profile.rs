//! What the run without faults teaches about a worker, and how long it is therefore waited for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ktrial::harness::Timeouts;

use super::clock::Span;
use crate::options::Options;

/// How long a worker that has told the broker no timeout is waited for.
const UNTOLD_TIMEOUT: Duration = Duration::from_secs(48);
/// Kafka's default for `max.poll.interval.ms`, which says nothing about the program that has it.
const DEFAULT_REBALANCE_TIMEOUT: Duration = Duration::from_secs(300);
/// A longer transaction timeout is chosen to outlast an outage, not a call. A transaction that is
/// open is waited for in full all the same.
const LONGEST_BLOCKING_CALL: Duration = Duration::from_secs(120);
/// Kafka's default for `transaction.max.timeout.ms`.
const DEFAULT_MAX_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(900);

#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    /// From its start to its first fetch or, if it fetches nothing, its first output.
    pub(super) startup: Span,
    /// The longest that it then went without committing output or offsets.
    pub(super) longest_gap: Span,
    /// From the first records that it was sent to its first write.
    pub(super) processing: Duration,
    pub(super) timeouts: Timeouts,
    /// The input topics that it fetches. A producer has none.
    pub(super) sources: BTreeSet<String>,
    /// For each topic that a group reads, how many groups committed offsets past all of it.
    pub(super) drained: BTreeMap<String, usize>,
    /// Whether it committed offsets past all its input.
    pub(crate) commits_offsets: bool,
    /// Whether it left files in the folders that it was given.
    pub(super) keeps_files: bool,
}

/// The three lengths of silence that mean something.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    /// Enough for a worker that no fault has touched, and that has nothing left to do.
    pub(super) settle: Span,
    /// Well past any pause that the worker made without faults.
    pub(super) rhythm: Span,
    /// Past that, and past every timeout of its client.
    pub(super) patience: Span,
}

impl Profile {
    /// `told` has the timeouts of this run, which may be more than those of the first.
    pub(super) fn pace(&self, told: Timeouts, options: &Options) -> Pace {
        // A timer that starts with the process shows only a part of its period after the start-up.
        let rhythm = Span::of_work(options.settle) + (self.startup + self.longest_gap) * 2;
        let timeout = longest(self.timeouts).max(longest(told)).unwrap_or(UNTOLD_TIMEOUT);
        Pace {
            settle: Span::of_work(options.settle),
            rhythm,
            // A client takes a while to act on a timeout.
            patience: rhythm + Span::of_timers(options.patience.max(timeout * 5 / 4)),
        }
    }

    /// Whether it counts on a transaction to outlast any outage, as a two-phase commit must. No setting
    /// could then do more against a timeout.
    pub(crate) fn has_longest_transactions(&self) -> bool {
        self.timeouts.transaction >= Some(DEFAULT_MAX_TRANSACTION_TIMEOUT)
    }

    /// The longest that a run waits for a worker that stands still.
    pub(crate) fn patience(&self, options: &Options) -> Duration {
        self.pace(self.timeouts, options).patience.real
    }
}

impl Pace {
    /// Enough to see that a worker stands still as it did before, and not to prove that it always will.
    pub(super) fn hurried(self) -> Self {
        let for_timers = self.patience.real - self.rhythm.real;
        Self { patience: self.rhythm + Span::of_timers(for_timers / 4), ..self }
    }
}

fn longest(Timeouts { request, session, rebalance, transaction }: Timeouts) -> Option<Duration> {
    let blocking = [rebalance.filter(|&it| it != DEFAULT_REBALANCE_TIMEOUT), transaction, request];
    let blocking = blocking.into_iter().flatten().map(|it| it.min(LONGEST_BLOCKING_CALL));
    blocking.chain(session).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(count: u64) -> Option<Duration> {
        Some(Duration::from_secs(count))
    }

    #[test]
    fn a_poll_interval_counts_only_if_it_was_chosen() {
        let told = |rebalance| Timeouts { session: seconds(45), rebalance, ..Timeouts::default() };

        assert_eq!(longest(told(seconds(300))), seconds(45));
        assert_eq!(longest(told(seconds(90))), seconds(90));
    }

    #[test]
    fn a_transaction_timeout_counts_for_two_minutes_at_most() {
        let told = |transaction| Timeouts { transaction, ..Timeouts::default() };

        assert_eq!(longest(told(seconds(60))), seconds(60));
        assert_eq!(longest(told(seconds(900))), seconds(120));
    }
}
