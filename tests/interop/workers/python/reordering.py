"""Flawed: with no idempotence and several requests in flight, a retry lands behind later invoices.

With --fixed it is correct, at least once and in order: it is idempotent, and waits for each
invoice. Idempotence alone would let later invoices pass one that is refused for good.
"""

import sys

import billing

FIXED = "--fixed" in sys.argv

# Each invoice has its own request, as large ones would.
producer = billing.new_producer({"batch.num.messages": 1, "enable.idempotence": FIXED})
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
uncommitted = []
while True:
    if (order := billing.poll(consumer)) is not None:
        billing.send(producer, order.key(), order.value())
        uncommitted.append(order)
        if FIXED:
            producer.flush()
    elif uncommitted:
        producer.flush()
        billing.commit(consumer, uncommitted)
        uncommitted.clear()
