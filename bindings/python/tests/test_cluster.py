import socket
import urllib.request

import pytest

from ktrial import Cluster, Error, NewRecord

API_VERSIONS = b"\0\0\0\x0b\0\x12\0\0\0\0\0\x07\0\x01c"


def test_records_keep_their_bytes_and_only_committed_ones_are_read(kafka_cluster):
    kafka_cluster.create_topic("orders", 2, settings={"retention.ms": -1})
    raw = NewRecord(key=b"\xff", headers=[("h", "é")], partition=1, timestamp=5)
    kafka_cluster.write_aborted("orders", [("a", "never")])
    kafka_cluster.write_committed("orders", [raw])
    undecided = kafka_cluster.write_open("orders", [NewRecord(value="later", partition=1)])

    [record] = kafka_cluster.committed_records("orders")
    assert (record.key, record.value, record.timestamp) == (b"\xff", None, 5)
    assert record.headers == [("h", "é".encode())]
    undecided.commit()
    assert kafka_cluster.committed_records("orders")[-1].value == b"later"
    assert kafka_cluster.group_offsets("a group/with odd letters") == {}


@pytest.mark.parametrize("action", ["hold", "hold_response"])
def test_what_a_rule_holds_is_waited_for_and_released(kafka_cluster, action):
    fault = kafka_cluster.add_fault(api="ApiVersions", action=action, times="forever")
    host, port = kafka_cluster.bootstrap_servers.split(":")
    with socket.create_connection((host, int(port))) as client:
        client.sendall(API_VERSIONS)
        fault.wait()
        assert (fault.hits, fault.release()) == (1, 1)
        assert client.recv(8)


@pytest.mark.kafka_cluster(brokers=3, flags=["--topic", "orders"])
def test_the_clock_and_operations_change_the_state(kafka_cluster):
    undecided = kafka_cluster.write_open("orders", [("a", "1")])
    kafka_cluster.wait_for_transaction_open(undecided.transactional_id)

    kafka_cluster.stop_broker(1)
    kafka_cluster.perform("cut_off", client_id="c")
    kafka_cluster.advance_clock(ms=901_000)

    kafka_cluster.wait_for_transaction_ended(undecided.transactional_id)
    assert kafka_cluster.state()["cut_off"] == ["c"]
    assert kafka_cluster.state()["topics"][0]["partitions"][0]["leader"] == 2
    kafka_cluster.reset()
    assert kafka_cluster.state()["transactions"] == []


@pytest.mark.kafka_cluster(topics={"orders": 1})
def test_a_sink_stands_for_an_output(kafka_cluster):
    kafka_cluster.promise(exactly_once="orders:table")
    kafka_cluster.write("orders", [("a", "1"), ("b", "2")])

    kafka_cluster.set_sink("table", ["a", ("b", "2")])

    assert kafka_cluster.verdict().held


def test_the_schema_registry_answers_at_its_url(kafka_cluster):
    with urllib.request.urlopen(f"{kafka_cluster.schema_registry_url}/subjects") as subjects:
        assert subjects.read() == b"[]"


@pytest.mark.kafka_cluster(brokers=3)
def test_a_follower_is_held_back_on_one_topic(kafka_cluster):
    for topic in ("a", "b"):
        kafka_cluster.create_topic(topic, replicas=3)

    def held():
        topics = [it for it in kafka_cluster.state()["topics"] if it["name"] in ("a", "b")]
        return [any(it["held"] for it in topic["partitions"][0]["replicas"]) for topic in topics]

    kafka_cluster.perform("hold_follower", broker=3, topic="a")
    assert held() == [True, False]
    kafka_cluster.release_follower(3)
    assert held() == [False, False]


def test_refusals_say_what_is_wrong(kafka_cluster):
    with pytest.raises(Error, match='the nearest is "EndTxn"'):
        kafka_cluster.add_fault(api="EndTx", action="hold")
    with pytest.raises(Error, match="that id is not initialised"):
        kafka_cluster.wait("transaction_open", transactional_id="t", timeout_ms=1)
    with pytest.raises(Error, match="the nearest is"):
        Cluster(settings={"num.partition": 3})


@pytest.mark.parametrize(
    ("condition", "arguments"),
    [("records_committed", ("t", 2)), ("group_stable", ("g", 1)), ("group_drained", ("g", "t"))],
)
@pytest.mark.kafka_cluster(topics={"t": 1})
def test_a_wait_gives_up_when_told_to(kafka_cluster, condition, arguments):
    kafka_cluster.write("t", [("a", "1")])

    with pytest.raises(Error, match="gave up after 1ms"):
        getattr(kafka_cluster, f"wait_for_{condition}")(*arguments, timeout_ms=1)


def test_a_missing_binary_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("KTRIAL_BIN", str(tmp_path / "missing"))

    with pytest.raises(Error, match=r"cannot run .*missing.*set KTRIAL_BIN"):
        Cluster()
