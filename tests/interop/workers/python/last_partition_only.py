"""Flawed: it commits only its batch's last offset, so a restart repeats the other partitions.

With --fixed it is correct, exactly once: it commits an offset for each partition in the batch.
"""

import sys

import billing
from confluent_kafka import Message

FIXED = "--fixed" in sys.argv
BATCH_SIZE = 100

producer = billing.transactional_producer()
consumer = billing.new_consumer()
batch: list[Message] = []
consumer.subscribe(["orders"], on_revoke=lambda *_: batch.clear())
while True:
    if (order := billing.poll(consumer)) is not None:
        batch.append(order)
    if batch and (order is None or len(batch) == BATCH_SIZE):
        billing.begin_with(producer, batch)
        billing.commit_with_offsets(producer, consumer, batch if FIXED else batch[-1:])
        batch.clear()
