"""kcat, which systems package with a much older librdkafka than confluent-kafka's."""

import json

import pytest

from harness.batches import stored_codecs
from harness.catalog import CODECS, KCAT, using
from harness.observer import unique
from harness.process import output_of

pytestmark = using(KCAT)


@pytest.fixture
def kcat(client, broker):
    return lambda *flags, stdin="": output_of(*client.command(), "-b", broker, *flags, stdin=stdin)


@pytest.mark.scenario("list")
def test_lists_brokers_and_partitions(kcat, broker, observer):
    topic = observer.create_topic(partitions=2)

    listing = json.loads(kcat("-L", "-J"))

    (node,) = listing["brokers"]
    assert node["name"] == broker
    (listed,) = (each for each in listing["topics"] if each["topic"] == topic)
    replicas = [{"id": node["id"]}]
    assert sorted(listed["partitions"], key=lambda each: each["partition"]) == [
        {"partition": index, "leader": node["id"], "replicas": replicas, "isrs": replicas}
        for index in range(2)
    ]


@pytest.mark.scenario("produce and consume")
@pytest.mark.parametrize("codec", ["none", *CODECS])
def test_produces_to_a_new_topic_and_consumes(kcat, broker, codec):
    topic, value = unique("created-on-first-use"), codec * 500

    kcat("-P", "-t", topic, "-K:", "-H", "h=1", "-H", "h=2", "-z", codec, stdin=f"a:{value}\nb:x\n")

    consumed = kcat("-C", "-t", topic, "-e", "-q", "-f", r"%o %k %s %h\n")
    assert consumed.splitlines() == [f"0 a {value} h=1,h=2", "1 b x h=1,h=2"]
    assert stored_codecs(broker, topic)[0] == codec


@pytest.mark.scenario("transaction")
def test_produces_in_a_transaction(kcat, observer):
    topic = observer.create_topic()

    kcat("-P", "-t", topic, "-K:", "-X", f"transactional.id={unique('kcat')}", stdin="a:1\nb:2\n")

    assert observer.read(topic) == [(0, "a", "1"), (1, "b", "2")]
    assert observer.end_offsets(topic) == {0: 3}


@pytest.mark.scenario("group")
def test_group_resumes_where_it_stopped(kcat, observer):
    topic, group = observer.create_topic(), unique("group")
    consume = ["-G", group, "-X", "auto.offset.reset=earliest", "-e", "-q", topic]

    observer.write(topic, [("a", "first")])
    assert kcat(*consume) == "first\n"
    observer.write(topic, [("b", "second")])
    assert kcat(*consume) == "second\n"
