"""Workers that are easy to misjudge, each under the fault at which that is easiest."""

import json

import pytest

from harness.examples import edited, example
from harness.explorations import explore
from harness.workers import WORKERS

EXACTLY_ONCE = "--exactly-once=orders:invoices"
AT_LEAST_ONCE = "--at-least-once=orders:invoices"

explores = pytest.mark.explores
pytestmark = pytest.mark.full


def worker(name):
    return WORKERS[name].command


def post(path, body):
    return f"curl -fsS -d '{body}' $KTRIAL_CONTROL_URL{path}"


ONE_ORDER = post("/topics/orders/records", '{"records": [{"key": "mine", "value": "1"}]}')


@explores(worker("periodic-flush"), EXACTLY_ONCE, "--only=kill_before:OffsetCommit:1")
def test_a_run_is_not_over_while_its_input_is_uncommitted(explored):
    assert "duplicated" in explored.violations


@explores(worker("streams-count"), EXACTLY_ONCE, "--only=kill_before:OffsetCommit:1")
def test_a_long_commit_interval_is_waited_for(explored):
    assert "duplicated" in explored.violations


@explores(worker("commits-on-revoke"), AT_LEAST_ONCE, "--only=rebalance")
def test_partitions_are_revoked_while_their_records_are_in_hand(explored):
    assert "lost" in explored.violations


@explores(worker("commits-on-revoke-fixed"), AT_LEAST_ONCE, "--only=rebalance")
def test_a_worker_that_finishes_its_records_when_they_are_revoked_holds(explored):
    explored.assert_held()


@explores(worker("uncommitted-input"), EXACTLY_ONCE, "--only=transactional_input")
def test_a_failure_on_transactional_input_says_how_to_leave_that_out(explored):
    assert "aborted_input" in explored.violations
    assert "give --skip transactional_input" in explored.text


@explores(worker("gives-up-quietly"), AT_LEAST_ONCE, "--only=lasting_refusal:1")
def test_writes_fail_until_a_workers_attempts_are_used_up(explored):
    assert "lost" in explored.violations


@explores(worker("gives-up-quietly-fixed"), AT_LEAST_ONCE, "--only=lasting_refusal:1")
def test_a_growing_back_off_outlasts_such_failures(explored):
    explored.assert_held()


@explores(
    worker("last-result-only"),
    *WORKERS["last-result-only"].promise,
    "--only=first_part_refused",
    "--only=last_part_refused",
)
def test_one_topic_of_a_write_is_refused_and_the_other_stored(explored):
    assert "invoices" in explored.violations["lost"]["summary"]
    assert explored.report["failures"][0]["fault"].startswith("last_part_refused")


@explores(worker("unchecked-last-flush"), AT_LEAST_ONCE, "--skip=stalls", "--skip=input")
def test_the_flush_at_a_shutdown_fails(explored):
    assert "lost" in explored.violations
    assert explored.report["failures"][0]["fault"].startswith("terminate")


@explores(worker("sleeps-after-failure"), EXACTLY_ONCE, "--only=timeout:EndTxn:1")
def test_a_worker_that_hangs_is_stuck(explored):
    assert list(explored.violations) == ["stuck"]


@explores(worker("stale-pid-file"), EXACTLY_ONCE, "--only=kill_after:EndTxn:1")
def test_a_worker_that_only_crashes_is_stuck(explored):
    assert "restarts" in explored.violations["stuck"]["summary"]
    assert "timed out" not in explored.text


@explores(
    edited(
        "python/exactly_once",
        "producer.abort_transaction()",
        "producer.abort_transaction(); import time; time.sleep(30)",
    ),
    EXACTLY_ONCE,
    "--only=abortable_error:TxnOffsetCommit:1",
)
def test_a_worker_that_backs_off_is_not(explored):
    explored.assert_held()


@explores(
    worker("uncommitted-input"),
    EXACTLY_ONCE,
    "--setup",
    post("/topics/orders/records", '{"records": [{"key": "no"}], "transaction": "aborted"}')
    + f" && {ONE_ORDER}",
)
def test_a_violation_without_any_fault_is_a_failure(explored):
    assert "aborted_input" in explored.violations
    assert explored.report["failures"][0]["fault"] == "none"


@explores(edited("python/exactly_once", "in orders:\n", "in orders[:1]:\n"), EXACTLY_ONCE)
def test_a_filter_breaks_a_promise_of_one_for_one(explored):
    assert "lost" in explored.violations


