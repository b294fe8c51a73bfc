"""Drives aiokafka."""

import asyncio
import ssl
import sys
import threading

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from commands import BATCH_SIZE, record_word, serve


class Driver:
    def __init__(self, bootstrap: str) -> None:
        self.connection: dict[str, object] = {"bootstrap_servers": bootstrap}
        self.producer: AIOKafkaProducer | None = None

    async def tls(self, folder: str) -> None:
        context = ssl.create_default_context(cafile=f"{folder}/ca.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_cert_chain(f"{folder}/client.pem", f"{folder}/client.key")
        self.connection |= {"security_protocol": "SSL", "ssl_context": context}

    async def login(self, user: str, password: str) -> None:
        self.connection |= {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "SCRAM-SHA-512",
            "sasl_plain_username": user,
            "sasl_plain_password": password,
        }

    async def init(self, transactional_id: str, codec: str) -> None:
        if self.producer:
            await self.producer.stop()
        self.producer = AIOKafkaProducer(
            **self.connection,
            transactional_id=transactional_id,
            compression_type=None if codec == "none" else codec,
        )
        await self.producer.start()

    async def begin(self) -> None:
        await self.producer.begin_transaction()

    async def send(self, topic: str, partition: str, key: str, value: str) -> list[int]:
        sent = await self.producer.send_and_wait(
            topic, value.encode(), key.encode(), int(partition)
        )
        return [sent.offset]

    async def commit(self) -> None:
        await self.producer.commit_transaction()

    async def abort(self) -> None:
        await self.producer.abort_transaction()

    async def assign(self, topic: str, isolation: str) -> None:
        await self.open_consumer(isolation_level=isolation)
        self.consumer.assign([TopicPartition(topic, 0)])

    async def poll(self) -> list[str]:
        return [record_word(each.offset, each.key, each.value) for each in await self.next_batch()]

    async def work(self, transactional_id: str, group: str, topic: str, _protocol: str) -> None:
        await self.init(transactional_id, "none")
        self.group = group
        await self.open_consumer(
            topic,
            group_id=group,
            group_instance_id=transactional_id,
            isolation_level="read_committed",
        )

    async def relay(self, topic: str) -> list[str]:
        batch = await self.next_batch()
        await self.begin()
        sends = [await self.producer.send(topic, each.value.upper(), each.key) for each in batch]
        offsets = {TopicPartition(each.topic, each.partition): each.offset + 1 for each in batch}
        await self.producer.send_offsets_to_transaction(offsets, self.group)
        await asyncio.gather(*sends)
        return [record.key.decode() for record in batch]

    async def open_consumer(self, *topics: str, **settings: str) -> None:
        self.consumer = AIOKafkaConsumer(
            *topics,
            **self.connection,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            **settings,
        )
        await self.consumer.start()

    async def next_batch(self) -> list[ConsumerRecord]:
        while not (polled := await self.consumer.getmany(timeout_ms=1000, max_records=BATCH_SIZE)):
            pass
        return [record for records in polled.values() for record in records]


def main() -> None:
    driver = Driver(sys.argv[1])
    # On a thread of its own, so that heartbeats go on between commands.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def execute(command: str, *words: str) -> list | None:
        return asyncio.run_coroutine_threadsafe(getattr(driver, command)(*words), loop).result()

    serve(execute, lambda error: type(error).__name__)


if __name__ == "__main__":
    main()
