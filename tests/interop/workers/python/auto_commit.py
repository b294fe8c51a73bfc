"""Flawed: stock auto-commit covers orders whose invoices are still on their way, and may fail.

With --fixed it is correct, at least once: it stores an offset only after the acknowledgement.
"""

import sys

import billing

FIXED = "--fixed" in sys.argv

producer = billing.new_producer()
consumer = billing.new_consumer({"enable.auto.commit": True, "enable.auto.offset.store": not FIXED})
consumer.subscribe(["orders"])
try:
    while True:
        producer.poll(0)
        if (order := billing.poll(consumer)) is None:
            continue
        billing.send(producer, order.key(), order.value())
        if FIXED:
            producer.flush()
            consumer.store_offsets(order)
finally:
    consumer.close()
