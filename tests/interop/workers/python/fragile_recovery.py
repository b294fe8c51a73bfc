"""Flawed: recovery deletes a spooled order before sending it, so a second crash there loses it.

With --fixed it is correct, at least once: recovery deletes the order after the acknowledgement.
"""

import json
import os
import sys
import uuid
from pathlib import Path

import billing
from confluent_kafka import Message

FIXED = "--fixed" in sys.argv
SPOOL = Path(os.environ["KTRIAL_RUN_DIR"])


def spool(order: Message) -> Path:
    draft = SPOOL / f"{uuid.uuid4()}.draft"
    with draft.open("w") as file:
        json.dump([order.key().hex(), order.value().hex()], file)
        file.flush()
        os.fsync(file.fileno())
    return draft.rename(draft.with_suffix(".order"))


def recover() -> None:
    for path in sorted(SPOOL.glob("*.order")):
        key, value = map(bytes.fromhex, json.loads(path.read_text()))
        if not FIXED:
            path.unlink(missing_ok=True)
        billing.deliver(producer, key, value)
        path.unlink(missing_ok=True)


producer = billing.new_producer()
recover()
consumer = billing.new_consumer()
consumer.subscribe(["orders"])
while True:
    if (order := billing.poll(consumer)) is None:
        # A predecessor may have outlived this instance's start.
        recover()
        continue
    spooled = spool(order)
    billing.commit(consumer, [order])
    billing.deliver(producer, order.key(), order.value())
    spooled.unlink(missing_ok=True)
