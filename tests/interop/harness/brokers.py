"""Starts ktrial and Apache Kafka."""

import json
import os
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness import REPOSITORY, builds
from harness.process import Process, output_of

KAFKA_SH = REPOSITORY / "tests/kafka.sh"

# A first start includes the download.
_KAFKA_START_S = 900


@dataclass(frozen=True)
class Ktrial:
    bootstrap: str
    control_url: str
    process: Process

    def control(self, path: str, body: dict | None = None) -> dict:
        """GETs a path of the control API, or POSTs a body to it."""
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(self.control_url + path, data) as answer:
            return json.load(answer)


@dataclass(frozen=True)
class ThreeBrokers:
    """A cluster of either kind. Broker 1 must keep running, since it is Kafka's controller."""

    bootstrap: str
    stop: Callable[[int], object]
    start: Callable[[int], object]


def ktrial_binary() -> str:
    return os.environ.get("KTRIAL_BIN") or str(builds.rust("ktrial"))


@contextmanager
def serve_ktrial(*flags: str) -> Iterator[Ktrial]:
    with Process(ktrial_binary(), "serve", "--port", "0", *flags) as process:
        yield Ktrial(process.read_line(), process.read_line(), process)


@contextmanager
def serve_kafka(*flags: str) -> Iterator[str]:
    """Yields the bootstrap address."""
    if running := os.environ.get("KTRIAL_REFERENCE_KAFKA"):
        yield running
        return
    with start_kafka(*flags) as bootstrap:
        yield bootstrap


@contextmanager
def start_kafka(*flags: str) -> Iterator[str]:
    """Like `serve_kafka`, for flags that a Kafka which is already running would lack."""
    with Process(KAFKA_SH, "serve", *flags) as process:
        try:
            yield process.read_line(_KAFKA_START_S)
        finally:
            process.terminate()


@contextmanager
def serve_three_ktrials() -> Iterator[ThreeBrokers]:
    with serve_ktrial("--brokers=3") as server:
        yield ThreeBrokers(
            server.bootstrap,
            stop=lambda broker: server.control("/operations/stop_broker", {"broker": broker}),
            start=lambda broker: server.control("/operations/start_broker", {"broker": broker}),
        )


@contextmanager
def serve_three_kafkas() -> Iterator[ThreeBrokers]:
    announce = 'echo "$KAFKA_BOOTSTRAP_SERVERS"; echo "$KAFKA_DIRECTORY"; exec cat'
    with Process(KAFKA_SH, "run", "--brokers", "3", "--", "sh", "-c", announce) as process:
        try:
            bootstrap = process.read_line(_KAFKA_START_S)
            script = ("env", f"KAFKA_DIRECTORY={process.read_line()}", KAFKA_SH)
            yield ThreeBrokers(
                bootstrap,
                stop=lambda broker: output_of(*script, "stop", str(broker)),
                start=lambda broker: output_of(*script, "start", str(broker)),
            )
        finally:
            process.terminate()
