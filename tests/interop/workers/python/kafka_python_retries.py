"""Correct, at least once: it commits only acknowledged work, and retries with a 5 s back-off."""

import os
import time

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata
from kafka.errors import KafkaError

SERVERS = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
ATTEMPTS = 4
BACK_OFF_S = 5

producer = KafkaProducer(bootstrap_servers=SERVERS)
consumer = KafkaConsumer(
    "orders",
    bootstrap_servers=SERVERS,
    group_id="billing",
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    isolation_level="read_committed",
)
# As the group's leader, kafka-python assigns nothing if it has yet to receive the topic's metadata.
if not consumer.partitions_for_topic("orders"):
    raise SystemExit("orders has no partitions")


def deliver(key: bytes, value: bytes) -> None:
    for _ in range(ATTEMPTS):
        try:
            producer.send("invoices", value, key).get(timeout=60)
        except KafkaError as error:
            print(f"could not send {key!r}: {error!r}", flush=True)
            time.sleep(BACK_OFF_S)
        else:
            return
    raise SystemExit(f"gave up on {key!r}")


while True:
    for partition, orders in consumer.poll(timeout_ms=1000).items():
        for order in orders:
            deliver(order.key, order.value)
        end = OffsetAndMetadata(orders[-1].offset + 1, "", -1)
        consumer.commit({partition: end}, timeout_ms=60_000)
