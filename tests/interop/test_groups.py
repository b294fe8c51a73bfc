"""Two members share a topic of four partitions."""

from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer, KafkaError

from harness.catalog import CONFLUENT_KAFKA, using
from harness.observer import unique, until

pytestmark = [using(CONFLUENT_KAFKA), pytest.mark.usefixtures("client")]

CLASSIC = {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 100}
CONSUMER = {"group.protocol": "consumer"}


class Member:
    def __init__(self, topic, settings):
        self.revoked, self.keys, self.errors = [], [], []
        self.consumer = Consumer(settings | {"error_cb": self.errors.append})
        self.consumer.subscribe([topic], on_revoke=lambda _, lost: self.revoked.extend(lost))

    @property
    def partitions(self):
        return {each.partition for each in self.consumer.assignment()}

    def poll(self):
        if (message := self.consumer.poll(0.05)) is None:
            return
        if message.error():
            self.errors.append(message.error())
        else:
            self.keys.append(message.key().decode())


@pytest.fixture
def topic(observer):
    return observer.create_topic(partitions=4)


@pytest.fixture
def join(broker, topic):
    group = {
        "bootstrap.servers": broker,
        "group.id": unique("group"),
        "auto.offset.reset": "earliest",
    }
    with ExitStack() as members:

        def join(settings):
            member = Member(topic, group | settings)
            members.callback(member.consumer.close)
            return member

        yield join


def static(instance_id):
    return CLASSIC | {"group.instance.id": instance_id}


def poll_until(condition, what, *members):
    for _ in until(condition, what):
        for member in members:
            member.poll()


def share_evenly(*members):
    def shared():
        return all(len(member.partitions) == 4 // len(members) for member in members)

    poll_until(shared, "an even assignment", *members)
    assert set().union(*(member.partitions for member in members)) == {0, 1, 2, 3}


@pytest.mark.scenario("cooperative rebalance")
@pytest.mark.parametrize(
    "protocol",
    [
        pytest.param(CLASSIC, id="classic"),
        pytest.param(CONSUMER, id="consumer", marks=pytest.mark.full),
    ],
)
def test_rebalance_moves_only_what_it_must(join, topic, observer, protocol):
    first = join(protocol)
    share_evenly(first)

    second = join(protocol)
    share_evenly(first, second)
    assert sorted(each.partition for each in first.revoked) == sorted(second.partitions)

    observer.write(topic, [(f"old{partition}", "") for partition in range(4)])
    poll_until(lambda: len(first.keys + second.keys) >= 4, "four records", first, second)
    assert sorted(second.keys) == sorted(f"old{partition}" for partition in second.partitions)

    # Closing commits, so the survivor takes over after what the other has read.
    second.consumer.close()
    first.keys.clear()
    share_evenly(first)
    observer.write(topic, [(f"new{partition}", "") for partition in range(4)])
    poll_until(lambda: len(first.keys) >= 4, "four more records", first)
    assert sorted(first.keys) == ["new0", "new1", "new2", "new3"]
    assert len(first.revoked) == 2


@pytest.mark.scenario("static membership")
def test_static_member_returns_without_a_rebalance(join):
    stayer, leaver = join(static("stayer")), join(static("leaver"))
    share_evenly(stayer, leaver)
    partitions = leaver.partitions
    # Holds the generation, which any rebalance would raise.
    membership = stayer.consumer.consumer_group_metadata()

    leaver.consumer.close()
    returner = join(static("leaver"))
    share_evenly(stayer, returner)

    assert returner.partitions == partitions
    assert stayer.consumer.consumer_group_metadata() == membership


@pytest.mark.scenario("static membership")
def test_static_member_is_fenced_by_its_twin(join):
    original = join(static("twin"))
    share_evenly(original)

    share_evenly(join(static("twin")))

    poll_until(lambda: original.errors, "the original to fail", original)
    # librdkafka reports every fatal error under one code, with the broker's in the text.
    assert KafkaError(KafkaError.FENCED_INSTANCE_ID).str() in original.errors[0].str()
