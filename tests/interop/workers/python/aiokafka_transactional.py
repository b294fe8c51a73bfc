"""Correct, exactly once: invoices and offsets share a transaction, and any error ends the process.

aiokafka commits offsets without the member's generation, so a fixed transactional id fences
zombies, and the producer starts before the consumer reads its offsets.
"""

import asyncio
import os
import traceback

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

SERVERS = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
PATIENCE_S = 90


async def work() -> None:
    producer = AIOKafkaProducer(bootstrap_servers=SERVERS, transactional_id="billing")
    consumer = AIOKafkaConsumer(
        "orders",
        bootstrap_servers=SERVERS,
        group_id="billing",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
    )
    async with asyncio.timeout(PATIENCE_S):
        await producer.start()
    async with asyncio.timeout(PATIENCE_S):
        await consumer.start()

    # A rebalance runs in the background, and can rewind to before a commit that is under way.
    committed: dict[TopicPartition, int] = {}
    while True:
        for partition, fetched in (await consumer.getmany(timeout_ms=1000)).items():
            orders = [order for order in fetched if order.offset >= committed.get(partition, 0)]
            if not orders:
                continue
            offsets = {partition: orders[-1].offset + 1}
            async with asyncio.timeout(PATIENCE_S):
                await producer.begin_transaction()
                # aiokafka would commit a transaction in which a delivery has failed.
                deliveries = [await producer.send("invoices", o.value, o.key) for o in orders]
                await asyncio.gather(*deliveries)
                await producer.send_offsets_to_transaction(offsets, "billing")
                await producer.commit_transaction()
            committed |= offsets


async def main() -> None:
    try:
        await work()
    except BaseException:
        traceback.print_exc()
        # An orderly stop would wait for the very requests that have just failed.
        os._exit(1)


asyncio.run(main())
