"""The consumer that both workers use. It is written for Python 3.8, as they are."""

from __future__ import annotations

import os
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

CLUSTER = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}


def subscribe() -> Consumer:
    """It reads only committed records, which is librdkafka's default."""
    consumer = Consumer({**CLUSTER, "group.id": "billing", "enable.auto.commit": False})
    consumer.subscribe(["orders"], on_assign=resume)
    return consumer


def resume(consumer: Consumer, partitions: list[TopicPartition]) -> None:
    """Names the start offset, since old releases ask for it in a way that Kafka 4 has dropped."""
    positions = consumer.committed(partitions)
    for position in positions:
        if position.error:
            raise KafkaException(position.error)
        position.offset = max(position.offset, 0)
    consumer.assign(positions)


def each_order(consumer: Consumer) -> Iterator[Message]:
    while True:
        order = consumer.poll(0.2)
        if order is None:
            continue
        if order.error():
            raise KafkaException(order.error())
        yield order


def offset_after(order: Message) -> list[TopicPartition]:
    return [TopicPartition(order.topic(), order.partition(), order.offset() + 1)]
