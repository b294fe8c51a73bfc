"""Drives confluent-kafka, and so librdkafka."""

import sys
from contextlib import suppress

from commands import BATCH_SIZE, record_word, serve
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)


class Driver:
    def __init__(self, bootstrap: str) -> None:
        self.settings = {"bootstrap.servers": bootstrap}

    def tls(self, folder: str) -> None:
        self.settings |= {
            "security.protocol": "SSL",
            "ssl.ca.location": f"{folder}/ca.pem",
            "ssl.certificate.location": f"{folder}/client.pem",
            "ssl.key.location": f"{folder}/client.key",
        }

    def login(self, user: str, password: str) -> None:
        self.settings |= {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": user,
            "sasl.password": password,
        }
        # librdkafka tries a refused login for ever, and tells only this callback.
        errors: list[KafkaError] = []
        probe = Producer(self.settings | {"error_cb": errors.append})
        while not errors:
            with suppress(KafkaException):
                probe.list_topics(timeout=0.5)
                return
            probe.poll(0)
        raise KafkaException(errors[0])

    def init(self, transactional_id: str, codec: str) -> None:
        self.producer = Producer(
            self.settings | {"transactional.id": transactional_id, "compression.type": codec}
        )
        self.producer.init_transactions()

    def begin(self) -> None:
        self.producer.begin_transaction()

    def send(self, topic: str, partition: str, key: str, value: str) -> list[int]:
        reports: list[Message] = []
        self.producer.produce(
            topic, value, key, int(partition), on_delivery=lambda _, sent: reports.append(sent)
        )
        self.producer.flush()
        return [checked(report).offset() for report in reports]

    def commit(self) -> None:
        self.producer.commit_transaction()

    def abort(self) -> None:
        self.producer.abort_transaction()

    def assign(self, topic: str, isolation: str) -> None:
        self.open_consumer({"group.id": topic, "isolation.level": isolation})
        self.consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])

    def poll(self) -> list[str]:
        return [record_word(each.offset(), each.key(), each.value()) for each in self.next_batch()]

    def work(self, transactional_id: str, group: str, topic: str, group_protocol: str) -> None:
        self.init(transactional_id, "none")
        member = {"group.id": group, "group.protocol": group_protocol}
        if group_protocol == "classic":
            member["group.instance.id"] = transactional_id
        self.open_consumer(member | {"isolation.level": "read_committed"})
        self.consumer.subscribe([topic])

    def relay(self, topic: str) -> list[str]:
        batch = self.next_batch()
        self.begin()
        for message in batch:
            self.producer.produce(topic, message.value().upper(), message.key())
        self.producer.send_offsets_to_transaction(
            self.consumer.position(self.consumer.assignment()),
            self.consumer.consumer_group_metadata(),
        )
        self.producer.flush()
        return [message.key().decode() for message in batch]

    def open_consumer(self, settings: dict[str, str]) -> None:
        self.consumer = Consumer(
            self.settings
            | settings
            | {"auto.offset.reset": "earliest", "enable.auto.commit": False}
        )

    def next_batch(self) -> list[Message]:
        while not (batch := self.consumer.consume(BATCH_SIZE, timeout=0.1)):
            pass
        return [checked(message) for message in batch]


def checked(message: Message) -> Message:
    if message.error():
        raise KafkaException(message.error())
    return message


def name_of(error: Exception) -> str:
    # A fatal error that arrives along with a delivery report is wrapped in a SystemError.
    error = error.__cause__ or error
    return error.args[0].name() if isinstance(error, KafkaException) else type(error).__name__


if __name__ == "__main__":
    driver = Driver(sys.argv[1])
    serve(lambda command, *words: getattr(driver, command)(*words), name_of)
