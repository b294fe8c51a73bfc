"""The command-line tools that come with Kafka."""

import json
import re
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness import DEADLINE_S
from harness.catalog import KAFKA_TOOLS, using
from harness.observer import COMMITTED, unique, until
from harness.process import JsonProcess, output_of

pytestmark = using(KAFKA_TOOLS)

INTERNAL_PARTITIONS = 50


@pytest.fixture
def tool(client, broker):
    def command(name):
        return [*client.command(), f"org.apache.kafka.tools.{name}", "--bootstrap-server", broker]

    return command


@pytest.fixture
def topic(observer):
    return observer.create_topic()


@pytest.fixture
def member(broker, observer, topic):
    """Yields the group and consumer of a lone member that has committed one record of three."""
    group = unique("group")
    observer.write(topic, [("a", "1"), ("b", "2"), ("c", "3")])
    settings = {"group.id": group, "client.id": "reader", "enable.auto.commit": False}
    with closing(Consumer({"bootstrap.servers": broker} | settings)) as consumer:
        consumer.subscribe([topic])
        for _ in until(consumer.assignment, "an assignment"):
            consumer.poll(0.1)
        consumer.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
        yield group, consumer


@pytest.fixture
def transaction(broker, topic):
    """The transactional id and producer of an open transaction with one record."""
    transactional_id = unique("shop")
    settings = {"transactional.id": transactional_id, "transaction.timeout.ms": 600_000}
    producer = Producer({"bootstrap.servers": broker} | settings)
    producer.init_transactions(DEADLINE_S)
    producer.begin_transaction()
    producer.produce(topic, "open", "a")
    assert producer.flush(DEADLINE_S) == 0
    return transactional_id, producer


@pytest.mark.scenario("topics")
def test_topics(tool, observer):
    topic = unique("topic")

    def topics(*flags):
        return output_of(*tool("TopicCommand"), "--topic", topic, *flags)

    topics("--create", "--partitions", "2", "--config", "retention.ms=3600000")
    assert topics("--list").split() == [topic]
    topics("--alter", "--partitions", "3")

    summary, *partitions = topics("--describe").splitlines()
    assert re.search(r"PartitionCount: 3\tReplicationFactor: 1\t.*retention.ms=3600000", summary)
    assert len(partitions) == 3
    for index, line in enumerate(partitions):
        assert re.search(rf"Partition: {index}\tLeader: (\d+)\tReplicas: \1\tIsr: \1\t", line)

    topics("--delete")
    assert topics("--list").split() == []


@pytest.mark.scenario("consumer groups")
def test_consumer_groups(tool, observer, topic, member):
    group, consumer = member

    def groups(*flags):
        return output_of(*tool("consumer.group.ConsumerGroupCommand"), *flags)

    assert [group, "Classic", "Stable"] in rows(groups("--list", "--state", "--type"))
    (row,) = table(groups("--describe", "--group", group))
    assert row == row | {
        "TOPIC": topic,
        "CURRENT-OFFSET": "1",
        "LOG-END-OFFSET": "3",
        "LAG": "2",
        "CONSUMER-ID": consumer.memberid(),
        "HOST": "/127.0.0.1",
        "CLIENT-ID": "reader",
    }
    (row,) = table(groups("--describe", "--group", group, "--members", "--verbose"))
    assert row["CURRENT-ASSIGNMENT"] == f"{topic}:0"

    consumer.close()
    groups("--reset-offsets", "--group", group, "--topic", topic, "--to-latest", "--execute")
    assert observer.group_offsets(group, topic) == {0: 3}
    groups("--delete-offsets", "--group", group, "--topic", topic)
    assert observer.group_offsets(group, topic) == {}
    assert "was successful" in groups("--delete", "--group", group)
    assert group not in groups("--list").split()


