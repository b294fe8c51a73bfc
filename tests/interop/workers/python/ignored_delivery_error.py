"""Flawed: it takes a finished flush for a delivery, and so commits past a refused invoice.

With --fixed it is correct, at least once: a failed delivery ends the process.
"""

import sys

import billing

REPORTING = {"on_delivery": billing.raise_if_undelivered} if "--fixed" in sys.argv else {}

producer = billing.new_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (order := billing.poll(consumer)) is not None:
        producer.produce("invoices", order.value(), order.key(), **REPORTING)
        producer.flush()
        billing.commit(consumer, [order])
