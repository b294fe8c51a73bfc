"""Flawed: it tries each invoice three times, and then commits the order all the same.

With --fixed it is correct, at least once: it tries for ever, and waits twice as long each time.
"""

import itertools
import sys
import time

import billing
from confluent_kafka import KafkaException

FIXED = "--fixed" in sys.argv
FIRST_BACK_OFF_S = 0.5

producer = billing.new_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (order := billing.poll(consumer)) is None:
        continue
    for attempt in itertools.count() if FIXED else range(3):
        try:
            billing.deliver(producer, order.key(), order.value())
        except KafkaException as error:
            print(error, flush=True)
            time.sleep(FIRST_BACK_OFF_S * 2**attempt)
        else:
            break
    billing.commit(consumer, [order])
