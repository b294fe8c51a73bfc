"""Flawed: it takes a commit that timed out for one that failed, and sends the invoice again.

With --fixed it is correct, exactly once: it repeats only the commit, until it knows the outcome.
"""

import sys

import billing
from confluent_kafka import KafkaException, Message

FIXED = "--fixed" in sys.argv
COMMIT_TIMEOUT_S = 5
ATTEMPTS = 12


def prepare(order: Message) -> None:
    billing.begin_with(producer, [order])
    billing.send_offsets(producer, [order], consumer.consumer_group_metadata())


producer = billing.transactional_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (order := billing.poll(consumer)) is None:
        continue
    prepare(order)
    for _ in range(ATTEMPTS):
        try:
            producer.commit_transaction(COMMIT_TIMEOUT_S)
            break
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise
            if not FIXED:
                producer = billing.transactional_producer()
                prepare(order)
    else:
        sys.exit("the commit kept timing out")
