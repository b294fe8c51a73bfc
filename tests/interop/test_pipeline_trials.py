"""The pipeline's examples, on trial under `explore`."""

import json
import shlex

import pytest

from harness import builds
from harness.explorations import explore
from harness.workers import EXACTLY_ONCE

pytestmark = pytest.mark.full


def example(name, arguments):
    return ["sh", "-c", f'cd "$KTRIAL_RUN_DIR" && exec "$0" {arguments}', builds.rust(name)]


def copying():
    return example("exactly_once_copy", "orders invoices checkpoints")


def test_logs_to_files_loses_no_line(tmp_path):
    lines = [f"host{number % 2} request {number}" for number in range(250)]
    log, expected = tmp_path / "access.log", tmp_path / "expected.jsonl"
    log.write_text("".join(f"{line}\n" for line in lines))
    expected.write_text("".join(f"{json.dumps({'key': line})}\n" for line in lines))

    explored = explore(
        example("logs_to_files", f"channel {shlex.quote(str(tmp_path))} out positions.json"),
        *("--topic", "channel:1", "--at-least-once", "files", "--expect", f"files:{expected}"),
        *("--sink", 'files=cat "$KTRIAL_RUN_DIR"/out/*'),
        records=0,
    )

    explored.assert_held()
    assert explored.report["hazards"]["kill_at_sink"]["not_reached"] == 0


def test_exactly_once_copy_copies_each_order_once():
    explore(copying(), *EXACTLY_ONCE).assert_held()


def test_a_checkpointed_transaction_that_times_out_comes_out_as_that():
    explored = explore(copying(), *EXACTLY_ONCE, "--only", "timeout:EndTxn")

    assert list(explored.violations) == ["stuck"], explored.text
    assert "transaction timed out" in explored.violations["stuck"]["advice"]
    assert "are lost" in "".join(explored.report["failures"][0]["output"])
