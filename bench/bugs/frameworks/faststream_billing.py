"""A FastStream subscriber that publishes an invoice for each order.

By default FastStream commits on a timer whatever it has fetched, and asks only the leader to
acknowledge a write. With --careful it commits after the handler, and waits for every replica.
"""

import asyncio
import os
import sys

from faststream import AckPolicy, FastStream
from faststream.kafka import KafkaBroker, KafkaMessage

CAREFUL = "--careful" in sys.argv
PRODUCING = {"acks": "all"} if CAREFUL else {}
CONSUMING = {"ack_policy": AckPolicy.NACK_ON_ERROR} if CAREFUL else {}

broker = KafkaBroker(os.environ["KAFKA_BOOTSTRAP_SERVERS"], **PRODUCING)


@broker.subscriber("orders", group_id="billing", auto_offset_reset="earliest", **CONSUMING)
async def bill(message: KafkaMessage) -> None:
    await broker.publish(message.body, "invoices", key=message.raw_message.key)


asyncio.run(FastStream(broker).run())
