"""Runs pytest on tests that use the fixture."""

import os
import select
import subprocess
import sys

import pytest

pytest_plugins = ["pytester"]

TOPICS = """
import pytest
pytestmark = pytest.mark.kafka_cluster(topics={"orders": 1, "invoices": 1})
"""


def test_a_rule_that_never_fired_fails_the_test(pytester):
    pytester.makepyfile("def test(kafka_cluster): kafka_cluster.add_fault(action='hold')")

    result = pytester.runpytest_subprocess()

    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*fault rule 1 never fired*hold*"])


def test_a_marker_with_unnamed_arguments_is_refused(pytester):
    pytester.makepyfile(TOPICS + "@pytest.mark.kafka_cluster(3)\ndef test(kafka_cluster): ...")

    result = pytester.runpytest_subprocess()

    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*takes only brokers=*"])


def test_a_promise_is_checked_unless_the_test_asks_for_the_verdict(pytester):
    pytester.makepyfile(
        TOPICS
        + """
@pytest.mark.parametrize("asks", [False, True])
def test(kafka_cluster, asks):
    kafka_cluster.promise(exactly_once="orders:invoices", ordered=True)
    kafka_cluster.write("orders", [("a", "1")])
    kafka_cluster.write("invoices", [("a", "1"), ("a", "1")])
    assert not asks or kafka_cluster.verdict().findings[0]["kind"] == "duplicated"
"""
    )

    result = pytester.runpytest_subprocess()

    result.assert_outcomes(failed=1, passed=1)
    result.stdout.fnmatch_lines(
        ["*ktrial state*", "invoices-0*", "*ktrial verdict*", "error?dupl*"]
    )


def test_each_test_has_its_own_cluster_under_xdist_and_none_is_left(pytester):
    pytester.makepyfile(
        TOPICS
        + """
@pytest.mark.parametrize("number", range(6))
def test(kafka_cluster, number):
    kafka_cluster.write("orders", [("a", "1")])
    assert len(kafka_cluster.committed_records("orders")) == 1
    print(kafka_cluster._server._process.pid, file=open("pids", "a"), flush=True)
"""
    )

    pytester.runpytest_subprocess("-n", "2").assert_outcomes(passed=6)

    for pid in (pytester.path / "pids").read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="it waits on a pidfd")
def test_a_cluster_ends_when_its_test_process_is_killed():
    program = "import ktrial; c = ktrial.Cluster(); print(c._server._process.pid); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", program], **pipes) as tests:
        server = os.pidfd_open(int(tests.stdout.readline()))
        tests.kill()

    assert select.select([server], [], [], 60)[0]
