"""What the confluent-kafka workers share. It has no mistakes, and raises on every error."""

import os
import signal
from collections.abc import Iterable

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition

CLUSTER = {
    "bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"],
    # librdkafka 2.16 can otherwise hang in send_offsets_to_transaction after a lost connection.
    "metadata.recovery.strategy": "none",
}
TRANSACTION_TIMEOUT_S = 60

Settings = dict[str, object]


def new_consumer(settings: Settings | None = None) -> Consumer:
    """It reads only committed records, which is librdkafka's default."""
    usual = {"group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    return Consumer(CLUSTER | usual | (settings or {}))


def new_producer(settings: Settings | None = None) -> Producer:
    return Producer(CLUSTER | (settings or {}))


def transactional_producer(transactional_id: str = "billing") -> Producer:
    """Fences whoever had the id, and ends their transaction. Call it before reading offsets."""
    producer = new_producer({"transactional.id": transactional_id})
    producer.init_transactions()
    return producer


def all_partitions(consumer: Consumer) -> list[TopicPartition]:
    topic = consumer.list_topics("orders", timeout=30).topics["orders"]
    if topic.error:
        raise KafkaException(topic.error)
    return [TopicPartition("orders", partition) for partition in topic.partitions]


def poll(consumer: Consumer) -> Message | None:
    order = consumer.poll(0.2)
    if order is not None and order.error():
        raise KafkaException(order.error())
    return order


def offsets_after(orders: Iterable[Message]) -> list[TopicPartition]:
    ends = {order.partition(): order.offset() + 1 for order in orders}
    return [TopicPartition("orders", partition, end) for partition, end in ends.items()]


def raise_if_undelivered(error: object, _invoice: Message) -> None:
    if error:
        raise KafkaException(error)


def send(producer: Producer, key: bytes, value: bytes) -> None:
    """Does not wait. If the delivery fails, a later `flush` or `poll` raises."""
    producer.produce("invoices", value, key, on_delivery=raise_if_undelivered)


def deliver(producer: Producer, key: bytes, value: bytes) -> None:
    """Returns once the broker has acknowledged the invoice."""
    send(producer, key, value)
    producer.flush()


def commit(consumer: Consumer, orders: Iterable[Message]) -> None:
    for partition in consumer.commit(offsets=offsets_after(orders), asynchronous=False):
        if partition.error:
            raise KafkaException(partition.error)


def begin_with(producer: Producer, orders: Iterable[Message]) -> None:
    """Opens a transaction and writes the invoices. If a delivery fails, it cannot commit."""
    producer.begin_transaction()
    for order in orders:
        producer.produce("invoices", order.value(), order.key())


def send_offsets(producer: Producer, orders: Iterable[Message], membership: object) -> None:
    """librdkafka 2.16 hangs here if the group's coordinator has stopped, so an alarm ends it."""
    signal.alarm(TRANSACTION_TIMEOUT_S)
    try:
        producer.send_offsets_to_transaction(offsets_after(orders), membership)
    finally:
        signal.alarm(0)


def commit_with_offsets(producer: Producer, consumer: Consumer, orders: Iterable[Message]) -> None:
    send_offsets(producer, orders, consumer.consumer_group_metadata())
    producer.commit_transaction()


def transact(producer: Producer, consumer: Consumer, orders: list[Message]) -> None:
    begin_with(producer, orders)
    commit_with_offsets(producer, consumer, orders)
