"""Flawed, as exactly once: it has no transaction, so a crash before a commit repeats invoices.

It flushes every 8 s, and then commits.
"""

import time

import billing

FLUSH_INTERVAL_S = 8

producer = billing.new_producer({"enable.idempotence": True})
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
uncommitted = []
due = time.monotonic() + FLUSH_INTERVAL_S
while True:
    if (order := billing.poll(consumer)) is not None:
        billing.send(producer, order.key(), order.value())
        uncommitted.append(order)
    if time.monotonic() >= due:
        producer.flush()
        if uncommitted:
            billing.commit(consumer, uncommitted)
            uncommitted.clear()
        due = time.monotonic() + FLUSH_INTERVAL_S
