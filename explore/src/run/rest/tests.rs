use super::Decision::{Finished, GiveUp, LastRestart, Restart, Stuck};
use super::*;

const CONSUMER: Habits = Habits {
    polls: true,
    commits_offsets: true,
    commits_offsets_in_transactions: false,
    keeps_files: false,
    may_defer_work: false,
};
const TRANSACTIONAL: Habits = Habits { commits_offsets_in_transactions: true, ..CONSUMER };
const RELAY: Habits = Habits { polls: false, commits_offsets: false, ..CONSUMER };

const SETTLE: u64 = 1;
const RHYTHM: u64 = 20;
const PATIENCE: u64 = 80;

fn pace() -> Pace {
    let seconds = Duration::from_secs;
    Pace {
        settle: Span::of_work(seconds(SETTLE)),
        rhythm: Span::of_work(seconds(RHYTHM)),
        patience: Span { real: seconds(PATIENCE), fair: seconds(RHYTHM) },
    }
}

fn polling(output: Output, is_drained: bool) -> Standing {
    Standing { output, is_drained, is_polling: true, ..Standing::default() }
}

/// The first decision other than to wait if nothing more happens, and the second that it comes at.
fn in_silence(
    mut standing: Standing,
    slowdown: f64,
    decide: impl Fn(Standing) -> Decision,
) -> Option<(u64, Decision)> {
    (0..3600).find_map(|second| {
        let decision = decide(standing);
        for clock in [&mut standing.age, &mut standing.quiet, &mut standing.stalled] {
            *clock = *clock + Span::under_load(Duration::from_secs(1), slowdown);
        }
        (decision != Decision::Wait).then_some((second, decision))
    })
}

fn with_faults(standing: Standing, habits: Habits) -> Option<(u64, Decision)> {
    in_silence(standing, 1.0, |standing| decide(standing, habits, pace(), false))
}

fn without_faults(standing: Standing, habits: Habits) -> Option<(u64, Decision)> {
    in_silence(standing, 1.0, |standing| decide_without_faults(standing, habits, pace()))
}

#[test]
fn a_control_run_ends_soon_only_if_the_worker_has_got_through() {
    let control = |standing, habits| {
        in_silence(standing, 1.0, |standing| decide_for_control(standing, habits, pace()))
    };

    assert_eq!(control(polling(Output::Complete, true), CONSUMER), Some((SETTLE, Finished)));
    assert_eq!(control(polling(Output::Complete, true), RELAY), Some((RHYTHM, Finished)));
    assert_eq!(control(polling(Output::Incomplete, false), CONSUMER), Some((PATIENCE, Stuck)));
}

#[test]
fn a_finished_worker_is_watched_for_its_rhythm_in_case_it_repeats_itself() {
    let restarted = Standing { was_restarted: true, ..polling(Output::Complete, true) };
    let starting = Standing { is_polling: false, ..restarted };

    assert_eq!(with_faults(restarted, CONSUMER), Some((RHYTHM, Finished)));
    assert_eq!(with_faults(starting, CONSUMER), Some((PATIENCE, Finished)));
}

#[test]
fn complete_output_is_not_enough_while_the_input_is_uncommitted() {
    let buffering = Standing { holds_records: true, ..polling(Output::Complete, false) };

    let last_restart = LastRestart { stood_still: false };
    assert_eq!(with_faults(buffering, CONSUMER), Some((PATIENCE, last_restart)));
}

#[test]
fn an_unanswered_write_is_waited_for_whatever_the_output() {
    let blocked = |output| Standing { has_unfinished_business: true, ..polling(output, true) };

    assert_eq!(with_faults(blocked(Output::Complete), CONSUMER), Some((PATIENCE, Finished)));
    let last_restart = LastRestart { stood_still: true };
    assert_eq!(with_faults(blocked(Output::Incomplete), CONSUMER), Some((PATIENCE, last_restart)));
}

#[test]
fn a_record_is_lost_only_after_one_more_restart() {
    let passed = polling(Output::Incomplete, true);
    let restarted = Standing { had_last_restart: true, ..passed };

    assert_eq!(with_faults(passed, CONSUMER), Some((RHYTHM, LastRestart { stood_still: false })));
    assert_eq!(with_faults(restarted, CONSUMER), Some((RHYTHM, Finished)));
    let after_a_crash = Standing { was_restarted: true, ..passed };
    assert_eq!(with_faults(after_a_crash, CONSUMER), Some((RHYTHM, Finished)));
}

#[test]
fn a_failed_send_may_be_backing_off_unless_a_transaction_passed_it() {
    let failed = Standing { had_failed_produce: true, ..polling(Output::Incomplete, true) };

    assert_eq!(with_faults(failed, CONSUMER).unwrap().0, PATIENCE);
    assert_eq!(with_faults(failed, TRANSACTIONAL).unwrap().0, RHYTHM);
}

#[test]
fn work_in_a_file_may_be_waiting_for_a_lease_to_end() {
    let after_a_crash = Standing { was_restarted: true, ..polling(Output::Incomplete, true) };
    let inbox = Habits { keeps_files: true, ..CONSUMER };
    let job_table = Habits { may_defer_work: true, ..CONSUMER };

    assert_eq!(with_faults(after_a_crash, inbox), Some((PATIENCE, Finished)));
    assert_eq!(with_faults(after_a_crash, job_table), Some((PATIENCE, Finished)));
}

