"""Flawed: with acks=1, it commits past an invoice that only the partition's leader has.

With --fixed it is correct, at least once: it waits for every replica that is in sync.
"""

import sys

import billing

producer = billing.new_producer({"acks": "all" if "--fixed" in sys.argv else 1})
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (order := billing.poll(consumer)) is not None:
        billing.deliver(producer, order.key(), order.value())
        billing.commit(consumer, [order])
