"""Clients that track leader epochs, on a log that an election truncates."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness.brokers import serve_three_kafkas, serve_three_ktrials
from harness.catalog import CONFLUENT_KAFKA, JAVA, LIBRARIES
from harness.driver import ClientError, Driver
from harness.observer import UNCOMMITTED, Observer

[FRANZ_GO] = (library for library in LIBRARIES if library.name == "franz-go")
TRACKING_EPOCHS = [JAVA, CONFLUENT_KAFKA, FRANZ_GO]
FOLLOWER = {"broker": 2, "topic": "orders"}

pytestmark = pytest.mark.full
each_library = pytest.mark.parametrize("library", TRACKING_EPOCHS, ids=lambda it: it.name)


@pytest.fixture(
    scope="module", params=[serve_three_ktrials, serve_three_kafkas], ids=["ktrial", "apache"]
)
def consumers(request):
    """One of each library. They have read a, b and c, and then x, y and z have followed a."""
    with request.param() as cluster, ExitStack() as drivers:
        bootstrap = cluster.bootstrap.split(",")[0]
        observer = Observer(bootstrap)
        drivers.enter_context(observer.admin)
        unclean = {"unclean.leader.election.enable": "true"}
        topic = observer.create_topic(replica_assignment=[[2, 3]], config=unclean)
        observer.write(topic, [("a", "-")])
        cluster.stop(3)
        observer.write(topic, [(key, "-") for key in "bc"])
        started = {}
        for library in TRACKING_EPOCHS:
            started[library] = drivers.enter_context(Driver(*library.command(), bootstrap))
            started[library].assign(topic, UNCOMMITTED)
            started[library].poll_until("c")

        cluster.stop(2)
        cluster.start(3)
        observer.write(topic, [(key, "-") for key in "xyz"])
        yield started


@each_library
def test_a_consumer_goes_back_to_where_the_logs_diverge(consumers, library):
    if library is FRANZ_GO:
        with pytest.raises(ClientError, match="lost records"):
            consumers[library].poll()
    records = consumers[library].poll_until("z")

    assert [(record.offset, record.key) for record in records] == [(1, "x"), (2, "y"), (3, "z")]


@each_library
def test_a_producer_sends_again_what_was_lost_with_the_leader(ktrial, library):
    server = ktrial("--brokers=2", "--topic=orders")
    survivor = server.bootstrap.split(",")[1]
    with ThreadPoolExecutor() as threads, Driver(*library.command(), survivor) as producer:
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
