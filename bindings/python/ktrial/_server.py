"""A `ktrial serve` process, and its control API."""

import importlib.metadata
import json
import os
import platform
import subprocess
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping, Sequence
from typing import IO, Any

_STOP_TIMEOUT_S = 10
_ADVICE = "set KTRIAL_BIN to the path of a ktrial that was built for this machine"
# The API is on loopback, where no proxy can help.
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Error(Exception):
    """ktrial could not start, refused a call, or gave up on a wait. The message says why."""


class Server:
    def __init__(self, flags: Sequence[str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed by stop()
        self._process = start("serve", ["--port=0", *flags], self._log)
        assert self._process.stdout is not None
        self.bootstrap_servers: str = self._process.stdout.readline().strip()
        self.control_url: str = self._process.stdout.readline().strip()
        if not self.control_url:
            self._process.wait()
            reason = self.log().strip().removeprefix("error: ")
            self.stop()
            raise Error(reason or f"ktrial exited with status {self._process.returncode}")

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *path: object, **body: object) -> dict[str, Any]:
        url = "/".join([self.control_url, *(urllib.parse.quote(str(p), safe="") for p in path)])
        fields = {name: value for name, value in body.items() if value is not None}
        data = json.dumps(fields).encode() if method in ("POST", "PUT") else None
        try:
            with _HTTP.open(urllib.request.Request(url, data, method=method)) as answer:
                return dict(json.load(answer))
        except urllib.error.HTTPError as refusal:
            with refusal:
                raise Error(json.load(refusal)["error"]) from None
        except OSError as failure:
            raise Error(f"the cluster has stopped: {failure}") from None

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def stop(self) -> None:
        # Closing its input is not enough here: a forked child may hold that open.
        with self._process, self._log:
            self._process.terminate()
            try:
                self._process.wait(_STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                self._process.kill()


def cluster_flags(
    brokers: int | None, topics: Mapping[str, int] | None, settings: Mapping[str, object] | None
) -> list[str]:
    flags = [] if brokers is None else [f"--brokers={brokers}"]
    flags += [f"--topic={name}:{count}" for name, count in (topics or {}).items()]
    return flags + [f"--set={name}={value}" for name, value in (settings or {}).items()]


def start(
    subcommand: str,
    arguments: Sequence[str],
    log: IO[bytes],
    env: Mapping[str, str] | None = None,
) -> "subprocess.Popen[str]":
    """Starts a command that ends when this process does, even if that is killed."""
    command = [_binary(), subcommand, "--stop-on-eof", *arguments]
    pipe, variables = subprocess.PIPE, {**os.environ, **(env or {})}
    try:
        return subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, env=variables, encoding="utf-8"
        )
    except OSError as failure:
        raise Error(f"cannot run {command[0]}: {failure.strerror}; {_ADVICE}") from None


def _binary() -> str:
    if given := os.environ.get("KTRIAL_BIN"):
        return given
    for package in importlib.metadata.distributions(name="ktrial"):
        for file in package.files or []:
            if file.name in ("ktrial", "ktrial.exe"):
                return str(file.locate())
    machine = f"{platform.system()} on {platform.machine()}"
    raise Error(f"this installation has no ktrial for {machine}; {_ADVICE}")
