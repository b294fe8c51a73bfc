"""Correct, exactly once: it works in transactions, and exits with 0 at the end of its input."""

import billing
from confluent_kafka import KafkaError, KafkaException

producer = billing.transactional_producer()
consumer = billing.new_consumer({"enable.partition.eof": True})
partitions = billing.all_partitions(consumer)
consumer.assign(partitions)

unfinished = {each.partition for each in partitions}
while unfinished:
    orders = []
    for message in consumer.consume(4, timeout=0.5):
        if not message.error():
            orders.append(message)
        elif message.error().code() == KafkaError._PARTITION_EOF:
            unfinished.discard(message.partition())
        else:
            raise KafkaException(message.error())
    if orders:
        billing.transact(producer, consumer, orders)
consumer.close()
