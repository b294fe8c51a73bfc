"""What `explore` makes of sinks, checks and values, each under the fault that matters to it."""

import sys

import pytest

from harness import builds
from harness.examples import edited, example
from harness.explorations import explore
from harness.workers import WORKERS

explores = pytest.mark.explores

LIST = "cut -d ' ' -f 1 $KTRIAL_RUN_DIR/ledger"
SINK = f"--sink=files={LIST}"
ONCE_IN_FILES = ("--exactly-once=orders:files", SINK)
SIX_LINES = f"--check={LIST} | wc -l | tee /dev/stderr | grep -qx ' *6'"
BEFORE_COMMIT = "--only=kill_before:OffsetCommit:2"
AFTER_COMMIT = "--only=kill_after:EndTxn:1"


def ledger(mode):
    return lambda: [*builds.python("file_ledger.py", builds.WORKERS), mode]


@explores(ledger("commit"), *ONCE_IN_FILES, BEFORE_COMMIT)
def test_a_write_that_is_repeated_gets_the_advice_for_sinks(explored):
    assert "upsert" in explored.violations["duplicated"]["advice"]


@explores(ledger("commit"), "--at-least-once=orders:files", SINK, "--only=crashes:plain")
def test_the_same_worker_keeps_at_least_once(explored):
    explored.assert_held()


@explores(ledger("commit"), "--exactly-once=files", SINK, BEFORE_COMMIT)
def test_a_sink_can_be_held_to_the_run_without_faults(explored):
    assert "duplicated" in explored.violations


@pytest.mark.full
@explores(ledger("position"), *ONCE_IN_FILES, "--only=kill_at_sink")
def test_a_crash_between_two_writes_to_a_sink_is_staged(explored):
    assert "duplicated" in explored.violations


@pytest.mark.full
@explores(ledger("count"), *ONCE_IN_FILES, "--only=kill_at_sink")
def test_offsets_in_the_sink_survive_it(explored):
    explored.assert_held()


@pytest.mark.full
@explores(ledger("commit"), SIX_LINES, BEFORE_COMMIT)
def test_a_check_that_fails_under_a_fault_shows_its_output(explored):
    assert explored.report["failures"][0]["fault"] != "none"
    assert [line.strip() for line in explored.violations["check_failed"]["output"]] == ["7"]


@explores(ledger("commit"), SIX_LINES, "--only=kill_after:OffsetCommit:2")
def test_a_check_is_a_promise_by_itself(explored):
    explored.assert_held()


COUNT_INVOICES = """
import os, confluent_kafka
settings = {"group.id": "audit", "auto.offset.reset": "earliest"}
settings["bootstrap.servers"] = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
consumer = confluent_kafka.Consumer(settings)
consumer.subscribe(["invoices"])
assert len(consumer.consume(6, 20)) == 6
consumer.close()
"""


@explores(
    example("python/exactly_once"), f"--check={sys.executable} -c '{COUNT_INVOICES}'", AFTER_COMMIT
)
def test_a_check_that_reads_kafka_is_not_taken_for_the_worker(explored):
    explored.assert_held()
    assert explored.report["not_reached"] == 0


@pytest.mark.full
@explores(
    example("python/exactly_once"),
    f"--check={sys.executable} -c '{COUNT_INVOICES}' && ! mkdir $KTRIAL_RUN_DIR/first-try",
    AFTER_COMMIT,
)
def test_a_check_that_is_run_again_reads_kafka_from_the_start(explored):
    explored.assert_held()


def test_rows_that_an_earlier_run_has_left_are_not_taken_for_output(tmp_path):
    command = ["env", f"KTRIAL_RUN_DIR={tmp_path}", *ledger("commit")()]
    shared = f"--sink=files=cut -d ' ' -f 1 {tmp_path}/ledger"
    flags = "--at-least-once=orders:files", shared, BEFORE_COMMIT

    stale = explore(command, *flags)
    emptied = explore(command, *flags, f"--setup=rm {tmp_path}/ledger")

    assert stale.status == 3
    assert "not empty before the program has started" in stale.report["obstacle"]
    emptied.assert_held()
    assert "one at a time" in emptied.text


@explores(WORKERS["running-total"].command, "--exactly-once=orders:invoices", AFTER_COMMIT)
def test_a_total_that_starts_again_earns_a_warning(explored):
    explored.assert_held()
    assert "state was not restored" in explored.warnings["wrong_value"]["advice"]


@explores(
    edited("python/exactly_once", "value=order.value()", "value=os.urandom(8)"),
    "--exactly-once=orders:invoices",
    "--deny=wrong_value",
    AFTER_COMMIT,
)
def test_values_that_differ_in_every_run_do_not(explored):
    explored.assert_held()
    assert "wrong_value" not in explored.warnings


@explores(
    WORKERS["uncommitted-input"].command, "--exactly-once=invoices", "--only=transactional_input"
)
@pytest.mark.full
def test_aborted_input_is_found_without_a_named_input(explored):
    assert "aborted_input" in explored.violations
