"""Sets a scenario up and reads its outcome, with one client whichever is under test."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

from harness import DEADLINE_S

COMMITTED = "read_committed"
UNCOMMITTED = "read_uncommitted"


class Record(NamedTuple):
    offset: int
    key: str
    value: str


def unique(prefix: str) -> str:
    """A name that no other test has, since tests share their broker."""
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def until(condition: Callable[[], object], what: str) -> Iterator[None]:
    """Drives a loop, whose body must block on the broker, until the condition holds."""
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {DEADLINE_S} s for {what}")
        yield


class Observer:
    def __init__(self, bootstrap: str, security: dict[str, str] | None = None) -> None:
        self.bootstrap = bootstrap
        self._connection = {"bootstrap.servers": bootstrap} | (security or {})
        self.admin = AdminClient(self._connection)

    def create_topic(self, partitions: int = 1, **options: object) -> str:
        """The options are those of `NewTopic`."""
        topic = unique("topic")
        self.admin.create_topics([NewTopic(topic, partitions, **options)])[topic].result(DEADLINE_S)
        # Kafka answers before its partitions have leaders; reaching their ends waits for that.
        self._read_to(topic, UNCOMMITTED, dict.fromkeys(range(partitions), 0))
        return topic

    def write(self, topic: str, records: Iterable[tuple[str, str]]) -> None:
        """Deals (key, value) pairs out to the partitions in turn, outside any transaction."""
        partitions = len(self._partitions(topic))
        producer = Producer(self._connection | {"enable.idempotence": True})
        errors = []
        for index, (key, value) in enumerate(records):
            producer.produce(
                topic, value, key, index % partitions, on_delivery=lambda e, _: errors.append(e)
            )
        assert producer.flush(DEADLINE_S) == 0
        assert not any(errors), errors

    def read(self, topic: str, isolation: str = COMMITTED) -> list[Record]:
        """Everything written so far, waiting for the outcome of transactions if it matters."""
        return self._read_to(topic, isolation, self.end_offsets(topic))

    def wait_for(
        self, topic: str, condition: Callable[[list[Record]], bool], isolation: str = COMMITTED
    ) -> None:
        """Follows a topic from its beginning until the records read meet the condition."""
        records: list[Record] = []
        with self._reader(topic, isolation, self._partitions(topic)) as consumer:
            for _ in until(lambda: condition(records), f"records in {topic}"):
                if (message := _poll(consumer)) is not None and not message.error():
                    records.append(_record(message))

    def end_offsets(self, topic: str, isolation: str = UNCOMMITTED) -> dict[int, int]:
        with self._consumer(unique("observer"), isolation) as consumer:
            return {
                partition: consumer.get_watermark_offsets(
                    TopicPartition(topic, partition), DEADLINE_S
                )[1]
                for partition in self._partitions(topic)
            }

    def group_offsets(self, group: str, topic: str) -> dict[int, int]:
        """Committed offsets by partition, once no transaction has any pending."""
        partitions = [TopicPartition(topic, partition) for partition in self._partitions(topic)]
        with self._consumer(group, COMMITTED) as consumer:
            committed = consumer.committed(partitions, DEADLINE_S)
        return {each.partition: each.offset for each in committed if each.offset >= 0}

    def _partitions(self, topic: str) -> list[int]:
        return sorted(self.admin.list_topics(topic, DEADLINE_S).topics[topic].partitions)

    def _read_to(self, topic: str, isolation: str, ends: dict[int, int]) -> list[Record]:
        records = []
        unfinished = set(ends)
        with self._reader(topic, isolation, ends) as consumer:
            for _ in until(lambda: not unfinished, f"{topic} to be readable up to {ends}"):
                if (message := _poll(consumer)) is None:
                    continue
                if not message.error():
                    records.append(_record(message))
                elif message.offset() >= ends[message.partition()]:
                    unfinished.discard(message.partition())
        return records

    @contextmanager
    def _reader(self, topic: str, isolation: str, partitions: Iterable[int]) -> Iterator[Consumer]:
        with self._consumer(unique("observer"), isolation) as consumer:
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
            yield consumer

    def _consumer(self, group: str, isolation: str) -> closing[Consumer]:
        settings = self._connection | {
            "group.id": group,
            "isolation.level": isolation,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "check.crcs": True,
            "fetch.wait.max.ms": 20,
            "fetch.error.backoff.ms": 20,
        }
        return closing(Consumer(settings))


def _poll(consumer: Consumer) -> Message | None:
    """A record, an end-of-partition event, or nothing yet."""
    message = consumer.poll(1)
    error = None if message is None else message.error()
    if error and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return message


def _record(message: Message) -> Record:
    return Record(message.offset(), message.key().decode(), message.value().decode())
