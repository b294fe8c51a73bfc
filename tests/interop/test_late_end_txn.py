"""KAFKA-17754 with the Java client, which speaks both transaction versions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.catalog import JAVA
from harness.driver import Driver


@pytest.mark.parametrize(
    ("version", "survivors", "findings", "late_answer"),
    [
        (1, ["second"], ["torn_transaction"], "abort (applied late)"),
        (2, ["first", "second"], [], "abort: PRODUCER_FENCED (applied late)"),
    ],
)
def test_a_late_abort_arrives_in_the_next_transaction(
    ktrial, version, survivors, findings, late_answer
):
    server = ktrial("--topic", "orders:2", "--set", f"transaction.version={version}")
    late = server.control("/faults", {"api": "EndTxn", "action": "hold"})["id"]
    with ThreadPoolExecutor() as threads, Driver(*JAVA.command(), server.bootstrap) as producer:
        producer.init("shop")
        producer.begin()
        producer.send("orders", "abandoned", "-")
        abort = threads.submit(producer.abort)
        server.control("/wait", {"until": "fault_hit", "id": late})
        server.control("/operations/cut_off", {"client_id": "producer-shop"})
        server.control("/operations/heal", {"client_id": "producer-shop"})
        abort.result()

        producer.begin()
        producer.send("orders", "first", "-")
        server.control(f"/faults/{late}/release", {})
        producer.send("orders", "second", "-", partition=1)
        producer.commit()

    records = server.control("/topics/orders/records")["records"]
    assert [record["key"] for record in records] == survivors
    assert [finding["kind"] for finding in server.control("/verdict")["findings"]] == findings
    steps = server.control("/history")["steps"]
    assert f"EndTxn #1 {late_answer}" in [step["text"] for step in steps]
