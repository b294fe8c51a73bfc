"""ktrial-pipeline beside Apache Avro and Apache Flume, and its examples on both brokers."""

import io
import json
import subprocess

import avro.io
import avro.schema
import pytest

from harness import DEADLINE_S, builds
from harness.catalog import FLUME, using
from harness.driver import Driver
from harness.process import output_of

FLUME_EVENT = avro.schema.parse(
    json.dumps(
        {
            "type": "record",
            "name": "AvroFlumeEvent",
            "fields": [
                {"name": "headers", "type": {"type": "map", "values": "string"}},
                {"name": "body", "type": "bytes"},
            ],
        }
    )
)


class Channel(Driver):
    def put(self, topic, body, *host):
        """Commits one event, with a `host` header if one is given."""
        self._call("put", topic, body, *host)

    def take(self, topic):
        """Commits the taking of one event, and returns its body and any `host` header."""
        return self._call("take", topic)


@pytest.fixture
def ours(broker):
    with Channel(builds.rust("ktrial-interop-driver"), broker) as channel:
        yield channel


@pytest.mark.parametrize("example", ["logs_to_files", "exactly_once_copy"])
def test_an_example_needs_only_an_address(example, broker):
    assert "has" in output_of("env", f"KAFKA_BOOTSTRAP_SERVERS={broker}", builds.rust(example))


def test_events_cross_both_ways_with_apache_avro(ours, observer):
    # Lengths of 64 and 8,192 are the first to need two and three bytes.
    events = [("hi",), ("hi", "b"), ("x" * 63, "é" * 32), ("x" * 8192, "y" * 8191)]
    theirs, written = observer.create_topic(), observer.create_topic()

    observer.write(theirs, [(None, encode(*event)) for event in events])
    for event in events:
        ours.put(written, *event)

    assert [tuple(ours.take(theirs)) for _ in events] == events
    read = [*builds.kcat(), "-Ceq", "-b", observer.bootstrap, "-t", written, "-f%s"]
    stored = io.BytesIO(subprocess.check_output(read, timeout=DEADLINE_S))
    reader = avro.io.DatumReader(FLUME_EVENT)
    assert [reader.read(avro.io.BinaryDecoder(stored)) for _ in events] == [
        datum(*event) for event in events
    ]


@using(FLUME)
@pytest.mark.scenario("channel")
def test_flumes_channel_exchanges_events_with_ours(client, ours, broker, observer):
    topic = observer.create_topic()
    with Channel(*client.command(), broker, topic) as flume:
        ours.put(topic, "from-rust", "a")
        flume.put(topic, "from-flume", "b")

        for channel in (flume, ours):
            assert [channel.take(topic) for _ in range(2)] == [
                ["from-rust", "a"],
                ["from-flume", "b"],
            ]


def datum(body, host=None):
    return {"headers": {"host": host} if host else {}, "body": body.encode()}


def encode(*event):
    output = io.BytesIO()
    avro.io.DatumWriter(FLUME_EVENT).write(datum(*event), avro.io.BinaryEncoder(output))
    return output.getvalue()