@explores(edited("python/exactly_once", "key=order.key()", 'key=b"x" + order.key()'), EXACTLY_ONCE)
def test_nothing_can_be_said_if_no_output_matches_an_input(explored):
    assert (explored.status, explored.report["outcome"]) == (3, "inconclusive")
    assert "key" in explored.report["obstacle"]


@explores(
    edited("python/exactly_once", "value=order.value()", "value=os.urandom(8)"),
    "--exactly-once=invoices",
    "--by=value",
    "--only=drop_request:EndTxn:1",
)
def test_a_worker_is_not_held_to_output_that_differs_in_every_run(explored):
    assert explored.status == 3
    assert "two runs without faults" in explored.report["obstacle"]


@explores(
    edited(
        "python/exactly_once",
        "        rewind()\n",
        "        rewind()\n"
        "        producer.begin_transaction()\n"
        '        producer.produce("invoices", key="retry")\n'
        "        producer.commit_transaction()\n",
    ),
    EXACTLY_ONCE,
    "--only=abortable_error:TxnOffsetCommit:1",
)
def test_output_that_only_a_fault_brings_is_a_violation(explored):
    assert list(explored.violations) == ["unexpected"]


@explores(worker("outbox-marks-first"), AT_LEAST_ONCE, "--only=kill_before:Produce:2")
def test_a_relay_that_runs_for_ever_can_lose_a_row(explored):
    assert "offset" not in explored.violations["lost"]["advice"]


@explores(worker("outbox-relay"), AT_LEAST_ONCE, "--only=drop_response:Produce:6")
def test_a_relay_comes_to_rest_after_its_last_reply_is_lost(explored):
    explored.assert_held()


@explores(worker("rejoins"), EXACTLY_ONCE, "--only=abortable_error", "--only=evict:TxnOffsetCommit")
def test_only_an_evicted_member_is_told_that_it_is_unknown(explored):
    explored.assert_held()


@explores(example("python/flawed_no_rewind"), EXACTLY_ONCE, "--only=abortable_error")
def test_an_abortable_error_catches_a_worker_that_does_not_rewind(explored):
    assert "seek back" in explored.violations["lost"]["advice"]


@explores(example("python/exactly_once"), EXACTLY_ONCE, "--only=retriable_error:OffsetFetch")
def test_a_retriable_error_is_one_that_the_client_retries(explored):
    explored.assert_held()


@explores(worker("inbox-outbox"), AT_LEAST_ONCE, "--only=drop_response:OffsetCommit")
def test_work_is_waited_for_while_a_client_blocks_in_a_commit(explored):
    explored.assert_held()


@explores(worker("commits-on-delivery"), AT_LEAST_ONCE, "--only=partition_down")
def test_a_partition_that_is_down_catches_a_commit_that_overtakes_a_record(explored):
    assert "lost" in explored.violations


@explores(worker("commits-on-delivery-fixed"), AT_LEAST_ONCE, "--only=partition_down")
def test_it_costs_nothing_if_commits_wait_for_the_earliest_record(explored):
    explored.assert_held()


@explores(worker("first-partition"), AT_LEAST_ONCE, "--only=three_partitions:kill_after")
def test_a_fetch_spans_partitions(explored):
    assert "lost" in explored.violations


def test_a_fault_is_not_blamed_for_state_that_an_earlier_run_left(tmp_path):
    remembers = f'KTRIAL_RUN_DIR={tmp_path} exec "$@"'
    command = ["sh", "-c", remembers, "sh", *worker("inbox-outbox")()]

    explored = explore(command, AT_LEAST_ONCE, "--only=kill_after:OffsetCommit:1")

    assert (explored.status, explored.report["failures"]) == (3, []), explored.text
    assert "KTRIAL_RUN_DIR" in explored.report["obstacle"]


@explores(worker("leader-ack"), AT_LEAST_ONCE, "--only=lose_tail")
def test_a_lost_tail_catches_a_worker_that_waits_for_the_leader_alone(explored):
    assert "acks=all" in explored.violations["lost"]["advice"]
    assert "acks=1" in explored.warnings["lost_write"]["summary"]


@explores(worker("leader-ack-fixed"), AT_LEAST_ONCE, "--only=lose_tail")
def test_a_lost_tail_costs_nothing_under_acks_all(explored):
    explored.assert_held()
    assert not explored.warnings


@explores(worker("two-phase"), EXACTLY_ONCE, "--only=kill_before:EndTxn:1")
def test_a_prepared_transaction_outlives_a_slow_restart(explored):
    explored.assert_held()


