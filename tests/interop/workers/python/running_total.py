"""Flawed: each invoice carries a running total, which starts again from zero after a restart."""

import json

import billing

producer = billing.transactional_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
total = 0
while True:
    if (order := billing.poll(consumer)) is None:
        continue
    total += json.loads(order.value())["id"]
    producer.begin_transaction()
    producer.produce("invoices", json.dumps({"total": total}), order.key())
    billing.commit_with_offsets(producer, consumer, [order])
