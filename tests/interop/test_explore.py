"""`ktrial explore` on the workers in examples/workers, and what its flags do."""

import json
import os
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.brokers import ktrial_binary
from harness.examples import edited, example
from harness.explorations import explore

EXACTLY_ONCE = "--exactly-once=orders:invoices"
AT_LEAST_ONCE = "--at-least-once=orders:invoices"
AS_WITHOUT_FAULTS = "--exactly-once=invoices"
OFFSETS_OUTSIDE = example("python/flawed_offsets_outside")
CORRECT = example("python/exactly_once")

explores = pytest.mark.explores


def case(worker, promise, *values, slow=False, flags=()):
    marks = [explores(example(worker), promise, *flags)] + [pytest.mark.full] * slow
    return pytest.param(worker, *values, marks=marks, id=worker)


@pytest.mark.parametrize(
    "worker",
    [
        case("python/exactly_once", EXACTLY_ONCE),
        case("python/at_least_once", AT_LEAST_ONCE, slow=True),
        case("java/Filter", AS_WITHOUT_FAULTS, slow=True),
        case("rust/exactly_once", EXACTLY_ONCE, slow=True),
        case("rust/fan_out", AS_WITHOUT_FAULTS),
    ],
)
def test_a_correct_worker_is_cleared(explored, worker, round_number):
    explored.assert_held()
    assert explored.report["tried"] > 2 * explored.report["not_reached"]
    assert explored.report["depth"] == 2
    assert all(f"\n  {part}: " in explored.text for part in ("tried", "not checked", "assumes"))


@pytest.mark.parametrize(
    ("worker", "kind", "advice"),
    [
        case("python/flawed_commit_first", AT_LEAST_ONCE, "lost", "committed before", slow=True),
        case("python/flawed_no_rewind", EXACTLY_ONCE, "lost", "seek back"),
        case("python/flawed_offsets_outside", EXACTLY_ONCE, "duplicated", "not committed in the"),
        case("java/FlawedIdempotenceOnly", EXACTLY_ONCE, "duplicated", "not written in a trans"),
        case("java/FlawedOffByOne", EXACTLY_ONCE, "duplicated", "which is one more", slow=True),
        # Runs race to be the first failure. Under some faults this worker's first output never
        # reaches the broker, and the history then bears out no advice.
        case("rust/flawed_seen_set", EXACTLY_ONCE, "lost", "outside Kafka", flags=["--jobs=1"]),
        case("rust/flawed_split_fan_out", AS_WITHOUT_FAULTS, "lost", "", slow=True),
    ],
)
def test_a_flawed_worker_is_caught(explored, worker, kind, advice, round_number):
    finding = explored.violations[kind]

    assert finding["blame"] == "application"
    assert advice in finding["advice"]


@explores(
    OFFSETS_OUTSIDE,
    EXACTLY_ONCE,
    "--keep-going",
    "--only=kill_after:EndTxn",
    "--setup",
    """curl -fsS -d '{"records": [{"key": "mine"}]}' $KTRIAL_CONTROL_URL/topics/orders/records""",
)
def test_setup_adds_input_and_keep_going_tries_every_fault(explored):
    report = explored.report

    assert explored.status == 1
    assert report["tried"] == report["planned"] >= len(report["failures"]) > 1
    assert report["failures"][0]["verdict"]["promises"][0]["inputs"] == 7


@explores(OFFSETS_OUTSIDE, EXACTLY_ONCE, records=1000)
def test_the_plan_does_not_grow_with_the_input_and_a_failure_is_shrunk(explored):
    assert "duplicated" in explored.violations
    assert explored.report["planned"] < 300
    assert explored.report["failures"][0]["verdict"]["promises"][0]["inputs"] == 6


@explores(OFFSETS_OUTSIDE, EXACTLY_ONCE, "--only=kill_after:EndTxn:1", "--allow=duplicated")
def test_an_allowed_violation_is_a_warning(explored):
    explored.assert_held()
    assert "duplicated" in explored.warnings


@explores(
    edited("python/at_least_once", "Producer(kafka)", 'Producer(kafka | {"acks": 1})'),
    AT_LEAST_ONCE,
    "--deny=weak_acks",
)
def test_a_denied_warning_is_a_violation(explored):
    assert list(explored.violations) == ["weak_acks"]


@explores(CORRECT, EXACTLY_ONCE, "--only=EndTxn:1", "--skip=stalls", "--skip=kill_after")
def test_skip_takes_away_from_only(explored):
    explored.assert_held()
    tried = set(explored.report["hazards"])
    assert {"kill_before", "timeout"} <= tried
    assert not {"kill_after", "stall", "late_response"} & tried


@explores(CORRECT, EXACTLY_ONCE, "--budget=45")
def test_a_budget_ends_the_search_and_says_what_was_left(explored):
    assert 0 < explored.report["tried"] < explored.report["planned"]
    assert "no time for" in explored.report["not_checked"][0]


@explores(
    edited(
        "python/exactly_once",
        "producer.init_transactions()",
        "import socket; port = socket.create_server(('127.0.0.1', 19471))\n"
        "producer.init_transactions()",
    ),
    EXACTLY_ONCE,
    "--jobs=4",
    "--only=kill_after:EndTxn",
    "--only=zombie:Fetch:1",
)
def test_a_worker_with_a_port_of_its_own_is_not_blamed_for_it(explored):
    explored.assert_held()
    assert {"fault": "zombie:Fetch:1", "result": "not_reached"} in explored.report["runs"]


def test_a_saved_failure_replays_under_both_commands(tmp_path):
    saved, junit = str(tmp_path / "schedule.json"), tmp_path / "junit.xml"
    found = explore(OFFSETS_OUTSIDE(), EXACTLY_ONCE, "--only=kill_after:EndTxn:2", "--save", saved)
    [failure] = found.report["failures"]
    path = {"PATH": f"{Path(ktrial_binary()).parent}{os.pathsep}{os.environ['PATH']}"}
    run = [ktrial_binary(), "run", "--records=orders:6", EXACTLY_ONCE, "--replay", saved]

    printed = subprocess.run(
        failure["replay"], shell=True, env=os.environ | path, stdout=subprocess.PIPE, text=True
    )
    flawed = subprocess.run([*run, "--junit", junit, "--", *OFFSETS_OUTSIDE()])
    mended = subprocess.run([*run, "--", *CORRECT()])

    assert (printed.returncode, flawed.returncode, mended.returncode) == (1, 1, 0)
    assert failure["description"] in printed.stdout
    assert "1 of 1 faults tried" in printed.stdout
    reported = ElementTree.parse(junit).find("testcase[@name='kill_after:EndTxn:2']/failure")
    assert "too many" in reported.get("message")


def test_an_interrupt_reports_what_has_been_found(tmp_path):
    report, page = tmp_path / "report.json", tmp_path / "page.html"
    flags = ["--records=orders:6", EXACTLY_ONCE, "--json", report, "--html", page]
    command = [ktrial_binary(), "explore", *flags, "--", *CORRECT()]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as it:
        assert any(line.startswith("[1/") for line in it.stderr)
        it.send_signal(signal.SIGINT)
        printed, _ = it.communicate()

    written = json.loads(report.read_text())
    assert it.returncode == 130
    assert (written["outcome"], written["interrupted"]) == ("inconclusive", True)
    assert written["runs"][0]["result"] == "held"
    assert "before the interrupt" in printed
    assert "orders-1" in page.read_text()
