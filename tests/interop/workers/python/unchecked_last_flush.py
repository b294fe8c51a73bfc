"""Flawed: at SIGTERM it sends what it holds and commits it, without checking that it arrived.

With --fixed it is correct, at least once: the last flush is checked as the others are.
"""

import signal
import sys
import threading
import time

import billing
from confluent_kafka import Message

FIXED = "--fixed" in sys.argv
BUFFER_S = 0.5

producer = billing.new_producer({"enable.idempotence": True})
consumer = billing.new_consumer()
buffer: list[Message] = []
stopping = threading.Event()


def flush(*, is_checked: bool) -> None:
    check = billing.raise_if_undelivered if is_checked else None
    for order in buffer:
        producer.produce("invoices", order.value(), order.key(), on_delivery=check)
    producer.flush()
    billing.commit(consumer, buffer)
    buffer.clear()


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
consumer.subscribe(["orders"], on_revoke=lambda *_: buffer.clear())
due = 0.0
while not stopping.is_set():
    if (order := billing.poll(consumer)) is not None:
        if not buffer:
            due = time.monotonic() + BUFFER_S
        buffer.append(order)
    if buffer and time.monotonic() >= due:
        flush(is_checked=True)
if buffer:
    flush(is_checked=FIXED)
consumer.close()
