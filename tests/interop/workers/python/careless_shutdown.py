"""Flawed: on SIGTERM it commits the offsets of buffered orders, whose invoices it has not written.

With --fixed it is correct, at least once: it writes them first.
"""

import signal
import sys
import threading
import time

import billing
from confluent_kafka import Message

FIXED = "--fixed" in sys.argv
BUFFER_S = 3

stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())

producer = billing.new_producer()
consumer = billing.new_consumer()
buffer: list[Message] = []


def write_buffer() -> None:
    for order in buffer:
        billing.send(producer, order.key(), order.value())
    producer.flush()


consumer.subscribe(["orders"])
due = 0.0
while not stopping.is_set():
    if buffer and time.monotonic() >= due:
        write_buffer()
        billing.commit(consumer, buffer)
        buffer.clear()
    if (order := billing.poll(consumer)) is not None:
        if not buffer:
            due = time.monotonic() + BUFFER_S
        buffer.append(order)

if buffer:
    if FIXED:
        write_buffer()
    billing.commit(consumer, buffer)
consumer.close()
