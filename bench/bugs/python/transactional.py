"""Exactly once: an invoice and its offset share a transaction, and any error ends the process.

Each argument is a setting of the producer, as NAME=VALUE.
"""

import sys

from confluent_kafka import Producer

from orders import CLUSTER, each_order, offset_after, subscribe

settings = dict(argument.split("=", 1) for argument in sys.argv[1:])
producer = Producer({**CLUSTER, "transactional.id": "billing", **settings})
producer.init_transactions()
consumer = subscribe()
for order in each_order(consumer):
    producer.begin_transaction()
    producer.produce("invoices", order.value(), order.key())
    producer.send_offsets_to_transaction(offset_after(order), consumer.consumer_group_metadata())
    producer.commit_transaction()
