"""Loses orders, though it promises only at least once: it commits before it flushes.

`produce` only queues a record, so a crash takes with it invoices whose orders count as done.
"""

import os

from confluent_kafka import Consumer, Producer

kafka = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
producer = Producer(kafka | {"linger.ms": 100})
consumer = Consumer(
    kafka | {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
)

consumer.subscribe(["orders"])
while True:
    orders = [order for order in consumer.consume(2, timeout=0.1) if not order.error()]
    if not orders:
        continue
    for order in orders:
        producer.produce("invoices", key=order.key(), value=order.value())
    consumer.commit(asynchronous=False)  # The flaw: these two lines are the wrong way round.
    producer.flush()
