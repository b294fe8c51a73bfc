"""A `ktrial serve` process, and its control API."""

import importlib.metadata
import json
import os
import subprocess
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Sequence
from typing import Any

_STOP_TIMEOUT_S = 10
# The API is on loopback, where no proxy can help.
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Error(Exception):
    """ktrial could not start, refused a call, or gave up on a wait. The message says why."""


class Server:
    def __init__(self, flags: Sequence[str]) -> None:
        # With --stop-on-eof it ends with this process, even if that is killed.
        command = [_binary(), "serve", "--port=0", "--stop-on-eof", *flags]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed by stop()
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, text=True
        )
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
        data = json.dumps(fields).encode() if method == "POST" else None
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


def _binary() -> str:
    if given := os.environ.get("KTRIAL_BIN"):
        return given
    for file in importlib.metadata.files("ktrial") or []:
        if file.name in ("ktrial", "ktrial.exe"):
            return str(file.locate())
    raise Error("this installation has no ktrial binary; reinstall it, or set KTRIAL_BIN")
