"""Flawed: a kill leaves its pid file behind, and from then on it refuses to start."""

import os
import signal
import sys
from pathlib import Path

import billing

PID_FILE = Path(os.environ["KTRIAL_RUN_DIR"]) / "billing.pid"

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with PID_FILE.open("x") as file:
    print(os.getpid(), file=file)
try:
    producer = billing.transactional_producer()
    consumer = billing.new_consumer()
    consumer.subscribe(["orders"])
    while True:
        if (order := billing.poll(consumer)) is not None:
            billing.transact(producer, consumer, [order])
finally:
    PID_FILE.unlink()
