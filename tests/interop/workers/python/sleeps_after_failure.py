"""Flawed: a failed transaction ends its work but not its process, so nothing restarts it."""

import threading
import time

import billing


def work() -> None:
    while True:
        if (order := billing.poll(consumer)) is not None:
            billing.transact(producer, consumer, [order])


producer = billing.transactional_producer()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
threading.Thread(target=work, daemon=True).start()
while True:
    time.sleep(3600)
