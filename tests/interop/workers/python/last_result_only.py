"""Flawed: it writes an invoice and an audit record together, and checks only the second.

With --fixed it is correct, at least once: it checks both.
"""

import asyncio
import os
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

FIXED = "--fixed" in sys.argv
SERVERS = os.environ["KAFKA_BOOTSTRAP_SERVERS"]


async def work() -> None:
    producer = AIOKafkaProducer(bootstrap_servers=SERVERS, acks="all")
    consumer = AIOKafkaConsumer(
        "orders",
        bootstrap_servers=SERVERS,
        group_id="billing",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
    )
    await producer.start()
    await consumer.start()
    async for order in consumer:
        invoice = await producer.send("invoices", order.value, order.key)
        audit = await producer.send("audit", order.value, order.key)
        await audit
        if FIXED:
            await invoice
        else:
            await asyncio.wait([invoice])
        await consumer.commit()


asyncio.run(work())
