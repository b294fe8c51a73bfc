"""Correct, exactly once: each transaction gathers orders for 8 s, and a rebalance aborts it."""

import time

import billing
from confluent_kafka import Consumer, Message, TopicPartition

BATCH_S = 8

producer = billing.transactional_producer()
consumer = billing.new_consumer()
batch: list[Message] = []


def abandon_batch(_consumer: Consumer, _partitions: list[TopicPartition]) -> None:
    # Every partition is revoked, and its next owner starts from the committed offset.
    if batch:
        producer.abort_transaction()
        batch.clear()


consumer.subscribe(["orders"], on_revoke=abandon_batch)
due = 0.0
while True:
    if (order := billing.poll(consumer)) is not None:
        if not batch:
            producer.begin_transaction()
            due = time.monotonic() + BATCH_S
        producer.produce("invoices", order.value(), order.key())
        batch.append(order)
    if batch and time.monotonic() >= due:
        billing.commit_with_offsets(producer, consumer, batch)
        batch.clear()
