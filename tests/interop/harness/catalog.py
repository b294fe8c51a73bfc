"""The clients under test, and what sets each apart."""

import importlib.metadata
import re
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from harness import builds
from harness.brokers import KAFKA_SH
from harness.process import output_of

KAFKA_VERSION = re.search(r"KAFKA_VERSION:-([\d.]+)", KAFKA_SH.read_text())[1]
NEWEST_JAVA_VERSION = "4.4.0"
FLUME_VERSION = "1.11.0"
FLINK_VERSION = "2.2.1"
FLINK_CONNECTOR_VERSION = "5.0.0-2.2"

CODECS = ("gzip", "snappy", "lz4", "zstd")


@dataclass(frozen=True, kw_only=True)
class Client:
    name: str
    # Functions, so that a client is installed only when a test needs it.
    version: Callable[[], str]
    command: Callable[[], builds.Command]
    full_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Library(Client):
    """A client library with a driver program; see `harness.driver`."""

    # The names under which it reports Kafka's answers to a zombie.
    fenced_commit: str
    fenced_send: str
    codecs: tuple[str, ...] = CODECS
    has_consumer_protocol: bool = False


def using(*clients: Client) -> pytest.MarkDecorator:
    """Runs a test once for each client, which gives it a place in the compatibility table."""
    return pytest.mark.parametrize(
        "client",
        [
            pytest.param(client, id=client.name, marks=[pytest.mark.full] * client.full_only)
            for client in clients
        ],
    )


def _locked_version(file: str, pattern: str) -> str:
    return re.search(pattern, (builds.SOURCES / file).read_text())[1]


def _java(name: str, version: str, *, full_only: bool) -> Library:
    return Library(
        name=name,
        version=lambda: version,
        command=lambda: builds.java("Driver", f"kafka.version={version}"),
        full_only=full_only,
        fenced_commit="ProducerFencedException",
        fenced_send="InvalidProducerEpochException",
        has_consumer_protocol=True,
    )


def _kcat_version() -> str:
    banner = output_of(*builds.kcat(), "-V")
    return re.search(r"Version (\S+).* (librdkafka \S+)", banner).expand(r"\1, \2")


CONFLUENT_KAFKA = Library(
    name="confluent-kafka",
    version=lambda: importlib.metadata.version("confluent-kafka"),
    command=lambda: builds.python("confluent_kafka_driver.py"),
    fenced_commit="_FENCED",
    fenced_send="_FENCED",
    has_consumer_protocol=True,
)

JAVA = _java("java", KAFKA_VERSION, full_only=False)

LIBRARIES = (
    CONFLUENT_KAFKA,
    Library(
        name="aiokafka",
        version=lambda: importlib.metadata.version("aiokafka"),
        command=lambda: builds.python("aiokafka_driver.py"),
        fenced_commit="ProducerFenced",
        fenced_send="ProducerFenced",
    ),
    JAVA,
    _java("java-newest", NEWEST_JAVA_VERSION, full_only=True),
    Library(
        name="kafka-python",
        version=lambda: importlib.metadata.version("kafka-python"),
        command=lambda: builds.python("kafka_python_driver.py"),
        fenced_commit="ProducerFencedError",
        fenced_send="InvalidProducerEpochError",
    ),
    Library(
        name="franz-go",
        version=lambda: _locked_version("go/go.mod", r"franz-go v(\S+)"),
        command=lambda: builds.go("franz-go"),
        full_only=True,
        fenced_commit="PRODUCER_FENCED",
        fenced_send="INVALID_PRODUCER_EPOCH",
        has_consumer_protocol=True,
    ),
    Library(
        name="sarama",
        version=lambda: _locked_version("go/go.mod", r"sarama v(\S+)"),
        command=lambda: builds.go("sarama"),
        full_only=True,
        fenced_commit="PRODUCER_FENCED",
        fenced_send="INVALID_PRODUCER_EPOCH",
    ),
    Library(
        name="kafkajs",
        version=lambda: _locked_version("node/package.json", r'"kafkajs": "(.+)"'),
        command=lambda: builds.node("kafkajs-driver.js"),
        full_only=True,
        fenced_commit="INVALID_PRODUCER_EPOCH",
        fenced_send="INVALID_PRODUCER_EPOCH",
        codecs=("gzip",),
    ),
)

KCAT = Client(name="kcat", version=_kcat_version, command=builds.kcat)

KAFKA_STREAMS = Client(
    name="kafka-streams",
    version=lambda: KAFKA_VERSION,
    command=lambda: builds.java("WordCount", f"kafka.version={KAFKA_VERSION}"),
    full_only=True,
)

FLINK = Client(
    name="flink",
    version=lambda: f"{FLINK_VERSION}, connector {FLINK_CONNECTOR_VERSION}",
    command=lambda: builds.java(
        "FlinkJob",
        f"flink.version={FLINK_VERSION}",
        f"flink.connector.version={FLINK_CONNECTOR_VERSION}",
    ),
    full_only=True,
)

FLUME = Client(
    name="flume",
    version=lambda: FLUME_VERSION,
    command=lambda: builds.java("FlumeChannel", f"flume.version={FLUME_VERSION}"),
    full_only=True,
)

KAFKA_TOOLS = Client(
    name="kafka-tools",
    version=lambda: KAFKA_VERSION,
    command=lambda: [KAFKA_SH, "tool"],
    full_only=True,
)
