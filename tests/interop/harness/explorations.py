"""Runs `ktrial explore`, several at a time."""

import json
import subprocess
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness import builds
from harness.brokers import ktrial_binary
from harness.workers import Program

_LONGEST_EXPLORATION_S = 3600


@dataclass(frozen=True)
class Result:
    status: int
    report: dict[str, Any]
    text: str

    @property
    def violations(self) -> dict[str, dict[str, Any]]:
        """Those of the first failure, by their kinds."""
        assert (self.status, self.report["outcome"]) == (1, "broken"), self.text
        findings = self.report["failures"][0]["verdict"]["findings"]
        return {found["kind"]: found for found in findings if found["severity"] == "violation"}

    @property
    def warnings(self) -> dict[str, dict[str, Any]]:
        return {found["kind"]: found for found in self.report["warnings"]}

    def assert_held(self) -> None:
        assert (self.status, self.report["outcome"]) == (0, "held"), self.text
        assert self.report["tried"] == self.report["planned"], self.text


def explore(command: builds.Command, *flags: str, records: int = 6) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        report, saved = Path(folder) / "report.json", Path(folder) / "schedule.json"
        files = ["--json", report] + ([] if "--save" in flags else ["--save", saved])
        given = [f"--records=orders:{records}"] if records else []
        done = subprocess.run(
            [ktrial_binary(), "explore", *given, *files, *flags, "--", *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_LONGEST_EXPLORATION_S,
        )
        return Result(done.returncode, json.loads(report.read_text()), done.stdout)


class Explorations:
    def __init__(self, together: int) -> None:
        self._pool = ThreadPoolExecutor(together)
        self._started: dict[str, Future[Result]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def start(self, name: str, program: Program, *flags: str, records: int = 6) -> None:
        # Both are built here, so that no two threads build the same thing.
        ktrial_binary()
        self._started[name] = self._pool.submit(explore, program(), *flags, records=records)

    def result(self, name: str) -> Result:
        return self._started[name].result()
