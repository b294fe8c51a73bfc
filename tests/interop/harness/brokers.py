"""Starts ktrial and Apache Kafka."""

import json
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness import REPOSITORY, builds
from harness.process import Process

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
