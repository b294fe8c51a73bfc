"""Loses orders: it aborts a failed transaction, and reads on from where it was.

The next commit then moves the offsets past orders that were never billed.
"""

import os

from confluent_kafka import Consumer, KafkaException, Producer

kafka = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
producer = Producer(kafka | {"transactional.id": "billing-1"})
consumer = Consumer(
    kafka | {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
)

producer.init_transactions()
consumer.subscribe(["orders"])
while True:
    orders = [order for order in consumer.consume(2, timeout=0.1) if not order.error()]
    if not orders:
        continue
    try:
        producer.begin_transaction()
        for order in orders:
            producer.produce("invoices", key=order.key(), value=order.value())
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()
        print("billed", *(order.key().decode() for order in orders), flush=True)
    except KafkaException as failure:
        if not failure.args[0].txn_requires_abort():
            raise
        producer.abort_transaction()  # The flaw: no seek follows.
