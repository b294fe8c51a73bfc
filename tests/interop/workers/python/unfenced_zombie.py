"""Flawed: it takes its group metadata before it has a generation, so a zombie can still commit.

Each instance has its own transactional id, which leaves all fencing to the group.
With --fixed it is correct, exactly once: it takes the metadata anew with each assignment.
"""

import sys
import uuid

import billing
from confluent_kafka import Consumer, TopicPartition

FIXED = "--fixed" in sys.argv

producer = billing.transactional_producer(f"billing-{uuid.uuid4()}")
consumer = billing.new_consumer()
membership = consumer.consumer_group_metadata()


def on_assign(_consumer: Consumer, _partitions: list[TopicPartition]) -> None:
    global membership
    if FIXED:
        membership = consumer.consumer_group_metadata()


consumer.subscribe(["orders"], on_assign=on_assign)
while True:
    if (order := billing.poll(consumer)) is not None:
        billing.begin_with(producer, [order])
        billing.send_offsets(producer, [order], membership)
        producer.commit_transaction()