@pytest.mark.scenario("transactions")
def test_transactions(tool, observer, topic, transaction):
    transactional_id, _producer = transaction
    partition = ["--topic", topic, "--partition", "0"]

    def transactions(*flags):
        return table(output_of(*tool("TransactionsCommand"), *flags))

    (listed,) = (row for row in transactions("list") if row["TransactionalId"] == transactional_id)
    assert listed["TransactionState"] == "Ongoing"
    identity = {"ProducerId": listed["ProducerId"], "ProducerEpoch": "0"}

    (row,) = transactions("describe", "--transactional-id", transactional_id)
    assert row == row | identity | {
        "TransactionTimeoutMs": "600000",
        "TopicPartitions": f"{topic}-0",
    }
    (row,) = transactions("describe-producers", *partition)
    assert row == row | identity | {"LastSequence": "0", "CurrentTransactionStartOffset": "0"}
    # However old, a transaction that its coordinator knows of is not hanging.
    assert transactions("find-hanging", *partition, "--max-transaction-timeout", "0") == []

    assert observer.end_offsets(topic, COMMITTED) == {0: 0}
    transactions("abort", *partition, "--start-offset", "0")
    assert observer.read(topic) == []
    assert observer.end_offsets(topic, COMMITTED) == {0: 2}


@pytest.mark.scenario("console consumer on `__consumer_offsets`")
def test_offsets_formatter(tool, topic, member):
    group, _consumer = member

    with console(tool, "__consumer_offsets", group, "OffsetsMessageFormatter") as consumer:
        key, value = next_record_of(consumer, group)

    assert key == {"type": 1, "data": {"group": group, "topic": topic, "partition": 0}}
    assert value["version"] == 4
    assert value["data"] == value["data"] | {"offset": 1, "metadata": ""}


@pytest.mark.scenario("console consumer on `__consumer_offsets`")
def test_group_metadata_formatter(tool, member):
    group, reader = member

    with console(tool, "__consumer_offsets", group, "GroupMetadataMessageFormatter") as consumer:
        key, value = next_record_of(consumer, group)
        # Kafka logs the group once as it creates it, with no members.
        assert value["data"] == value["data"] | {"generation": 0, "members": []}
        key, value = next_record_of(consumer, group)

    assert key == {"type": 2, "data": {"group": group}}
    assert value["version"] == 3
    stable = {"protocolType": "consumer", "generation": 1, "leader": reader.memberid()}
    assert value["data"] == value["data"] | stable
    assert [each["clientId"] for each in value["data"]["members"]] == ["reader"]


@pytest.mark.scenario("console consumer on `__transaction_state`")
def test_transaction_log_formatter(tool, topic, transaction):
    transactional_id, producer = transaction
    producer.commit_transaction(DEADLINE_S)

    formatter = "TransactionLogMessageFormatter"
    with console(tool, "__transaction_state", transactional_id, formatter) as consumer:
        log = [next_record_of(consumer, transactional_id)[1]["data"] for _ in range(4)]

    empty, ongoing, prepare_commit, complete_commit = 0, 1, 2, 4
    partitions = [{"topic": topic, "partitionIds": [0]}]
    assert [(entry["transactionStatus"], entry["transactionPartitions"]) for entry in log] == [
        (empty, None),
        (ongoing, partitions),
        (prepare_commit, partitions),
        (complete_commit, []),
    ]


def rows(output):
    return [line.split() for line in output.splitlines() if line.strip()]


def table(output):
    header, *body = rows(output) or [[]]
    return [dict(zip(header, row, strict=True)) for row in body]


def console(tool, topic, coordinator_key, formatter):
    """Reads only the partition where Kafka's hash puts a group or transactional id."""
    partition = abs(java_hash(coordinator_key)) % INTERNAL_PARTITIONS
    return JsonProcess(
        *tool("consumer.ConsoleConsumer"),
        *("--topic", topic, "--partition", str(partition), "--offset", "earliest"),
        *("--formatter", f"org.apache.kafka.tools.consumer.{formatter}"),
    )


def next_record_of(consumer, coordinator_key):
    while True:
        record = json.loads(consumer.read_line())
        if coordinator_key in record["key"]["data"].values():
            return record["key"], record["value"]


def java_hash(text):
    unsigned = 0
    for character in text:
        unsigned = (31 * unsigned + ord(character)) % 2**32
    return int.from_bytes(unsigned.to_bytes(4), signed=True)
