"""Drives kafka-python."""

import sys

from commands import BATCH_SIZE, record_word, serve
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord


class Driver:
    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap

    def init(self, transactional_id: str, codec: str) -> None:
        self.producer = KafkaProducer(
            bootstrap_servers=self.bootstrap,
            transactional_id=transactional_id,
            compression_type=None if codec == "none" else codec,
        )
        self.producer.init_transactions()

    def begin(self) -> None:
        self.producer.begin_transaction()

    def send(self, topic: str, partition: str, key: str, value: str) -> list[int]:
        sending = self.producer.send(topic, value.encode(), key.encode(), partition=int(partition))
        return [sending.get().offset]

    def commit(self) -> None:
        self.producer.commit_transaction()

    def abort(self) -> None:
        self.producer.abort_transaction()

    def assign(self, topic: str, isolation: str) -> None:
        self.open_consumer(isolation_level=isolation)
        self.consumer.assign([TopicPartition(topic, 0)])

    def poll(self) -> list[str]:
        return [record_word(each.offset, each.key, each.value) for each in self.next_batch()]

    def work(self, transactional_id: str, group: str, topic: str, _protocol: str) -> None:
        self.init(transactional_id, "none")
        self.open_consumer(
            group_id=group, group_instance_id=transactional_id, isolation_level="read_committed"
        )
        self.consumer.subscribe([topic])

    def relay(self, topic: str) -> list[str]:
        batch = self.next_batch()
        self.begin()
        for record in batch:
            self.producer.send(topic, record.value.upper(), record.key)
        offsets = {
            TopicPartition(each.topic, each.partition): OffsetAndMetadata(each.offset + 1, "", -1)
            for each in batch
        }
        self.producer.send_offsets_to_transaction(offsets, self.consumer.group_metadata())
        self.producer.flush()
        return [record.key.decode() for record in batch]

    def open_consumer(self, **settings: str) -> None:
        self.consumer = KafkaConsumer(
            bootstrap_servers=self.bootstrap,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            **settings,
        )

    def next_batch(self) -> list[ConsumerRecord]:
        while not (polled := self.consumer.poll(timeout_ms=1000, max_records=BATCH_SIZE)):
            pass
        return [record for records in polled.values() for record in records]


if __name__ == "__main__":
    driver = Driver(sys.argv[1])
    serve(
        lambda command, *words: getattr(driver, command)(*words), lambda error: type(error).__name__
    )
