"""Bills orders twice: the invoices commit in a transaction, and the offsets after it.

A crash between the two leaves orders that are billed and still unread.
"""

import os

from confluent_kafka import Consumer, Producer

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
    print("billing", *(order.key().decode() for order in orders), flush=True)
    producer.begin_transaction()
    for order in orders:
        producer.produce("invoices", key=order.key(), value=order.value())
    producer.commit_transaction()
    consumer.commit(asynchronous=False)  # The flaw: this is no part of the transaction.
