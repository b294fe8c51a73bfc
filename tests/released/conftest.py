"""Running the binary under test, and calling its control API."""

import json
import os
import subprocess
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

KTRIAL = os.environ["KTRIAL_BIN"]
# Only a failing test waits this long.
PATIENCE_S = 300
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    """A `ktrial serve` that has printed its addresses."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        self.process = process
        self.bootstrap = process.stdout.readline().strip()
        self.url = process.stdout.readline().strip()
        assert self.url, "it did not start"

    def call(self, method: str, path: str, body: object = None) -> tuple[int, str]:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, method=method)
        try:
            answer = HTTP.open(request, timeout=PATIENCE_S)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return answer.status, answer.read().decode()

    def json(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        status, text = self.call(method, path, body)
        assert status == 200, f"{method} {path}: {text}"
        return dict(json.loads(text))

    def get(self, path: str) -> dict[str, Any]:
        return self.json("GET", path)

    def post(self, path: str, **body: object) -> dict[str, Any]:
        return self.json("POST", path, body)


@pytest.fixture
def serve() -> Iterator[Callable[..., Server]]:
    with ExitStack() as stack:

        def start(flags: str = "") -> Server:
            command = [KTRIAL, "serve", "--port", "0", "--stop-on-eof", *flags.split()]
            pipe = subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return Server(process)

        yield start


@pytest.fixture
def ktrial(tmp_path: Path) -> Callable[..., str]:
    """Runs ktrial in a new folder, checks its exit status, and gives its standard output."""

    def run(flags: str, *words: str, status: int = 0) -> str:
        command = [KTRIAL, *flags.split(), *words]
        ended = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended.stdout

    return run
