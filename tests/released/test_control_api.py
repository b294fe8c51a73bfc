"""Every released route of the control API takes and gives the fields that it did."""

import json
import os
import subprocess

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from shapes import FAULT, STEP, VERDICT, VIOLATION, assert_shape

PARTITION = {"topic": "orders", "partition": 0}
GROUP = {"group": "billing"}
WORKER = {"transactional_id": "billing-1"}


@pytest.fixture
def server(serve):
    return serve("--topic orders --topic invoices --brokers 2")


@pytest.fixture
def billed(server):
    """A server on which a worker has billed one order, and is waiting for more."""
    server.post("/topics/orders/records", records=[{"key": "a"}])
    program = os.environ["RELEASED_WORKERS"] + "/released_exactly_once"
    with subprocess.Popen(program, env={"KAFKA_BOOTSTRAP_SERVERS": server.bootstrap}) as worker:
        try:
            server.post("/wait", until="records_committed", topic="invoices", records=1)
            server.post("/wait", until="group_drained", topic="orders", **GROUP)
            server.post("/wait", until="group_stable", members=1, **GROUP)
            server.post("/wait", until="transaction_ended", **WORKER)
            yield server
        finally:
            worker.kill()


def named(items, field, name):
    [item] = [item for item in items if item[field] == name]
    return item


def test_topics_and_records(server):
    server.post("/topics", name="t", partitions=2, replicas=1, settings={"retention.ms": -1})
    record = {"key": "k", "value": {"base64": "/w=="}, "partition": 1, "timestamp": 5}

    server.post("/topics/t/records", records=[record | {"headers": [["h", "v"]]}])

    [read] = server.get("/topics/t/records")["records"]
    assert_shape(read, record | {"offset": 0})
    assert read["headers"] == [["h", "v"]]


def test_fixture_transactions_and_reset(server):
    path = "/topics/orders/records"
    for ending in ["committed", "aborted"]:
        server.post(path, records=[{"value": ending}], transaction=ending)
    for ending in ["commit", "abort"]:
        opened = server.post(path, records=[{"value": ending}], transaction="open")
        server.post(f"/transactions/{opened['transactional_id']}/{ending}")

    assert [record["value"] for record in server.get(path)["records"]] == ["committed", "commit"]
    server.post("/reset")
    assert server.get(path)["records"] == []


@pytest.mark.parametrize(
    "rule",
    [
        {"action": "error", "error": "NOT_COORDINATOR", "api": "EndTxn", "nth": 2, "times": 3},
        {"action": "error_after_apply", "error": "REQUEST_TIMED_OUT", **PARTITION},
        {"action": "drop_request", "client_id": "c", "broker": 2},
        {"action": "drop_response", "api": "Fetch", "nonempty": True},
        {"action": "delay", "ms": 5, **GROUP},
        {"action": "hold", **WORKER},
        {"action": "hold_markers", "after": 1},
    ],
    ids=lambda rule: rule["action"],
)
def test_fault_rules(server, rule):
    added = server.post("/faults", **rule)
    path = f"/faults/{added['id']}"

    assert_shape(added, FAULT | rule)
    assert_shape(server.get(path), FAULT | rule)
    assert_shape(server.get("/faults"), {"faults": [FAULT | rule]})
    assert_shape(server.post(f"{path}/release"), {"released": 0})
    server.json("DELETE", path)
    assert server.get("/faults")["faults"] == []


def test_the_state_of_a_worker_in_mid_transaction(billed):
    held = billed.post("/faults", action="hold", api="EndTxn")
    billed.post("/topics/orders/records", records=[{"key": "b"}])
    billed.post("/wait", until="fault_hit", id=held["id"], hits=1, timeout_ms=30_000)
    billed.post("/wait", until="transaction_open", **WORKER)
    billed.post("/operations/cut_off", client_id="other")

    state = billed.get("/state")

    writer = {"producer_id": int, "hanging": False, **WORKER}
    member = {"id": str, "instance_id": None, "client_id": str, "session_left_ms": int | None}
    position = {"committed": 1, "pending": [{"offset": 2, **writer}], "lag": int, **PARTITION}
    group = {"id": "billing", "coordinator": int, "protocol": str, "state": "Stable"}
    group |= {"generation": int, "awaited": list, "offsets": [position]}
    transaction = {"coordinator": int, "state": "Ongoing", "open": True, "producer_id": int}
    transaction |= {"epoch": int, "age_ms": int, "timeout_ms": int, **WORKER}
    log = {"partition": 0, "leader": int, "leader_epoch": int, "held_by": writer}
    log |= {"start_offset": 0, "stable_offset": 2, "end_offset": 3}
    shape = {
        "now_ms": int,
        "brokers": [{"id": int, "address": str, "running": True}],
        "groups": [group | {"members": [member | {"partitions": [PARTITION]}]}],
        "transactions": [transaction | {"partitions": [{"topic": str, "partition": int}]}],
        "faults": [FAULT | {"hits": 1, "held": 1}],
        "cut_off": ["other"],
        "connections": int,
        "requests": {"EndTxn": int},
        "text": str,
    }
    assert_shape(state, shape)
    assert_shape(named(state["topics"], "name", "invoices"), {"partitions": [log]})
    assert_shape(billed.get("/groups/billing/offsets"), {"offsets": [{"offset": 1, **PARTITION}]})


