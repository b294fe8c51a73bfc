"""Flawed: when its partitions are revoked, it drops its buffer and commits all that it has read.

With --fixed it is correct, at least once: it first sends what it holds.
"""

import sys
import time

import billing
from confluent_kafka import Consumer, Message, TopicPartition

FIXED = "--fixed" in sys.argv
BUFFER_S = 0.3

producer = billing.new_producer({"enable.idempotence": True})
consumer = billing.new_consumer()
buffer: list[Message] = []


def send_buffer() -> None:
    for order in buffer:
        billing.send(producer, order.key(), order.value())
    producer.flush()


def commit_buffer() -> None:
    billing.commit(consumer, buffer)
    buffer.clear()


def on_revoke(_consumer: Consumer, _partitions: list[TopicPartition]) -> None:
    if FIXED:
        send_buffer()
    if buffer:
        commit_buffer()


consumer.subscribe(["orders"], on_revoke=on_revoke)
due = 0.0
while True:
    if (order := billing.poll(consumer)) is not None:
        if not buffer:
            due = time.monotonic() + BUFFER_S
        buffer.append(order)
    if buffer and time.monotonic() >= due:
        send_buffer()
        commit_buffer()
