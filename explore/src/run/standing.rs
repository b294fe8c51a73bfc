//! Summing up what has been observed, for the decisions that are made from it.

use super::clock::Span;
use super::rest::{Habits, Process, Standing, Transactions};
use super::supervisor::Supervisor;

impl Supervisor<'_> {
    pub(super) fn habits(&self) -> Habits {
        let polls = !self.profile.sources.is_empty() || !self.wire.polled.is_empty();
        let has_transactional_offsets =
            self.wire.first(|api| api == ktrial::Api::TxnOffsetCommit).is_some();
        let options = self.context.options;
        // A store that is set up and is not the output may be an inbox.
        let has_own_store = options.setup.is_some() && options.outside.is_empty();
        Habits {
            polls: if self.purpose.baseline().is_some() {
                !self.profile.sources.is_empty()
            } else {
                polls
            },
            // Until a run has shown otherwise, any consumer may have a commit still to come.
            commits_offsets: self.purpose.earlier().map_or(polls, |it| it.profile.commits_offsets),
            commits_offsets_in_transactions: has_transactional_offsets,
            keeps_files: self.profile.keeps_files,
            may_defer_work: has_own_store || !options.patience.is_zero(),
        }
    }

    pub(super) fn standing(&self) -> Standing {
        let (instance, progress, times) = (self.instance(self.main), &self.progress, &self.times);
        let is_learning = self.purpose.baseline().is_none();
        Standing {
            process: match instance.exit {
                None => Process::Running,
                Some(status) if status.success() => Process::Succeeded,
                Some(_) => Process::Failed,
            },
            output: progress.output,
            must_go_by_output: self.must_go_by_output(),
            transactions: match &progress.open {
                open if open.is_empty() => Transactions::NoneOpen,
                open if open.is_subset(&self.restarts.abandoned) || instance.exit.is_some() => {
                    Transactions::OnlyAbandoned
                }
                _ => Transactions::Open,
            },
            is_rebalancing: progress.is_rebalancing,
            has_lasting_violation: self.has_lasting_violation,
            is_drained: match is_learning {
                true => progress.is_all_drained(),
                false => progress.is_drained_as_in(&self.profile),
            },
            is_polling: self.is_polling(self.main),
            holds_records: instance.activity.holds_records,
            has_committed_since_output: times
                .committed
                .is_some_and(|at| at.real >= times.written.real),
            has_unfinished_business: !instance.activity.unanswered.is_empty()
                || progress.has_new_backlog(&self.profile),
            had_failed_produce: instance.activity.had_failed_produce,
            was_struck: instance.was_struck,
            was_restarted: self.restarts.total > 0,
            had_last_restart: self.restarts.last.is_some(),
            fruitless_restarts: self.restarts.fruitless,
            age: self.since(instance.changed_at),
            quiet: self.since(times.active),
            stalled: self.since(times.advanced),
        }
    }

    /// See [`Standing::must_go_by_output`].
    pub(super) fn must_go_by_output(&self) -> bool {
        let has_other_store = !self.context.options.outside.is_empty();
        (self.progress.has_output || self.inspected.has_failed_check())
            && self.progress.offsets.is_empty()
            && (self.wire.polled.is_empty() || has_other_store)
    }

    /// How long a fault lasts if the worker sits it out.
    pub(super) fn longest_fault(&self) -> Span {
        let patience = self.pace().patience;
        match self.context.options.timeout {
            Some(timeout) if timeout / 3 < patience.real => Span::of_timers(timeout / 3),
            _ => patience,
        }
    }

    /// A member hears of a rebalance at its next heartbeat, which is due within a third of its session.
    pub(super) fn rebalance_wait(&self) -> Span {
        self.pace().rhythm + Span::of_timers(self.wire.timeouts.session.unwrap_or_default() / 3)
    }

    pub(super) fn is_resting(&self) -> bool {
        self.since(self.times.active).exceeds(self.pace().rhythm)
    }
}
