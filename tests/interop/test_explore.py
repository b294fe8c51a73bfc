"""`ktrial explore` on the workers in examples/workers: it clears or catches each as it should."""

import functools
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, builds
from harness.brokers import ktrial_binary, serve_ktrial
from harness.catalog import JAVA
from harness.process import Process

WORKERS = REPOSITORY / "examples/workers"
EXACTLY_ONCE = "--exactly-once=orders:invoices"
AT_LEAST_ONCE = "--at-least-once=orders:invoices"
AS_WITHOUT_FAULTS = "--exactly-once=invoices"
LONGEST_EXPLORATION_S = 1200


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def java_command(name, folder):
    *java, class_path, _ = JAVA.command()
    libraries, sources = class_path.rpartition(os.pathsep)[2], WORKERS / "java"
    compiler = ["javac", "-proc:none", "-cp", libraries, "-sourcepath", sources, "-d", "classes"]
    subprocess.run([*compiler, sources / f"{name}.java"], cwd=folder, check=True)
    subprocess.run(["jar", "cf", "worker.jar", "-C", "classes", "."], cwd=folder, check=True)
    program = ["-cp", f"{libraries}{os.pathsep}{folder}/worker.jar", name]
    # An archive of the classes that it loads halves the cost of each of its hundreds of starts.
    archive = f"{folder}/classes.jsa"
    with serve_ktrial("--topic", "orders", "--topic", "invoices") as server:
        server.control("/topics/orders/records", {"records": [{"key": "b"}]})
        address = f"KAFKA_BOOTSTRAP_SERVERS={server.bootstrap}"
        with Process("env", address, *java, f"-XX:ArchiveClassesAtExit={archive}", *program) as jvm:
            server.control(
                "/wait", {"until": "records_committed", "topic": "invoices", "records": 1}
            )
            jvm.terminate()
    return [*java, f"-XX:SharedArchiveFile={archive}", *program]


@pytest.fixture(scope="session")
def command_of(tmp_path_factory):
    @functools.cache
    def command(worker):
        language, name = worker.split("/")
        if language == "python":
            return [sys.executable, WORKERS / f"{worker}.py"]
        if language == "rust":
            return [builds.rust(name)]
        return java_command(name, tmp_path_factory.mktemp(name))

    return command


@pytest.fixture
def explore(tmp_path):
    def run(*arguments):
        report = tmp_path / "report.json"
        command = [ktrial_binary(), "explore", "--records=orders:6", "--json", report, *arguments]
        status = subprocess.run(command, timeout=LONGEST_EXPLORATION_S).returncode
        return status, json.loads(report.read_text())

    return run


@pytest.mark.parametrize(
    ("worker", "promise"),
    [
        ("python/exactly_once", EXACTLY_ONCE),
        slow("python/at_least_once", AT_LEAST_ONCE),
        slow("java/Filter", AS_WITHOUT_FAULTS),
        ("rust/exactly_once", EXACTLY_ONCE),
        ("rust/fan_out", AS_WITHOUT_FAULTS),
    ],
)
def test_a_correct_worker_is_cleared(explore, command_of, worker, promise, round_number):
    status, report = explore(promise, "--", *command_of(worker))

    assert (status, report["outcome"]) == (0, "held")
    assert report["tried"] == report["planned"] > 2 * report["not_reached"]


@pytest.mark.parametrize(
    ("worker", "promise", "kind", "advice"),
    [
        slow("python/flawed_commit_first", AT_LEAST_ONCE, "lost", "committed before the output"),
        ("python/flawed_no_rewind", EXACTLY_ONCE, "lost", "seek back"),
        ("python/flawed_offsets_outside", EXACTLY_ONCE, "duplicated", "not committed in the"),
        ("java/FlawedIdempotenceOnly", EXACTLY_ONCE, "duplicated", "not written in a transaction"),
        slow("java/FlawedOffByOne", EXACTLY_ONCE, "duplicated", "which is one more"),
        slow("rust/flawed_seen_set", EXACTLY_ONCE, "lost", "outside Kafka"),
        slow("rust/flawed_split_fan_out", AS_WITHOUT_FAULTS, "lost", ""),
    ],
)
def test_a_flawed_worker_is_caught(
    explore, command_of, worker, promise, kind, advice, round_number
):
    status, report = explore(promise, "--", *command_of(worker))

    assert (status, report["outcome"]) == (1, "broken")
    finding = report["failures"][0]["verdict"]["findings"][0]
    assert (finding["kind"], finding["blame"]) == (kind, "application")
    assert advice in finding["advice"]


def test_the_replay_command_runs_that_fault_alone(explore, command_of):
    worker = command_of("python/flawed_offsets_outside")
    _, report = explore("--only=kill_after", "--only", "evict", EXACTLY_ONCE, "--", *worker)
    [failure] = report["failures"]
    path = {"PATH": f"{Path(ktrial_binary()).parent}{os.pathsep}{os.environ['PATH']}"}

    replay = subprocess.run(
        failure["replay"], shell=True, env=os.environ | path, stdout=subprocess.PIPE, text=True
    )

    assert replay.returncode == 1
    assert failure["description"] in replay.stdout
    assert "1 of 1 faults tried" in replay.stdout


def test_setup_loads_the_input_and_keep_going_tries_every_fault(explore, command_of):
    load = f"echo mine:1 | {shlex.join(builds.kcat())} -Pb $KAFKA_BOOTSTRAP_SERVERS -t orders -K:"
    worker = command_of("python/flawed_offsets_outside")

    status, report = explore(
        "--setup", load, "--keep-going", "--only=kill_after:EndTxn", EXACTLY_ONCE, "--", *worker
    )

    assert status == 1
    assert report["tried"] == report["planned"] >= len(report["failures"]) > 1
    assert report["failures"][0]["verdict"]["promises"][0]["inputs"] == 7


def test_a_worker_that_changes_its_transactional_id_is_not_left_waiting(explore):
    source = (WORKERS / "python/exactly_once.py").read_text()
    worker = [sys.executable, "-c", source.replace('"billing-1"', "str(os.getpid())")]

    status, report = explore("--only=kill_before:EndTxn:1", EXACTLY_ONCE, "--", *worker)

    assert (status, report["runs"][0]["result"]) == (0, "held")


def test_a_filter_does_not_fit_a_promise_of_one_for_one(explore):
    source = (WORKERS / "python/exactly_once.py").read_text()
    worker = [sys.executable, "-c", source.replace("in orders:\n", "in orders[:1]:\n")]

    status, report = explore(EXACTLY_ONCE, "--", *worker)

    assert status == 3
    assert report["obstacle"].startswith("without any fault, invoices is missing")
