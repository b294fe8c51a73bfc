"""`run` and `explore` keep their exit statuses, their JSON and the names of their faults."""

import json
import os
import shlex
import sys

import pytest
from shapes import FAULT, VERDICT, VIOLATION, assert_shape

SOUND = os.environ["RELEASED_WORKERS"] + "/released_exactly_once"
FLAWED = os.environ["RELEASED_WORKERS"] + "/released_flawed_seen_set"
BILLING = "--records orders:1 --exactly-once orders:invoices --json report.json --html page.html"
# A job that ends by itself. It commits its offset, and as many invoices as its argument says.
JOB = """
import os, sys
from confluent_kafka import Consumer, Producer, TopicPartition

cluster = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
consumer = Consumer(cluster | {"group.id": "billing"})
consumer.assign([TopicPartition("orders", 0, 0)])
[order] = consumer.consume(1, 60)
assert (order.key(), order.value()) == (b"orders-1", b'{"id":1}')
producer = Producer(cluster | {"transactional.id": "billing"})
producer.init_transactions()
producer.begin_transaction()
for _ in range(int(sys.argv[1])):
    producer.produce("invoices", key=order.key())
offsets = [TopicPartition("orders", 0, 1)]
producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
producer.commit_transaction()
consumer.close()
"""
EXPLORATION = {
    "outcome": str,
    "obstacle": None,
    "planned": int,
    "tried": int,
    "not_reached": int,
    "failures": [],
    "inconclusive": [],
    "warnings": list,
    "runs": [{"fault": str, "result": str}],
}
FAULTS = [
    "kill_after:EndTxn:1",
    "kill_before:EndTxn:1",
    "abortable_error:TxnOffsetCommit:1",
    "timeout:EndTxn:1",
    "evict:TxnOffsetCommit:1",
    "drop_request:Produce:1",
    "drop_response:EndTxn:1",
    "error_after_apply:Produce:1",
    "retriable_error:InitProducerId:1",
]


@pytest.fixture
def report(tmp_path):
    def read():
        assert (tmp_path / "page.html").read_text().lower().startswith("<!doctype html>")
        return json.loads((tmp_path / "report.json").read_text())

    return read


def test_run_gives_the_command_its_variables(ktrial):
    script = 'test "$KAFKA_BOOTSTRAP_SERVERS" -a "$KTRIAL_CONTROL_URL" -a -d "$KTRIAL_RUN_DIR"'

    ktrial("run -- sh -c", script, status=0)


def test_run_when_the_promise_holds(ktrial, report):
    fault = "api=Produce,nth=1,action=drop_response"

    ktrial(f"run {BILLING} --fault {fault} --", sys.executable, "-c", JOB, "1", status=0)

    verdict = VERDICT | {"outcome": "held"}
    faults = [FAULT | {"api": "Produce", "hits": 1}]
    shape = {"outcome": "held", "failure": None, "faults": faults, "verdict": verdict}
    assert_shape(report(), shape)


@pytest.mark.parametrize(("invoices", "kind"), [("0", "lost"), ("2", "duplicated")])
def test_run_when_the_promise_breaks(ktrial, report, invoices, kind):
    ktrial(f"run {BILLING} --", sys.executable, "-c", JOB, invoices, status=1)

    assert_shape(report(), {"outcome": "broken", "verdict": VERDICT})
    findings = [it for it in report()["verdict"]["findings"] if it["kind"] == kind]
    assert_shape(findings, [VIOLATION])


def test_run_when_nothing_can_be_concluded(ktrial, report):
    ktrial(f"run {BILLING} -- true", status=3)

    assert_shape(report(), {"outcome": "inconclusive", "verdict": {"doubts": [str]}})


@pytest.mark.parametrize("ending", ["-- false", "--timeout 0.1 -- sleep 600"])
def test_run_when_the_command_fails(ktrial, report, ending):
    ktrial(f"run {BILLING} {ending}", status=4)

    assert_shape(report(), {"failure": str})


@pytest.mark.parametrize(
    "flags", ["run --records orders", "explore", f"explore {BILLING} --only no_such_fault"]
)
def test_wrong_usage(ktrial, flags):
    ktrial(f"{flags} -- true", status=2)


def test_explore_tries_each_fault_by_its_name(ktrial, report):
    only = " ".join(f"--only {fault}" for fault in FAULTS)

    ktrial(f"explore {BILLING} {only} --keep-going --", SOUND, status=0)

    assert_shape(report(), EXPLORATION | {"outcome": "held", "runs": [{"result": "held"}]})
    assert {run["fault"] for run in report()["runs"]} == set(FAULTS)


@pytest.mark.parametrize("part", ["abortable_error", "drop_response:Produce", "Produce:1"])
def test_explore_takes_part_of_a_name(ktrial, report, part):
    ktrial(f"explore {BILLING} --only {part} --", SOUND, status=0)

    assert_shape(report(), EXPLORATION)
    assert all(part in run["fault"] for run in report()["runs"])


def test_explore_catches_a_flaw_and_says_how_to_replay_it(ktrial, report):
    fault = "abortable_error:TxnOffsetCommit:1"

    ktrial(f"explore {BILLING} --only {fault} -j 1 --settle 0.5 --timeout 60 --", FLAWED, status=1)

    failure = {"fault": fault, "description": str, "unfinished": str | None, "replay": str}
    failure |= {"verdict": VERDICT | {"outcome": "broken"}, "output": list}
    shape = {"outcome": "broken", "failures": [failure], "runs": [{"result": "broken"}]}
    assert_shape(report(), EXPLORATION | shape)
    [failure] = report()["failures"]
    assert "lost" in [finding["kind"] for finding in failure["verdict"]["findings"]]
    ktrial("", *shlex.split(failure["replay"])[1:], status=1)


def test_explore_compares_with_the_run_without_faults(ktrial, tmp_path):
    flags = "--records orders:1 --exactly-once invoices --only kill_after:EndTxn:1"

    ktrial(f"explore {flags} --setup", f"touch {tmp_path}/ready", "--", SOUND, status=0)

    assert (tmp_path / "ready").exists()


def test_explore_when_nothing_can_be_concluded(ktrial, report):
    ktrial(f"explore {BILLING} -- false", status=3)

    assert_shape(report(), {"outcome": "inconclusive", "obstacle": str, "tried": 0, "runs": []})
