"""A whole exploration, with default flags, of each worker in workers/."""

import pytest

from harness.workers import WORKERS

pytestmark = pytest.mark.full


def explores(worker):
    return pytest.mark.explores(worker.command, *worker.promise, records=worker.records)


@pytest.mark.parametrize(
    "worker",
    [pytest.param(worker, marks=explores(worker), id=name) for name, worker in WORKERS.items()],
)
def test_it_gets_its_verdict(explored, worker, round_number):
    if worker.expected == "held":
        explored.assert_held()
    elif worker.expected in ("aborted_input", "reordered_records"):
        # At-least-once promises neither, so these are warnings.
        explored.assert_held()
        assert worker.expected in explored.warnings, explored.text
    else:
        assert {worker.expected, worker.alternative} & set(explored.violations), explored.text
