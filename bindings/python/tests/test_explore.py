import os
import select
import subprocess
import sys
from pathlib import Path

import pytest

from ktrial import Error, explore

WORKER = Path(__file__).parents[3] / "examples/workers/python/at_least_once.py"


def test_it_finds_the_fault_that_breaks_a_promise():
    report = explore(
        [sys.executable, WORKER],
        records={"orders": 1},
        exactly_once="orders:invoices",
        ordered=True,
        only="kill_after:Produce:1",
    )

    assert report.outcome == "broken", report
    assert report.failures[0]["fault"] == "kill_after:Produce:1"
    assert "error[duplicated]" in repr(report)


def test_it_takes_every_kind_of_promise_and_looks_at_the_sink_first(tmp_path):
    (records := tmp_path / "a.jsonl").write_text('{"key": "a"}\n')

    report = explore(
        [sys.executable, WORKER],
        inputs={"orders": records},
        expect={"table": records},
        sinks={"table": "echo leftover"},
        final="invoices",
        check="true",
    )

    assert 'it has "leftover"' in report.text


def test_wrong_flags_are_explained():
    with pytest.raises(Error, match="kill_aftr"):
        explore(["true"], skip=["kill_aftr"])


@pytest.mark.skipif(sys.platform != "linux", reason="it waits on a pidfd")
def test_it_ends_with_its_worker_when_its_test_process_is_killed(tmp_path):
    os.mkfifo(pipe := tmp_path / "pids")
    worker = ["sh", "-c", f"echo $$ $PPID >{pipe}; exec sleep 600"]
    program = (
        f"import ktrial; ktrial.explore({worker}, exactly_once='a:b', flags=['--timeout=600'])"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as tests:
        processes = [os.pidfd_open(int(pid)) for pid in pipe.read_text().split()]
        tests.kill()

    assert [bool(select.select([process], [], [], 30)[0]) for process in processes] == [True, True]
