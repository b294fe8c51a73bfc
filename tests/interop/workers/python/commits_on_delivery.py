"""Flawed: each acknowledgement stores its order's offset, though an earlier order's invoice may
still be on its way to another partition.

With --fixed it is correct, at least once: it stores an offset once all up to it are delivered.
"""

import sys
from collections import deque
from functools import partial

import billing
from confluent_kafka import Message

FIXED = "--fixed" in sys.argv

producer = billing.new_producer({"enable.idempotence": True})
consumer = billing.new_consumer(
    {"enable.auto.commit": True, "enable.auto.offset.store": False, "auto.commit.interval.ms": 1000}
)
in_flight: deque[Message] = deque()
delivered: set[int] = set()


def on_delivery(order: Message, error: object, invoice: Message) -> None:
    billing.raise_if_undelivered(error, invoice)
    if not FIXED:
        consumer.store_offsets(order)
        return
    delivered.add(id(order))
    while in_flight and id(in_flight[0]) in delivered:
        delivered.remove(id(in_flight[0]))
        consumer.store_offsets(in_flight.popleft())


consumer.subscribe(["orders"])
while True:
    producer.poll(0)
    if (order := billing.poll(consumer)) is not None:
        in_flight.append(order)
        report = partial(on_delivery, order)
        producer.produce("invoices", order.value(), order.key(), on_delivery=report)