def test_a_promise_that_holds(billed):
    billed.post("/promises", exactly_once="orders:invoices", by="key", **GROUP)
    billed.post("/promises", at_least_once="orders:invoices")

    assert_shape(billed.get("/verdict"), VERDICT | {"outcome": "held", "text": str})
    assert_shape(billed.get("/history"), {"dropped": 0, "steps": [STEP]})
    status, page = billed.call("GET", "/")
    assert (status, page[:15].lower()) == (200, "<!doctype html>")


def test_a_promise_that_breaks(billed):
    billed.post("/promises", exactly_once="orders:invoices")
    producer = Producer({"bootstrap.servers": billed.bootstrap})
    producer.produce("invoices", key="a", value="due")
    assert producer.flush(60) == 0

    verdict = billed.get("/verdict")

    assert_shape(verdict, VERDICT | {"outcome": "broken"})
    assert_shape(named(verdict["findings"], "kind", "duplicated"), VIOLATION | {"steps": [STEP]})


def test_operations_on_a_group(billed):
    [group] = billed.get("/state")["groups"]
    [member] = group["members"]

    billed.post("/operations/evict_member", member_id=member["id"], **GROUP)
    billed.post("/operations/evict_client", client_id=member["client_id"])
    billed.post("/operations/evict_group", **GROUP)
    billed.post("/operations/crash_group_coordinator", **GROUP)
    billed.post("/operations/move_group_coordinator", to=3 - group["coordinator"], **GROUP)

    assert_shape(billed.get("/state"), {"groups": [{"coordinator": 3 - group["coordinator"]}]})


def test_expiring_offsets(server):
    consumer = Consumer({"bootstrap.servers": server.bootstrap, "group.id": "billing"})
    consumer.commit(offsets=[TopicPartition("orders", 0, 1)], asynchronous=False)
    consumer.close()

    server.post("/operations/expire_offsets", **GROUP)

    assert server.get("/groups/billing/offsets")["offsets"] == []


def test_operations_on_a_transaction(server):
    opened = server.post("/topics/orders/records", records=[{}], transaction="open")
    id = {"transactional_id": opened["transactional_id"]}
    [before] = server.get("/state")["transactions"]
    other = 3 - before["coordinator"]

    server.post("/operations/crash_transaction_coordinator", **id)
    server.post("/operations/move_transaction_coordinator", to=other, **id)
    server.post("/operations/expire_transaction", **id)
    assert_shape(server.get("/state"), {"transactions": [{"coordinator": other, "open": False}]})

    server.post("/operations/expire_producer", producer_id=before["producer_id"])
    server.post("/operations/expire_transactional_id", **id)
    assert server.get("/state")["transactions"] == []


def test_operations_on_the_cluster(server):
    before = server.get("/state")["now_ms"]

    server.post("/clock/advance", ms=3_600_000)
    server.post("/operations/move_leader", to=2, **PARTITION)
    server.post("/operations/stop_broker", broker=1)
    server.post("/operations/start_broker", broker=1)
    server.post("/operations/cut_off", client_id="c")
    server.post("/operations/heal", client_id="c")
    server.post("/operations/clean_topic", topic="orders")
    server.post("/operations/note", text="the power failed")

    state = server.get("/state")
    assert state["now_ms"] >= before + 3_600_000
    assert_shape(state, {"brokers": [{"running": True}], "cut_off": []})
    assert_shape(named(state["topics"], "name", "orders"), {"partitions": [{"leader": 2}]})
    assert any("the power failed" in step["text"] for step in server.get("/history")["steps"])


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/faults", {"action": "hold", "api": "EndTx"}, 400, {"field": "api"}),
        ("/operations/stop_broker", {}, 400, {"field": "broker"}),
        ("/operations/no_such_operation", {}, 404, {}),
        ("/topics/missing/records", {"records": [{}]}, 404, {}),
        ("/state", {}, 405, {}),
        ("/topics", {"name": "orders"}, 409, {}),
        ("/wait", {"until": "transaction_open", "timeout_ms": 1, **WORKER}, 504, {}),
    ],
)
def test_refusals(server, path, body, status, field):
    given, text = server.call("POST", path, body)

    assert given == status, text
    assert_shape(json.loads(text), {"error": str, **field})
