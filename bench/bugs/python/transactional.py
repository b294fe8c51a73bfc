"""Exactly once: an invoice and its offset share a transaction, and any error ends the process.

With --watchdog, so does a transaction that outlasts its timeout.
"""

import signal
import sys

from confluent_kafka import Producer

from orders import CLUSTER, each_order, offset_after, subscribe

TRANSACTION_TIMEOUT_S = 60

producer = Producer({**CLUSTER, "transactional.id": "billing"})
producer.init_transactions()
consumer = subscribe()
for order in each_order(consumer):
    if "--watchdog" in sys.argv:
        signal.alarm(TRANSACTION_TIMEOUT_S)
    producer.begin_transaction()
    producer.produce("invoices", order.value(), order.key())
    producer.send_offsets_to_transaction(offset_after(order), consumer.consumer_group_metadata())
    producer.commit_transaction()
    signal.alarm(0)
