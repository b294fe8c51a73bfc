"""ktrial-client beside the Java client: the same records, partitions and groups."""

import time
from contextlib import ExitStack

import pytest

from harness import builds
from harness.batches import stored_codecs
from harness.brokers import KAFKA_SH
from harness.catalog import CODECS, JAVA
from harness.driver import Driver
from harness.observer import COMMITTED, unique, until
from harness.process import Process, output_of

JAVA_SETTINGS = {
    "range": "partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor",
    "cooperative-sticky": (
        "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
    ),
    "consumer": "group.protocol=consumer",
}


class RustDriver(Driver):
    def write(self, topic, codec, value, *keys):
        """Commits a record for each key, in the partition that the key chooses."""
        self._call("write", topic, codec, value, *keys)

    def join(self, group, topic, protocol):
        """Becomes a member that polls until the driver is killed."""
        self._call("join", group, topic, protocol)


@pytest.fixture
def rust(broker):
    with RustDriver(builds.rust("ktrial-interop-driver"), broker) as driver:
        yield driver


@pytest.fixture
def java(broker):
    with Driver(*JAVA.command(), broker) as driver:
        yield driver


def test_records_cross_both_ways_in_every_codec(rust, java, broker, observer):
    topic = observer.create_topic()
    codecs = ["none", *CODECS]
    expected = []
    for codec in codecs:
        # Longer than a block of snappy or lz4, whose framing is where codecs disagree.
        value = "".join(f"{codec}{number}" for number in range(20_000))
        rust.write(topic, codec, value, f"rust-{codec}")
        observer.read(topic)
        java.init(unique("java"), codec)
        java.begin()
        java.send(topic, f"java-{codec}", value)
        java.commit()
        observer.read(topic)
        for writer in ("rust", "java"):
            expected.append((2 * len(expected), f"{writer}-{codec}", value))

    assert stored_codecs(broker, topic) == [codec for codec in codecs for _ in range(2)]
    for reader in (rust, java):
        reader.assign(topic, COMMITTED)
        assert reader.poll_until(expected[-1][1]) == expected


def test_keys_go_to_the_same_partitions(rust, java, observer):
    source, by_java, by_rust = (observer.create_topic(partitions) for partitions in (1, 7, 7))
    keys = ["é" * (length % 3) + "k" * length for length in range(1, 30)]
    observer.write(source, [(key, "v") for key in keys])
    java.work(unique("java"), unique("group"), source, "classic")
    relayed = []
    while len(relayed) < len(keys):
        relayed += java.relay(by_java)
        java.commit()
    rust.write(by_rust, "none", "v", *keys)

    assert len(observer.read(by_rust)) == len(observer.read(by_java)) == len(keys)
    assert partitions_of_keys(observer, by_rust) == partitions_of_keys(observer, by_java)


def partitions_of_keys(observer, topic):
    listing = output_of(
        *builds.kcat(), "-C", "-e", "-q", "-b", observer.bootstrap, "-t", topic, "-f%k %p\n"
    )
    return dict(line.split() for line in listing.splitlines())


@pytest.mark.parametrize(
    ("protocol", "leader"),
    [
        pytest.param("range", "rust", marks=pytest.mark.full),
        pytest.param("range", "java", marks=pytest.mark.full),
        ("cooperative-sticky", "rust"),
        ("cooperative-sticky", "java"),
        pytest.param("consumer", "java", marks=pytest.mark.full),
    ],
)
def test_members_of_both_clients_share_a_group(rust, broker, observer, protocol, leader):
    topic, group = observer.create_topic(partitions=4), unique("group")
    console_consumer = [
        *(KAFKA_SH, "tool", "org.apache.kafka.tools.consumer.ConsoleConsumer"),
        *("--bootstrap-server", broker, "--topic", topic, "--group", group),
        *("--consumer-property", JAVA_SETTINGS[protocol]),
    ]
    with ExitStack() as processes:
        joins = [
            lambda: rust.join(group, topic, protocol),
            lambda: processes.enter_context(Process(*console_consumer)),
        ]
        # The first to join a classic group leads it, and assigns for both.
        first, second = joins if leader == "rust" else reversed(joins)
        first()
        wait_for_shares(observer, group, [4])
        second()
        wait_for_shares(observer, group, [2, 2])


def wait_for_shares(observer, group, sizes):
    def settled():
        description = observer.admin.describe_consumer_groups([group])[group]
        members = [] if description.exception() else description.result().members
        shares = [[each.partition for each in it.assignment.topic_partitions] for it in members]
        return list(map(len, shares)) == sizes and set().union(*shares) == {0, 1, 2, 3}

    for _ in until(settled, f"shares of {sizes}"):
        time.sleep(0.1)
