"""Clients that track leader epochs, on a log that an election truncates."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.catalog import CONFLUENT_KAFKA, JAVA, LIBRARIES
from harness.driver import ClientError, Driver
from harness.observer import UNCOMMITTED

[FRANZ_GO] = (library for library in LIBRARIES if library.name == "franz-go")
FOLLOWER = {"broker": 2, "topic": "orders"}

pytestmark = [
    pytest.mark.full,
    pytest.mark.parametrize("library", [JAVA, CONFLUENT_KAFKA, FRANZ_GO], ids=lambda it: it.name),
]


def write(server, *keys):
    records = [{"key": key, "value": "-"} for key in keys]
    server.control("/topics/orders/records", {"records": records})


def connect(library, server):
    """Bootstraps from broker 2, which never stops."""
    return Driver(*library.command(), server.bootstrap.split(",")[1])


def test_a_consumer_goes_back_to_where_the_logs_diverge(ktrial, library):
    server = ktrial("--brokers=2", "--topic=orders", "--set=unclean.leader.election.enable=true")
    write(server, "a")
    server.control("/operations/hold_follower", FOLLOWER)
    write(server, "b", "c")
    server.control("/clock/advance", {"ms": 30_000})
    with connect(library, server) as consumer:
        consumer.assign("orders", UNCOMMITTED)
        consumer.poll_until("c")

        server.control("/operations/stop_broker", {"broker": 1})
        write(server, "x", "y", "z")

        if library is FRANZ_GO:
            with pytest.raises(ClientError, match="lost records"):
                consumer.poll()
        records = consumer.poll_until("z")

    assert [(record.offset, record.key) for record in records] == [(1, "x"), (2, "y"), (3, "z")]


def test_a_producer_sends_again_what_was_lost_with_the_leader(ktrial, library):
    server = ktrial("--brokers=2", "--topic=orders")
    with ThreadPoolExecutor() as threads, connect(library, server) as producer:
        producer.init("shop")
        producer.begin()
        producer.send("orders", "first", "-")
        server.control("/operations/hold_follower", FOLLOWER)
        arrival = server.control("/faults", {"api": "Produce", "action": "hold"})["id"]
        second = threads.submit(producer.send, "orders", "second", "-")
        server.control("/wait", {"until": "fault_hit", "id": arrival})
        server.control(f"/faults/{arrival}/release", {})

        server.control("/operations/lose_tail", {"topic": "orders", "partition": 0})

        assert second.result() == 1
        producer.commit()

    records = server.control("/topics/orders/records")["records"]
    assert [record["key"] for record in records] == ["first", "second"]
    steps = [step["text"] for step in server.control("/history")["steps"]]
    assert "broker 2 took over, and orders-0@1 was lost" in steps
    assert server.control("/verdict")["findings"] == []
