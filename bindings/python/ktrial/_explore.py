"""`ktrial explore`, from a test."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ktrial._server import Error, cluster_flags, start

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """What an exploration found: `assert report.held, report`.

    Each of its `failures` has the `fault` that broke the promise, the `verdict` of that run, and
    the command that will `replay` it.
    """

    outcome: Literal["held", "broken", "inconclusive"]
    tried: int
    failures: list[dict[str, Any]]
    text: str = field(compare=False)

    @property
    def held(self) -> bool:
        return self.outcome == "held"

    def __repr__(self) -> str:
        return self.text


def explore(
    command: Sequence[StrPath],
    *,
    records: Mapping[str, int] | None = None,
    inputs: Mapping[str, StrPath] | None = None,
    exactly_once: str | Sequence[str] = (),
    at_least_once: str | Sequence[str] = (),
    final: str | Sequence[str] = (),
    expect: Mapping[str, StrPath] | None = None,
    sinks: Mapping[str, str] | None = None,
    check: str | Sequence[str] = (),
    by: str | None = None,
    group: str | None = None,
    ordered: bool = False,
    only: str | Sequence[str] = (),
    skip: str | Sequence[str] = (),
    budget_s: float | None = None,
    brokers: int | None = None,
    topics: Mapping[str, int] | None = None,
    settings: Mapping[str, object] | None = None,
    env: Mapping[str, str] | None = None,
    flags: Sequence[str] = (),
) -> Report:
    """Searches for the faults that break a worker's promise.

    The worker finds each run's cluster in the variable `KAFKA_BOOTSTRAP_SERVERS`, and also gets
    those of `env`. The other arguments are the flags of `ktrial explore`.
    """
    if isinstance(command, str):
        raise TypeError('give the command as a list, such as ["python", "worker.py"]')
    arguments = [
        *_pairs("records", ":", records),
        *_pairs("input", ":", inputs),
        *_each("exactly-once", exactly_once),
        *_each("at-least-once", at_least_once),
        *_each("final", final),
        *_pairs("expect", ":", expect),
        *_pairs("sink", "=", sinks),
        *_each("check", check),
        *_each("by", by),
        *_each("group", group),
        *(["--ordered"] if ordered else []),
        *_each("only", only),
        *_each("skip", skip),
        *_each("budget", None if budget_s is None else str(budget_s)),
        *cluster_flags(brokers, topics, settings),
        *flags,
    ]

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        result = Path(folder, "report.json")
        arguments += [f"--json={result}", "--", *(os.fspath(word) for word in command)]
        with start("explore", arguments, log, env) as process:
            assert process.stdout is not None
            text = process.stdout.read().strip()
            process.wait()
        found = json.loads(result.read_bytes()) if result.exists() else None
        if found is None:
            log.seek(0)
            raise Error(log.read().decode(errors="replace").strip().removeprefix("error: "))
    return Report(
        outcome=found["outcome"], tried=found["tried"], failures=found["failures"], text=text
    )


def _each(flag: str, values: str | Sequence[str] | None) -> list[str]:
    return [f"--{flag}={it}" for it in ([values] if isinstance(values, str) else values or [])]


def _pairs(flag: str, separator: str, pairs: Mapping[str, object] | None) -> list[str]:
    return _each(flag, [f"{name}{separator}{value}" for name, value in (pairs or {}).items()])