#[test]
fn a_relay_comes_to_rest_with_no_offsets() {
    let relay = |output| Standing { output, ..Standing::default() };

    assert_eq!(with_faults(relay(Output::Complete), RELAY), Some((RHYTHM, Finished)));
    let last_restart = LastRestart { stood_still: true };
    assert_eq!(with_faults(relay(Output::Incomplete), RELAY), Some((PATIENCE, last_restart)));
}

#[test]
fn a_worker_that_stands_still_is_stuck_and_is_not_restarted() {
    let hung = polling(Output::Incomplete, false);

    assert_eq!(with_faults(hung, TRANSACTIONAL), Some((PATIENCE, Stuck)));
    assert_eq!(with_faults(Standing { is_rebalancing: true, ..hung }, TRANSACTIONAL), None);
}

#[test]
fn an_open_transaction_is_never_cut_short() {
    let open = |transactions, output, is_drained| Standing {
        transactions,
        was_restarted: true,
        ..polling(output, is_drained)
    };
    let abandoned = Transactions::OnlyAbandoned;

    assert_eq!(with_faults(open(abandoned, Output::Incomplete, true), CONSUMER), None);
    assert_eq!(with_faults(open(abandoned, Output::Incomplete, false), CONSUMER), None);
    assert_eq!(with_faults(open(Transactions::Open, Output::Complete, true), CONSUMER), None);
    let unneeded = open(abandoned, Output::Complete, true);
    assert_eq!(with_faults(unneeded, CONSUMER), Some((RHYTHM, Finished)));
}

#[test]
fn a_worker_that_only_crashes_is_stuck_once_every_timeout_has_passed() {
    let crashed = |fruitless_restarts, stalled_s| {
        let mut standing =
            Standing { process: Process::Failed, fruitless_restarts, ..Standing::default() };
        standing.stalled = Span::of_work(Duration::from_secs(stalled_s));
        with_faults(standing, CONSUMER).unwrap().1
    };

    assert_eq!(crashed(20, 0), Restart);
    assert_eq!(crashed(1, PATIENCE), Restart);
    assert_eq!(crashed(3, PATIENCE), Stuck);
}

#[test]
fn a_job_that_exits_early_is_started_again() {
    let exited = |output, is_drained| {
        let standing = Standing { process: Process::Succeeded, ..polling(output, is_drained) };
        with_faults(standing, CONSUMER).unwrap().1
    };

    assert_eq!(exited(Output::Complete, true), Finished);
    assert_eq!(exited(Output::Complete, false), Restart);
    assert_eq!(exited(Output::Incomplete, true), Restart);
}

#[test]
fn a_producer_that_reports_success_is_started_again_only_if_it_can_resume() {
    let exited = Standing { process: Process::Succeeded, ..Standing::default() };

    assert_eq!(with_faults(exited, RELAY), Some((0, Finished)));
    assert_eq!(with_faults(exited, Habits { keeps_files: true, ..RELAY }), Some((0, Restart)));
}

#[test]
fn a_worker_that_fails_for_want_of_input_has_finished() {
    let idle = Standing { process: Process::Failed, ..polling(Output::Complete, true) };

    assert_eq!(with_faults(idle, CONSUMER), Some((0, Finished)));
    assert_eq!(with_faults(Standing { was_struck: true, ..idle }, CONSUMER), Some((0, Restart)));
    assert_eq!(with_faults(Standing { is_polling: false, ..idle }, CONSUMER), Some((0, Restart)));
}

#[test]
fn a_busy_machine_stretches_a_silence() {
    let passed = polling(Output::Incomplete, true);

    let decided =
        in_silence(passed, 4.0, |standing| decide(standing, TRANSACTIONAL, pace(), false));

    assert_eq!(decided.unwrap().0, 4 * RHYTHM);
}

#[test]
fn the_first_run_waits_for_a_commit_that_may_come_late() {
    let uncommitted = Standing { holds_records: true, ..polling(Output::Complete, false) };

    assert_eq!(without_faults(polling(Output::Complete, true), CONSUMER), Some((SETTLE, Finished)));
    assert_eq!(without_faults(uncommitted, CONSUMER), Some((PATIENCE, Finished)));
}

#[test]
fn the_first_run_blames_only_what_offsets_have_passed() {
    let missing = |is_drained| without_faults(polling(Output::Incomplete, is_drained), CONSUMER);

    assert_eq!(missing(true), Some((PATIENCE, Finished)));
    assert_eq!(missing(false), Some((PATIENCE, GiveUp)));
}

#[test]
fn a_worker_with_no_offsets_in_kafka_can_lose_a_record_without_any_fault() {
    let short = polling(Output::Incomplete, false);
    let by_output = Standing { must_go_by_output: true, ..short };

    assert_eq!(without_faults(short, CONSUMER), Some((PATIENCE, GiveUp)));
    assert_eq!(without_faults(by_output, CONSUMER), Some((PATIENCE, Finished)));
}

#[test]
fn a_struck_worker_that_neither_offsets_nor_output_can_clear_gets_its_patience() {
    let fresh = polling(Output::OpenEnded, false);
    let struck = Standing { was_struck: true, ..fresh };

    assert_eq!(with_faults(fresh, RELAY), Some((RHYTHM, Finished)));
    assert_eq!(with_faults(struck, RELAY), Some((PATIENCE, Finished)));
}