@explores(
    edited(
        "python/exactly_once", '"billing-1"', 'str(os.getpid()), "transaction.timeout.ms": 9000'
    ),
    EXACTLY_ONCE,
    "--only=kill_before:EndTxn:1",
)
def test_an_abandoned_transaction_is_left_to_its_own_timeout(explored):
    explored.assert_held()


@explores(
    edited(
        "python/exactly_once",
        "consumer.subscribe(",
        "consumer.assign([__import__('confluent_kafka').TopicPartition('orders', 0)]); (",
    ),
    EXACTLY_ONCE,
    "--only=three_partitions",
    "--only=kill_after:EndTxn:1",
)
def test_a_worker_for_one_partition_is_not_blamed_for_three(explored):
    explored.assert_held()
    assert any("only some of the partitions" in it for it in explored.report["not_checked"])


@explores(
    example("python/exactly_once"),
    *(EXACTLY_ONCE, "--only=kill_after:EndTxn:1", "--setup", ONE_ORDER),
    records=0,
)
def test_the_promises_topics_exist_for_setup(explored):
    explored.assert_held()


@explores(
    example("python/exactly_once"),
    *(EXACTLY_ONCE, "--only=kill_after:EndTxn:1", "--setup"),
    post("/topics", '{"name": "orders", "partitions": 2}') + f" && {ONE_ORDER}",
    records=0,
)
def test_setup_may_still_create_them_itself(explored):
    explored.assert_held()


@explores(example("python/at_least_once"), EXACTLY_ONCE, "--only=kill_after:Produce:1")
def test_idempotence_is_not_advised_across_a_restart(explored):
    assert "duplicated" in explored.violations
    assert "enable.idempotence" not in explored.text


@explores(worker("running-total"), *WORKERS["running-total"].promise, "--only=kill_after:EndTxn:1")
def test_a_total_that_starts_again_is_put_down_to_state(explored):
    assert "state was not restored" in explored.violations["unexpected"]["advice"]


@pytest.mark.parametrize(
    "protocol",
    [
        pytest.param(
            name,
            marks=explores(
                edited("python/exactly_once", "kafka = {", f"kafka = {{{settings},"), EXACTLY_ONCE
            ),
        )
        for name, settings in {
            "TLS": '"security.protocol": "SSL"',
            "SASL": '"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", '
            '"sasl.username": "a", "sasl.password": "b"',
        }.items()
    ],
)
def test_a_secure_client_is_told_that_the_cluster_is_plain(explored, protocol):
    assert explored.status == 3
    assert protocol in explored.warnings["security_mismatch"]["summary"]
    assert "never connected" not in explored.text


# The one fault that exposes each flawed form. The Java workers of set 3 are too slow to start.
EXPOSED_BY = {
    ("postgres-insert", "postgres-insert-at-least-once"): "kill_before:OffsetCommit:1",
    ("postgres-upsert", "postgres-upsert-fixed"): "kill_after:OffsetCommit:1",
    ("postgres-offsets", "postgres-offsets-fixed"): "kill_before:Fetch:2",
    ("ordered-copy", "ordered-copy-fixed"): "final_error:Produce:1",
    ("outbox-expected-marks-first", "outbox-expected"): "kill_before:Produce:1",
    ("avro", "avro-fixed"): "kill_after:EndTxn:1",
    ("protobuf",): "kill_after:EndTxn:1",
}


def under(fault, application):
    flags = *application.promise, f"--only={fault}"
    mark = explores(application.command, *flags, records=application.records)
    return pytest.param(application, marks=mark, id=application.name)


@pytest.mark.parametrize(
    "application",
    [under(fault, WORKERS[name]) for names, fault in EXPOSED_BY.items() for name in names],
)
def test_a_worker_that_is_more_than_a_copy_gets_its_verdict(explored, application):
    if application.expected == "held":
        explored.assert_held()
    else:
        assert application.expected in explored.violations, explored.text
        assert explored.report["failures"][0]["fault"] != "none", explored.text


def test_a_successor_that_is_killed_as_it_takes_over_is_restarted(tmp_path):
    faults = [
        {"trigger": {"instance": 1, "api": "EndTxn", "nth": 1}, "action": "zombie"},
        {"trigger": {"instance": 2, "api": "InitProducerId", "nth": 1}, "action": "kill_after"},
    ]
    saved = tmp_path / "schedule.json"
    saved.write_text(json.dumps({"version": 1, "variant": "plain", "faults": faults}))

    explore(example("python/exactly_once")(), EXACTLY_ONCE, "--replay", str(saved)).assert_held()
