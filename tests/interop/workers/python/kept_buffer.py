"""Flawed: it keeps its buffer across a rebalance, and then reads the same orders into it again.

With --fixed it is correct, exactly once: it empties the buffer when its partitions are revoked.
"""

import sys
import time

import billing
from confluent_kafka import Consumer, Message, TopicPartition

FIXED = "--fixed" in sys.argv
BUFFER_S = 10

producer = billing.transactional_producer()
consumer = billing.new_consumer()
buffer: list[Message] = []


def on_revoke(_consumer: Consumer, _partitions: list[TopicPartition]) -> None:
    if FIXED:
        buffer.clear()


consumer.subscribe(["orders"], on_revoke=on_revoke)
due = 0.0
while True:
    if (order := billing.poll(consumer)) is not None:
        if not buffer:
            due = time.monotonic() + BUFFER_S
        buffer.append(order)
    if buffer and time.monotonic() >= due:
        billing.transact(producer, consumer, buffer)
        buffer.clear()
