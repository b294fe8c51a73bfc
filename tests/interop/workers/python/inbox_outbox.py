"""Correct, at least once: an order is safe in SQLite before its offset is committed.

The invoices are relayed afterwards, so the offsets run ahead of the output.
"""

import billing
from outbox import Outbox

outbox = Outbox()
producer = billing.new_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (order := billing.poll(consumer)) is not None:
        outbox.add(f"{order.partition()}-{order.offset()}", order.key(), order.value())
        billing.commit(consumer, [order])
    for row_id, key, value in outbox.unsent():
        billing.deliver(producer, key, value)
        outbox.mark_sent(row_id)
