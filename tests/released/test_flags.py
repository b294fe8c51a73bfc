"""Every released flag is still taken. `explore`'s own are put to work in test_trials.py."""

import json
import socket

import pytest
from shapes import assert_shape

CLUSTER = """--topic a:2 --topic b --brokers 2 --set transaction.version=1 --port 0 --host 127.0.0.1
    --advertised-host localhost --advertised-port 19092"""
TRIAL = f"{CLUSTER} --timeout 1.5 --records a:1 --records b:1 --json r --html r --group g"
EXPLORE = f"{TRIAL} --setup true --only EndTxn --only 2 --keep-going --settle 0.5"


@pytest.mark.parametrize(
    "line",
    [
        f"serve {CLUSTER} --control-port 0 --data-dir data --stop-on-eof",
        f"run {TRIAL} --exactly-once a:b --by key --fault action=hold --fault action=drop_request",
        f"run {TRIAL} --at-least-once a:b --by header:id",
        f"explore {EXPLORE} --exactly-once b --by json:/id --jobs 1",
        f"explore {EXPLORE} --at-least-once a:b --by value -j 1",
        "status --control-url http://127.0.0.1:9192 --json",
    ],
    ids=lambda line: line.split()[0],
)
def test_the_flags_are_taken(ktrial, line):
    # The help comes only once all that precedes it has been read without complaint.
    assert ktrial(f"{line} --help")
    ktrial(f"{line} --no-such-flag --help", status=2)


@pytest.mark.parametrize("flag", ["-h", "--help", "help", "-V", "--version"])
def test_it_describes_itself(ktrial, flag):
    assert "ktrial" in ktrial(flag)


@pytest.mark.parametrize("shell", ["bash", "elvish", "fish", "powershell", "zsh"])
def test_completions(ktrial, shell):
    assert "explore" in ktrial(f"completions {shell}")


def test_serve_builds_the_cluster_that_status_shows(serve, ktrial, monkeypatch):
    server = serve("--topic a:2 --brokers 2 --control-port 0 --advertised-host localhost")

    state = json.loads(ktrial(f"status --json --control-url {server.url}"))

    assert [broker["address"].split(":")[0] for broker in state["brokers"]] == ["localhost"] * 2
    assert [len(topic["partitions"]) for topic in state["topics"] if topic["name"] == "a"] == [2]
    host, port = server.bootstrap.split(",")[0].split(":")
    socket.create_connection((host, int(port))).close()
    monkeypatch.setenv("KTRIAL_CONTROL_URL", server.url)
    assert ktrial("status")


def test_serve_stops_with_its_input_and_resumes_from_its_data(serve, tmp_path):
    first = serve(f"--topic a --data-dir {tmp_path}")
    first.post("/topics/a/records", records=[{"value": "kept"}])

    first.process.stdin.close()
    assert first.process.wait() == 0

    second = serve(f"--data-dir {tmp_path}")
    assert_shape(second.get("/topics/a/records"), {"records": [{"value": "kept"}]})
