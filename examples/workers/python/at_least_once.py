"""Bills each order at least once, with no transactions.

An offset is committed only after Kafka has acknowledged the invoices before it.
"""

import os

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

kafka = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
producer = Producer(kafka)
consumer = Consumer(
    kafka | {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
)


def check_delivery(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


consumer.subscribe(["orders"])
while True:
    orders = [order for order in consumer.consume(2, timeout=0.1) if not order.error()]
    if not orders:
        continue
    for order in orders:
        producer.produce("invoices", order.value(), order.key(), on_delivery=check_delivery)
    producer.flush()
    consumer.commit(asynchronous=False)
