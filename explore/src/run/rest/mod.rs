//! Deciding whether a run is over. It is a pure function of what has been observed.
//!
//! Time alone proves neither delivery nor loss, so every wait here follows some evidence: offsets
//! that have passed the input, output that is complete, or a restart that brought nothing.

#[cfg(test)]
mod tests;

use std::time::Duration;

use super::clock::Span;
use super::profile::Pace;

/// A worker that crashes is given at least this many restarts before it is called stuck.
const RESTARTS_BEFORE_STUCK: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);

/// How a run stands at a moment when none of its faults is in progress.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    pub(super) process: Process,
    pub(super) output: Output,
    /// Whether it has written something, and has no offsets in Kafka to say how far it has come: it is
    /// a producer, or it keeps them in its sink.
    pub(super) must_go_by_output: bool,
    pub(super) transactions: Transactions,
    /// Whether a group waits for a member, which it does until that member's own timeout at most.
    pub(super) is_rebalancing: bool,
    /// Whether there is a violation that nothing the worker may yet do can undo.
    pub(super) has_lasting_violation: bool,
    /// Whether committed offsets have passed the input.
    pub(super) is_drained: bool,
    /// Whether the present process has got as far as fetching input.
    pub(super) is_polling: bool,
    /// Whether it has been sent records since it last committed.
    pub(super) holds_records: bool,
    /// Whether a committed offset has moved since the last output was written.
    pub(super) has_committed_since_output: bool,
    /// Whether it has a write that did not succeed, or records in a topic for retries.
    pub(super) has_unfinished_business: bool,
    /// Whether a Produce of the present process has failed, so that it may be backing off.
    pub(super) had_failed_produce: bool,
    /// Whether a fault has struck the present process, as opposed to one before it.
    pub(super) was_struck: bool,
    /// Whether any process of this run has been replaced.
    pub(super) was_restarted: bool,
    /// Whether the restart that a silent worker is owed has been given.
    pub(super) had_last_restart: bool,
    /// The restarts since the last progress.
    pub(super) fruitless_restarts: u32,
    /// Since the present process started, or since it exited if it has.
    pub(super) age: Span,
    /// Since anything was fetched, written or committed, or a process started.
    pub(super) quiet: Span,
    /// Since the last progress, or the end of the last fault.
    pub(super) stalled: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Process {
    #[default]
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Output {
    #[default]
    Incomplete,
    /// There is output, and none of it matches any input.
    Unmatched,
    /// Nothing is known to be missing, but how much should come is not known.
    OpenEnded,
    Complete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Transactions {
    #[default]
    NoneOpen,
    /// Only processes that have ended have one open.
    OnlyAbandoned,
    Open,
}

/// What the worker did without faults, and so must do with them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Habits {
    pub(super) polls: bool,
    pub(super) commits_offsets: bool,
    pub(super) commits_offsets_in_transactions: bool,
    /// Whether it writes files, in which it may keep work that its offsets have passed.
    pub(super) keeps_files: bool,
    /// Whether the user's flags suggest another store for such work, or a pause before it is done.
    pub(super) may_defer_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Wait,
    /// Start the worker again, since it has exited.
    Restart,
    /// Stop the worker and start it once more, to see whether that brings what is missing.
    /// `stood_still` says that it has outwaited every timeout, so that it hung if this helps.
    LastRestart {
        stood_still: bool,
    },
    /// The worker has done all that it will, so whatever is missing is lost.
    Finished,
    Stuck,
    /// Nothing more is coming, and that proves nothing.
    GiveUp,
}

/// Decides for a run with faults. `is_repeat` says that the same schedule has already lost a record
/// after the full wait, so that this run need only show that it does so again.
pub(super) fn decide(standing: Standing, habits: Habits, pace: Pace, is_repeat: bool) -> Decision {
    let Standing { process, output, transactions, quiet, stalled, .. } = standing;
    let is_complete = matches!(output, Output::Complete | Output::OpenEnded);
    let is_drained = standing.is_drained || !habits.commits_offsets;
    let is_out_of_patience = stalled.exceeds(pace.patience);

    // With its offsets in its transactions, a worker has no reason to hold back what they passed.
    let may_hold_work = !habits.commits_offsets
        || standing.has_unfinished_business
        || (standing.had_failed_produce || habits.keeps_files || habits.may_defer_work)
            && !habits.commits_offsets_in_transactions;
    let is_owed_patience = may_hold_work && !is_repeat && !standing.had_last_restart;

    if standing.has_lasting_violation {
        return Decision::Finished;
    }
    if process != Process::Running {
        let has_given_up = standing.fruitless_restarts > 0
            && transactions == Transactions::NoneOpen
            && (is_out_of_patience || !is_owed_patience);
        return match process {
            Process::Succeeded if is_drained && (is_complete || has_given_up) => Decision::Finished,
            // A job with nothing to resume from would start over, which would hide what it had lost.
            Process::Succeeded if !habits.polls && !habits.keeps_files => Decision::Finished,
            // A process that no fault has touched found nothing left to do, whatever its exit status.
            Process::Failed
                if is_complete
                    && is_drained
                    && standing.is_polling
                    && !standing.was_struck
                    && !standing.holds_records =>
            {
                Decision::Finished
            }
            // Its output is whole, and its next starts have shown that they repeat nothing.
            Process::Succeeded if is_complete && has_given_up => Decision::Finished,
            _ if is_out_of_patience
                && transactions == Transactions::NoneOpen
                && standing.fruitless_restarts >= RESTARTS_BEFORE_STUCK =>
            {
                Decision::Stuck
            }
            _ if standing.age.real >= backoff(standing.fruitless_restarts) => Decision::Restart,
            _ => Decision::Wait,
        };
    }

    // An open transaction ends by its own timeout at the latest, and until then anything may follow.
    let is_pending = match transactions {
        Transactions::NoneOpen => false,
        Transactions::OnlyAbandoned => !(is_complete && is_drained),
        Transactions::Open => true,
    };
    let is_at_work = standing.is_polling || !habits.polls;
    let is_resting = is_at_work && quiet.exceeds(pace.rhythm);
    let is_standing_still = is_out_of_patience && standing.age.exceeds(pace.rhythm);
    match (is_complete, is_drained) {
        _ if is_pending => Decision::Wait,
        (false, _) | (_, false) if standing.is_rebalancing => Decision::Wait,
        (true, true) if is_standing_still => Decision::Finished,
        (true, true) if standing.has_unfinished_business => Decision::Wait,
        // Neither offsets nor output can show that it is not just backing off.
        (true, true)
            if output == Output::OpenEnded && !habits.commits_offsets && standing.was_struck =>
        {
            Decision::Wait
        }
        (true, true) if is_resting => Decision::Finished,
        (true, false) if is_standing_still => {
            // Its next start would read the rest again, so that start has to be seen.
            let would_read_again = standing.was_struck || standing.holds_records;
            match would_read_again && !standing.had_last_restart {
                true => Decision::LastRestart { stood_still: false },
                false => Decision::Finished,
            }
        }
        (false, true) if is_standing_still || is_resting && !is_owed_patience => {
            // A process that no fault has touched has already shown what a restart brings.
            let is_fresh = habits.commits_offsets && standing.was_restarted && !standing.was_struck;
            match standing.had_last_restart || is_fresh {
                true => Decision::Finished,
                false => Decision::LastRestart { stood_still: is_standing_still },
            }
        }
        (false, false) if is_standing_still => Decision::Stuck,
        _ => Decision::Wait,
    }
}

/// Decides for a run without faults, in which the worker's pace is still being learned. `habits`
/// says what it may be expected to do, going by what it has done so far.
pub(super) fn decide_without_faults(standing: Standing, habits: Habits, pace: Pace) -> Decision {
    let Standing { output, quiet, stalled, .. } = standing;
    let has_stopped_short =
        output == Output::Incomplete && !standing.is_drained && !standing.must_go_by_output;
    match standing.process {
        _ if standing.has_lasting_violation => return Decision::Finished,
        Process::Succeeded if has_stopped_short => return Decision::GiveUp,
        Process::Succeeded => return Decision::Finished,
        Process::Failed => return Decision::GiveUp,
        Process::Running => {}
    }
    let is_drained = standing.is_drained;
    let needed = match output {
        _ if standing.transactions != Transactions::NoneOpen => pace.patience,
        Output::Complete if is_drained && !standing.holds_records => pace.settle,
        Output::Complete | Output::OpenEnded | Output::Unmatched if is_drained => pace.rhythm,
        Output::Complete if !habits.commits_offsets => pace.rhythm,
        // It has committed, and stopped short of the end. A later commit would say the same.
        Output::Complete if standing.has_committed_since_output => pace.rhythm,
        Output::Incomplete if is_drained && habits.commits_offsets_in_transactions => pace.rhythm,
        _ => pace.patience,
    };
    // A worker that fetches or aborts in a loop is never quiet.
    let endless = pace.patience * 3;
    match output {
        _ if !quiet.exceeds(needed) && !stalled.exceeds(endless) => Decision::Wait,
        _ if standing.transactions != Transactions::NoneOpen => Decision::GiveUp,
        _ if has_stopped_short => Decision::GiveUp,
        _ => Decision::Finished,
    }
}

/// Decides for a later run without faults, which has only to show that the worker still gets through.
pub(super) fn decide_for_control(standing: Standing, habits: Habits, pace: Pace) -> Decision {
    let has_got_through = standing.output == Output::Complete
        && standing.is_drained
        && habits.commits_offsets
        && standing.process == Process::Running
        && standing.transactions == Transactions::NoneOpen;
    match has_got_through {
        true => decide_without_faults(standing, habits, pace),
        false => decide(standing, habits, pace, true),
    }
}

/// How long a worker that has exited is left down, so that one that only crashes costs little.
fn backoff(fruitless_restarts: u32) -> Duration {
    match fruitless_restarts {
        0 => Duration::ZERO,
        count => FIRST_BACKOFF.saturating_mul(1 << count.min(16)).min(LONGEST_BACKOFF),
    }
}
