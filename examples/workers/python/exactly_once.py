"""Bills each order exactly once.

The invoices and the orders' offsets commit in one transaction, and an abort rewinds the consumer.
"""

import os
import signal

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer

kafka = {
    "bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"],
    # librdkafka 2.16 can otherwise hang in send_offsets_to_transaction after a lost connection.
    "metadata.recovery.strategy": "none",
}
producer = Producer(kafka | {"transactional.id": "billing-1"})
consumer = Consumer(
    kafka | {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
)


def rewind() -> None:
    for partition in consumer.committed(consumer.assignment()):
        if partition.offset < 0:
            partition.offset = OFFSET_BEGINNING
        consumer.seek(partition)


producer.init_transactions()
consumer.subscribe(["orders"])
while True:
    orders = [order for order in consumer.consume(2, timeout=0.1) if not order.error()]
    if not orders:
        continue
    # librdkafka 2.16 can also hang if the group's coordinator stops. An alarm ends the process.
    signal.alarm(60)
    try:
        producer.begin_transaction()
        for order in orders:
            producer.produce("invoices", key=order.key(), value=order.value())
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()
        print("billed", *(order.key().decode() for order in orders), flush=True)
    except KafkaException as failure:
        # After any other error, exiting is safe: the next start settles the transaction.
        if not failure.args[0].txn_requires_abort():
            raise
        producer.abort_transaction()
        rewind()
    signal.alarm(0)
